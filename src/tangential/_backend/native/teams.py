"""Shares out a loop among threads. They last only as long as that loop, so a fork or an exit never meets an idle one.

The loop is cut into chunks by its size alone, and their sums are added in order, so the result is the same for any
number of threads. Each member of the team has a run of its own, with its own pool and ring of buffers.

Nothing relies on the order of plain reads and writes, which ARM does not keep. Members claim chunks atomically, and
their results are read only once they have counted themselves out. `stopped` and `last_wanted` only save work, so they
may be stale.
"""

from tangential._backend.native.buffers import allocate, release, unlink
from tangential._backend.native.calls import fail
from tangential._backend.native.control import FUEL, abandon, lock, out_of_memory, poll, unlock
from tangential._backend.native.layout import (
    CHECK_FAILED,
    FEWEST_CHUNKS,
    INTERRUPTED,
    JUMP_OFFSET,
    MEMORY_SIZE,
    MOST_CHUNKS,
    MOST_DETAILS,
    OFFSETS,
    POOL_SIZE,
    RUN_WORDS,
    TEAM_WORDS,
)
from tangential._backend.native.pools import ALIGNMENT, empty, recycle
from tangential._backend.native.system import (
    clock,
    forget_thread,
    give_way,
    join_thread,
    nap,
    start_thread,
    thread_clock,
)
from tangential._backend.native.words import (
    Word,
    c,
    fetch_add,
    float32,
    float64,
    inline,
    invoke,
    short_range,
    stack,
    word,
)

MOST_COPIED = 2**25  # bytes, in all the copies of private arrays
COPIED_FOR_A_CHUNK = 2**14  # bytes that can be zeroed and merged in a small part of the time of the least chunk
EAGER_WAITS = 2000
LONG_WORK = 32 * FEWEST_CHUNKS  # outlasts a time slice, so it gains even from a core that it has to share
MOST_LOSSES = 4  # net of wins; fewer may be chance
REST_FACTOR, LONGEST_REST = 200, 250_000_000  # times what a team has lost, and in nanoseconds
HELPING, CLAIMED = (8 * OFFSETS[name] for name in ("helping", "claimed"))
RING, POOL, DETAILS = 8 * RUN_WORDS, 8 * RUN_WORDS + MEMORY_SIZE, 8 * RUN_WORDS + MEMORY_SIZE + POOL_SIZE
MEMBER_SIZE = (DETAILS + 8 * MOST_DETAILS + 2 * ALIGNMENT) & -ALIGNMENT


