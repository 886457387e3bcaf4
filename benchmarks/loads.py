"""Measurements that need a process of their own: first calls, memory, threads and machine code."""

import ctypes
import gc
import re
import resource
import timeit
from pathlib import Path
from unittest import mock

import numpy as np

import tangential as tg
from runners import best_times, runner
from tangential import _backend
from tangential._backend.compiler import llvm_text
from tangential._backend.support import core
from tangential._runtime import pipeline

# A size that compiles the same code as the default does, and one with ten times the default's work.
SIZES = {
    "adaptive_ode": ({"horizon": 1}, {"horizon": 100}),
    "building": ({"steps": 20}, {"steps": 20_000}),
    "garch": ({"days": 20}, {"days": 200_000}),
    "heat": ({"steps": 2}, {"steps": 1000}),
    "kalman": ({"length": 20}, {"length": 5000}),
    "mixture": ({"count": 20}, {"count": 200_000}),
    "perceptron": ({"batch": 20}, {"batch": 1280}),
    "soft_dtw": ({"length": 20}, {"length": 632}),
    "springs": ({"steps": 2}, {"steps": 2000}),
}
LEAST_MEGABYTES = 0.5  # less than this is lost among Python's own allocations


def first_call(kind, name, wrt, sizes):
    """Its time, and the processor time in user mode that the second call does not take. Imports are left out."""
    run, times, used = runner(kind, name, wrt, **sizes), [], []
    for _ in range(2):
        start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
        times.append(timeit.timeit(run, gc.enable, number=1))
        used.append(resource.getrusage(resource.RUSAGE_SELF).ru_utime - start)
    return times[0], used[0] - used[1]


def megabytes_for(run, reused=0):
    """How far the call raises the process's resident memory, and the bytes of earlier calls that it may reuse."""

    def read(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse pages that the compiler has freed
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before = read("VmRSS")
    run()
    return max(read("VmHWM") - before + reused / 1e6, LEAST_MEGABYTES)


def tenfold(name, wrt):
    warm_up, *runs = (runner("ours", name, wrt, **sizes) for sizes in (SIZES[name][0], {}, SIZES[name][1]))
    warm_up()
    _, pooled = core().statistics()
    with mock.patch.object(_backend, "load", wraps=_backend.load) as load:
        memory = [megabytes_for(run, pooled) for run in runs]
    times = [1e3 * seconds for seconds in best_times(dict(enumerate(runs))).values()]
    return {"ms": times[0], "ms x10": times[1], "MB": memory[0], "MB x10": memory[1], "compiled": load.call_count}


def large_mixture(wrt):
    return best_times({"ours": runner("ours", "mixture", wrt, **SIZES["mixture"][1])})["ours"]


def vector_loops(name, wrt):
    """How many of the gradient's loops work on vectors of floats, and the most lanes that they have."""
    texts, compile_program = [], pipeline.compile_program

    def listing(program):  # now, since a program is taken apart once it is compiled
        texts.append(llvm_text(program, optimized=True))
        return compile_program(program)

    with mock.patch.object(pipeline, "compile_program", listing):
        runner("ours", name, wrt)()
    bodies = re.findall(r"^vector\.body.*?\n\n", texts[0], re.MULTILINE | re.DOTALL)
    lanes = [int(found[1]) for body in bodies if (found := re.search(r"= f\w+[a-z ]* <(\d+) x (double|float)>", body))]
    return {"loops": len(lanes), "lanes": max(lanes, default=0)}


def react(u, rate):
    u[1:-1] += 0.2 * (u[2:] - 2.0 * u[1:-1] + u[:-2]) + 1e-3 * rate[1:-1] * u[1:-1] * (1.0 - u[1:-1])


def plain(rate, start, steps):
    u = start.copy()
    for _ in range(steps):
        react(u, rate)
    return np.sum(u**2)


def checkpointed(rate, start, steps):
    u = start.copy()
    for _ in tg.checkpointed(range(steps)):
        react(u, rate)
    return np.sum(u**2)


def simulation(function, steps):
    """The memory and the best time of the gradient of that many steps on a state of 10,000 elements."""
    rate, start = np.random.default_rng(0).random((2, 10_000))
    gradient = tg.value_with_gradient(function)
    gradient(rate, start, 2)
    memory = megabytes_for(lambda: gradient(rate, start, steps))
    return {"MB": memory, "seconds": min(timeit.repeat(lambda: gradient(rate, start, steps), number=1, repeat=5))}
