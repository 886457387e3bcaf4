"""Threads, clocks and the stack, on each operating system. Three names say which is the target's."""

from typing import Any

from tangential._backend.native.words import Word, c, inline, stack, word

WINDOWS: Any = None
MACOS: Any = None
LINUX: Any = None

BILLION = 1_000_000_000
CORE_WORDS = 16  # of a set of cores
THREAD_STACK = 2**23  # bytes, as is usual on Linux. A thread on macOS would get a sixteenth of that.
PAGE, LEAST_IN_HUGE_PAGES, HUGE_PAGES = 4096, 2**22, 14  # on Linux
ONLY_RESERVE, FOR_EVER = 0x10000, 0xFFFFFFFF  # on Windows
MONOTONIC, THREAD_TIME, MONOTONIC_ON_MACOS, THREAD_TIME_ON_MACOS = 1, 3, 6, 16  # the numbers of clocks


@inline
def current_thread() -> Word:
    if WINDOWS:
        return c.GetCurrentThreadId()
    else:
        return c.pthread_self()


def start_thread(function: Word, argument: Word) -> Word:
    """Its handle, or null."""
    if WINDOWS:
        return c._beginthreadex(0, THREAD_STACK, function, argument, ONLY_RESERVE, 0)
    else:
        attributes, handle = stack(16), stack(1)
        c.pthread_attr_init(attributes)
        c.pthread_attr_setstacksize(attributes, THREAD_STACK)
        _keep_off_this_core(attributes)
        failed = c.pthread_create(handle, attributes, function, argument)
        c.pthread_attr_destroy(attributes)
        return 0 if failed else word[handle, 0]


def _keep_off_this_core(attributes: Word) -> None:
    """After a pause, Linux would queue a new thread behind its parent, beside an idle core."""
    if LINUX:
        cores, here = stack(CORE_WORDS), c.sched_getcpu()
        if here < 0 or here >= 64 * CORE_WORDS or c.sched_getaffinity(0, 8 * CORE_WORDS, cores):
            return
        word[cores, here >> 6] &= -1 - (1 << (here & 63))
        others = 0
        for at in range(CORE_WORDS):
            others |= word[cores, at]
        if others:
            c.pthread_attr_setaffinity_np(attributes, 8 * CORE_WORDS, cores)


def join_thread(handle: Word) -> None:
    if WINDOWS:
        c.WaitForSingleObject(handle, FOR_EVER)
        c.CloseHandle(handle)
    else:
        c.pthread_join(handle, 0)


def forget_thread(handle: Word) -> None:
    if WINDOWS:
        c.CloseHandle(handle)
    else:
        c.pthread_detach(handle)


def give_way() -> None:
    if WINDOWS:
        c.SwitchToThread()
    else:
        c.sched_yield()


def nap() -> None:
    """For much less than a millisecond. The shortest real sleep on Windows takes fifteen."""
    if WINDOWS:
        c.Sleep(0)
    else:
        c.usleep(200)


def clock() -> Word:
    """In nanoseconds."""
    reading = stack(2)
    if WINDOWS:
        c.QueryPerformanceCounter(reading)
        c.QueryPerformanceFrequency(reading + 8)
        ticks, rate = word[reading, 0], word[reading, 1]
        return ticks // rate * BILLION + (ticks - ticks // rate * rate) * BILLION // rate
    else:
        c.clock_gettime(MONOTONIC_ON_MACOS if MACOS else MONOTONIC, reading)
        return word[reading, 0] * BILLION + word[reading, 1]


def thread_clock() -> Word:
    """The nanoseconds that this thread has run for. Windows counts those too coarsely."""
    if WINDOWS:
        return clock()
    else:
        reading = stack(2)
        c.clock_gettime(THREAD_TIME_ON_MACOS if MACOS else THREAD_TIME, reading)
        return word[reading, 0] * BILLION + word[reading, 1]


def ask_for_huge_pages(start: Word, size: Word) -> None:
    """As NumPy does. A sweep over a long tape would otherwise wait for the address of every page."""
    if LINUX:  # noqa: SIM102, since the dialect folds only a test that stands alone
        if size >= LEAST_IN_HUGE_PAGES:
            c.madvise(start & -PAGE, size + (start & (PAGE - 1)), HUGE_PAGES)


def find_stack(extent: Word) -> Word:
    """Writes the lowest address of this thread's stack, and its size. Returns whether those are known."""
    if WINDOWS:
        c.GetCurrentThreadStackLimits(extent, extent + 8)
        word[extent, 1] -= word[extent, 0]
    elif MACOS:
        word[extent, 1] = c.pthread_get_stacksize_np(c.pthread_self())
        word[extent, 0] = c.pthread_get_stackaddr_np(c.pthread_self()) - word[extent, 1]
    else:
        attributes = stack(16)
        if c.pthread_getattr_np(c.pthread_self(), attributes):
            return 0
        c.pthread_attr_getstack(attributes, extent, extent + 8)
        c.pthread_attr_destroy(attributes)
    return 1