def share(run: Word, chunk: Word, trips: Word, work: Word, slots: Word, sums: Word, arrays: Word) -> None:
    """`work` is the number of chunks that the loop is large enough for.

    The slots hold the sums, the address of each private array, then each one's size and element size in bytes, and
    then the chunk's other inputs.
    """
    if trips <= 0:
        return
    shapes = slots + 8 * (sums + arrays)
    if work >= FEWEST_CHUNKS:
        copied = 0
        for array in range(arrays):
            copied += _padded(word[shapes, 2 * array])
        chunks = min(min(trips, work), MOST_CHUNKS)
        if copied:
            chunks = min(chunks, min(min(work, MOST_COPIED) * COPIED_FOR_A_CHUNK, MOST_COPIED) // copied)
        if chunks > 1:
            team = stack(TEAM_WORDS)
            team.chunk, team.trips, team.inputs = chunk, trips, shapes + 16 * arrays
            # An even number keeps two threads busy to the end.
            team.chunks, team.claimed, team.last_wanted = chunks & -2, 0, chunks
            team.spacing = _padded(8 * (sums + arrays)) + copied
            is_crowded = work < LONG_WORK and clock() < c.state.crowded_until
            _share_chunks(run, team, slots, sums, arrays, 1 if is_crowded else min(c.state.threads, team.chunks))
            return
    invoke(chunk, run, 0, trips, slots, shapes + 16 * arrays)


@inline
def _padded(size: Word) -> Word:
    return (size + ALIGNMENT - 1) & -ALIGNMENT


def _share_chunks(run: Word, team: Word, slots: Word, sums: Word, arrays: Word, count: Word) -> None:
    shapes = slots + 8 * (sums + arrays)
    copies = allocate(run, team.chunks * team.spacing, 0, 1, 0)
    team.copies = copies.data
    for index in range(team.chunks):
        own = team.copies + index * team.spacing
        place = own + _padded(8 * (sums + arrays))
        for array in range(arrays):
            word[own, sums + array] = place
            place += _padded(word[shapes, 2 * array])
    _run_team(run, team, count)
    for index in range(team.chunks):
        own = team.copies + index * team.spacing
        for position in range(sums):
            float64[slots, position] += float64[own, position]
        for array in range(arrays):
            target, copy = word[slots, sums + array], word[own, sums + array]
            _merge(target, copy, word[shapes, 2 * array], word[shapes, 2 * array + 1])
    release(run, copies)


def _merge(target: Word, copy: Word, size: Word, element_size: Word) -> None:
    """Elements that the loop left alone are not written."""
    if element_size == 8:
        for index in short_range(size >> 3):
            if word[copy, index]:
                float64[target, index] += float64[copy, index]
    else:
        for index in short_range(size >> 2):
            if float32[copy, index] != 0.0:
                float32[target, index] += float32[copy, index]


def _run_team(run: Word, team: Word, count: Word) -> None:
    """The calling thread is the first member, and the only one that looks for signals."""
    started = clock()
    members = allocate(run, count * MEMBER_SIZE, 0, 1, 0)
    leader = members.data
    for index in range(count):
        member = leader + index * MEMBER_SIZE
        member.team, member.fuel, member.pool, member.memory = team, FUEL, member + POOL, member + RING
        member.memory.next, member.memory.previous = member.memory, member.memory
        member.details = member + DETAILS
        if run.pool.most:
            member.pool.most = max((run.pool.most - run.pool.spent + run.pool.held) // count, 1)
    leader.leads, leader.saved, leader.unlocks, leader.polled = 1, run.saved, run.unlocks, run.polled
    team.helping, team.stopped = 0, 0
    for index in range(count - 1):
        member = leader + (index + 1) * MEMBER_SIZE
        fetch_add(team + HELPING, 1)
        # The others do the work of a thread that cannot be started.
        member.helper = start_thread(_help, member)
        if not member.helper:
            fetch_add(team + HELPING, -1)
    before = thread_clock()
    _take_chunks(leader)
    alone = (thread_clock() - before) * team.chunks // max(leader.taken, 1)
    if not team.stopped:
        _await_helpers(leader)
    if team.stopped:
        # A helper may need the GIL to finish: SciPy's functions take it to issue a warning.
        unlock(leader)
    failed: Word = 0
    for index in range(count):
        member = leader + index * MEMBER_SIZE
        if member.helper and team.stopped:
            join_thread(member.helper)
        elif member.helper:
            forget_thread(member.helper)  # it has only to end, which takes longer than a chunk
        _free_buffers(member)
        if member.outcome and (not failed or member.current < failed.current):
            failed = member
    if count > 1:
        _note_crowding(started, alone)
    run.saved, run.polled, run.fuel = leader.saved, leader.polled, 0
    if team.stopped:
        lock(run)
        abandon(run)
    if failed and failed.outcome == CHECK_FAILED:
        fail(run, failed.site, failed.details, failed.letters)
    if failed:
        out_of_memory(run)
    release(run, members)
    poll(run)


def _note_crowding(started: Word, alone: Word) -> None:
    """A team is slower than one thread while others hold the cores, as those of BLAS do by spinning after a product."""
    now = clock()
    lost = now - started - alone
    c.state.losses = min(c.state.losses + 1, MOST_LOSSES) if lost > 0 else max(c.state.losses - 1, 0)
    if c.state.losses == MOST_LOSSES:
        c.state.crowded_until = now + min(lost * REST_FACTOR, LONGEST_REST)


def _help(member: Word) -> None:
    _take_chunks(member)
    fetch_add(member.team + HELPING, -1)


def _take_chunks(member: Word) -> None:
    team = member.team
    if c._setjmp(member + JUMP_OFFSET, 0):
        _note_end(member)
        return
    while True:
        index = fetch_add(team + CLAIMED, 1)
        if index >= team.chunks or index > team.last_wanted or team.stopped:
            return
        member.current, member.taken = index, member.taken + 1
        first, stop = _boundary(team, index), _boundary(team, index + 1)
        invoke(team.chunk, member, first, stop, team.copies + index * team.spacing, team.inputs)
        poll(member)


def _boundary(team: Word, index: Word) -> Word:
    length = team.trips // team.chunks
    return index * length + min(index, team.trips - length * team.chunks)


def _note_end(member: Word) -> None:
    """Earlier chunks go on after a failure, since an error of theirs is the one to raise."""
    if member.outcome == INTERRUPTED:
        member.team.stopped = 1
    elif member.outcome:
        member.team.last_wanted = min(member.team.last_wanted, member.current)


def _await_helpers(leader: Word) -> None:
    watcher = stack(RUN_WORDS)
    c.memset(watcher, 0, 8 * RUN_WORDS)
    watcher.saved, watcher.unlocks = leader.saved, leader.unlocks
    if c._setjmp(watcher + JUMP_OFFSET, 0):
        leader.saved, leader.team.stopped = 0, 1
        return
    waits = 0
    while fetch_add(leader.team + HELPING, 0):
        waits += 1
        if waits < EAGER_WAITS:
            give_way()
        else:
            nap()
            poll(watcher)


def _free_buffers(member: Word) -> None:
    while member.memory.next != member.memory:
        header = member.memory.next
        unlink(header)
        recycle(member.pool, header)
    empty(member.pool)
