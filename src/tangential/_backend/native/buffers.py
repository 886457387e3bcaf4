"""The memory operations of the IR. They run without the GIL."""

from tangential._backend.native.control import out_of_memory, poll
from tangential._backend.native.layout import FIRST_LIST, LARGEST_BUFFER, SIZE_CLASSES
from tangential._backend.native.pools import ALIGNMENT, aligned, class_size, obtain, recycle, size_class, spend
from tangential._backend.native.system import ask_for_huge_pages
from tangential._backend.native.words import Word, c, inline, word

ZEROING_STEP = 8192  # a growing buffer is zeroed just ahead of its use, while those lines are in cache
LARGE = 65536


@inline
def link(memory: Word, header: Word) -> None:
    header.next = memory.next
    header.previous = memory
    memory.next.previous = header
    memory.next = header


@inline
def unlink(header: Word) -> None:
    header.previous.next = header.next
    header.next.previous = header.previous


@inline
def pointer_slots(header: Word) -> Word:
    return min(header.references, header.capacity >> 3)


def new_buffer(memory: Word, pool: Word, size: Word, zeroed: Word, references: Word) -> Word:
    """A buffer with a count of one, or null."""
    header = obtain(pool, size_class(size))
    if not header:
        return 0
    header.capacity = size
    header.references = references
    header.count = 1
    if not header.ready:
        if zeroed:
            c.memset(header.data, 0, size)
        elif references:
            c.memset(header.data, 0, 8 * pointer_slots(header))
    header.ready = size
    link(memory, header)
    return header


def allocate(run: Word, count: Word, shift: Word, zeroed: Word, references: Word) -> Word:
    if count < 0 or count > LARGEST_BUFFER >> shift:
        out_of_memory(run)
    run.fuel -= count >> 3
    header = new_buffer(run.memory, run.pool, count << shift, zeroed, references)
    if not header:
        out_of_memory(run)
    return header


def release(run: Word, header: Word) -> None:
    if not header:
        return
    header.count -= 1
    if header.count:
        return
    # A list of the dead stands in for recursion, since a chain of records may be millions long.
    unlink(header)
    pending = 0
    while True:
        for slot in range(pointer_slots(header)):
            child = word[header.data, slot]
            if child:
                child.count -= 1
                if not child.count:
                    unlink(child)
                    child.next = pending
                    pending = child
        _discard(run, header)
        if not pending:
            return
        header = pending
        pending = header.next


@inline
def _discard(run: Word, header: Word) -> None:
    if header.owner:
        # Letting go of a Python object has to wait for the GIL.
        run.pool.spent -= header.capacity
        header.next = run.orphans
        run.orphans = header
    else:
        recycle(run.pool, header)


def grow(run: Word, header: Word, count: Word, shift: Word) -> None:
    """Make `count` elements ready. The caller then sets the capacity."""
    if count > LARGEST_BUFFER >> shift:
        out_of_memory(run)
    needed = count << shift
    if needed > header.size:
        _enlarge(run, header, size_class(max(needed, 2 * header.capacity)))
    ready = min(header.size, needed + ZEROING_STEP)
    c.memset(header.data + header.ready, 0, ready - header.ready)
    run.fuel -= (ready - header.ready) >> 3
    header.ready = ready
    if run.fuel < 0:
        poll(run)


def _enlarge(run: Word, header: Word, kind: Word) -> None:
    if class_size(kind) > LARGE:
        # A tape goes straight to the block that it ended in last time.
        larger = kind
        while larger < SIZE_CLASSES and not word[run.pool, FIRST_LIST + larger]:
            larger += 1
        if larger < SIZE_CLASSES:
            kind = larger
        elif header.size > LARGE:
            _reallocate(run, header, kind)
            return
    other = obtain(run.pool, kind)
    if not other:
        out_of_memory(run)
    move_data(header, other)
    _discard(run, other)


def _reallocate(run: Word, header: Word, kind: Word) -> None:
    """The C library moves a large block by remapping its pages, so the old and the new never both take up memory."""
    padding = header.data - header.base
    if not spend(run.pool, class_size(kind) - header.size):
        out_of_memory(run)
    base = c.realloc(header.base, class_size(kind) + ALIGNMENT)
    if not base:
        out_of_memory(run)
    ask_for_huge_pages(base, class_size(kind) + ALIGNMENT)
    header.base = base
    header.data = aligned(base)
    header.kind = kind
    header.size = class_size(kind)
    if header.data != base + padding:
        c.memmove(header.data, base + padding, header.ready)


def move_data(header: Word, other: Word) -> None:
    """Copy the header's data into the other's block, and exchange their blocks."""
    c.memcpy(other.data, header.data, header.capacity)
    header.ready = header.capacity
    header.data, other.data = other.data, header.data
    header.owner, other.owner = other.owner, header.owner
    exchange_blocks(header, other)


def exchange_blocks(header: Word, other: Word) -> None:
    header.kind, other.kind = other.kind, header.kind
    header.size, other.size = other.size, header.size
    header.base, other.base = other.base, header.base


def clear(run: Word, header: Word) -> None:
    if header:
        start = 8 * pointer_slots(header)
        c.memset(header.data + start, 0, header.capacity - start)
        run.fuel -= header.capacity >> 6


def mirror(run: Word, slots: Word, count: Word, copies: Word) -> None:
    """Replace each pointer in `slots` by its mirror, which has its numbers if it `copies`.

    An original's partner is its mirror, whose partner is the next original that was met. The ends of
    that queue are kept in the two slots after the pointers.
    """
    ends = slots + 8 * count
    word[ends, 0] = 0
    for index in range(count):
        word[slots, index] = _mirror_of(run, word[slots, index], ends)
    original = word[ends, 0]
    while original:
        for slot in range(pointer_slots(original)):
            word[original.partner.data, slot] = _mirror_of(run, word[original.data, slot], ends)
        if copies:
            start = 8 * pointer_slots(original)
            c.memcpy(original.partner.data + start, original.data + start, original.capacity - start)
        original = original.partner.partner
    _forget_partners(word[ends, 0])


def _mirror_of(run: Word, original: Word, ends: Word) -> Word:
    if not original:
        return 0
    if original.partner:
        original.partner.count += 1
        return original.partner
    run.fuel -= 16 + (original.capacity >> 6)
    original.partner = new_buffer(run.memory, run.pool, original.capacity, 1, original.references)
    if not original.partner:
        _forget_partners(word[ends, 0])
        out_of_memory(run)
    if word[ends, 0]:
        word[ends, 1].partner.partner = original
    else:
        word[ends, 0] = original
    word[ends, 1] = original
    return original.partner


def _forget_partners(original: Word) -> None:
    while original:
        copy = original.partner
        original.partner = 0
        original = copy.partner
        copy.partner = 0
