"""Free lists of headers, each with its block of data, in four size classes for every power of two.

Idle pools form a stack that the GIL guards, which makes them safe across threads and forks. Code that holds the GIL
uses the top one in place.
"""

from tangential._backend.native.layout import BARE, FIRST_LIST, HEADER_SIZE, POOL_SIZE, SIZE_CLASSES
from tangential._backend.native.system import ask_for_huge_pages
from tangential._backend.native.words import Word, c, inline, leading_zeros, word

MOST_HELD = 2**29  # bytes kept for later calls, so that a tape's pages are faulted in only once
ALIGNMENT = 64
OVERHEAD = HEADER_SIZE + ALIGNMENT


@inline
def size_class(size: Word) -> Word:
    last = max(size, 64) - 1
    shift = 61 - leading_zeros(last)
    return 4 * shift + (last >> shift) - 15


@inline
def class_size(kind: Word) -> Word:
    return (5 + ((kind + 15) & 3)) << (((kind + 15) >> 2) - 1)


@inline
def aligned(base: Word) -> Word:
    return (base + ALIGNMENT - 1) & -ALIGNMENT


@inline
def obtain(pool: Word, kind: Word) -> Word:
    """A header in no ring, or null. Its `ready` is nonzero only if the whole block is zero."""
    header = word[pool, FIRST_LIST + kind]
    if not header:
        return _create(pool, kind)
    word[pool, FIRST_LIST + kind] = header.next
    pool.held -= header.size + OVERHEAD
    pool.lent += 1
    return header


def _create(pool: Word, kind: Word) -> Word:
    if pool.held > MOST_HELD:
        empty(pool)
    if not spend(pool, OVERHEAD + (class_size(kind) if kind != BARE else 0)):
        return 0
    header = c.calloc(HEADER_SIZE, 1)
    if not header:
        return 0
    if kind != BARE:
        size = class_size(kind)
        header.base = c.calloc(size + ALIGNMENT, 1)
        if not header.base:
            empty(pool)
            header.base = c.calloc(size + ALIGNMENT, 1)
        if not header.base:
            c.free(header)
            return 0
        ask_for_huge_pages(header.base, size + ALIGNMENT)
        header.data = aligned(header.base)
        header.kind = kind
        header.size = size
        header.ready = size
    pool.lent += 1
    return header


@inline
def recycle(pool: Word, header: Word) -> None:
    header.ready = 0
    header.next = word[pool, FIRST_LIST + header.kind]
    word[pool, FIRST_LIST + header.kind] = header
    pool.held += header.size + OVERHEAD
    pool.lent -= 1


def empty(pool: Word) -> None:
    for kind in range(SIZE_CLASSES):
        while word[pool, FIRST_LIST + kind]:
            header = word[pool, FIRST_LIST + kind]
            word[pool, FIRST_LIST + kind] = header.next
            c.free(header.base)
            c.free(header)
    pool.spent -= pool.held
    pool.held = 0


def spend(pool: Word, size: Word) -> Word:
    """Whether there is room for so many bytes more."""
    if pool.most and pool.spent + size > pool.most:
        empty(pool)
        if pool.spent + size > pool.most:
            return 0
    pool.spent += size
    return 1


@inline
def take_pool() -> Word:
    """The pool that was used last, or null."""
    pool = c.state.idle
    if not pool.next:
        pool.next = c.calloc(POOL_SIZE, 1)
        if not pool.next:
            return 0
    c.state.idle = pool.next
    return pool


@inline
def return_pool(pool: Word) -> None:
    pool.next = c.state.idle
    c.state.idle = pool


def bound_pools() -> None:
    """A pool is emptied whole, since sizes that are no longer wanted would otherwise crowd out those that are."""
    held = 0
    pool = c.state.idle
    while pool:
        if held + pool.held > MOST_HELD:
            empty(pool)
        held += pool.held
        pool = pool.next
