"""Compiled functions under load: threads, forks, interrupts, failures and a shared disk cache."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tangential as tg
from support.system import interrupted_after, needs_fork


def energy(x, k):
    path = [x[k]]
    for value in x:
        path.append(np.sin(path[-1]) + value)
    return np.sum(np.array(path) ** 2)


def test_calls_from_many_threads_are_right():
    points = [np.linspace(0, k, 3 + k % 2 * 20) for k in range(64)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda x: tg.value_with_gradient(energy)(x, 1), points))
    for x, (value, gradient) in zip(points, found):
        assert value == pytest.approx(energy(x, 1))
        np.testing.assert_allclose(gradient, tg.gradient(energy)(x, 1), rtol=1e-12)


def spin(x, turns):
    for _ in range(turns):
        x = np.sin(x) + 1
    return x


def test_other_threads_run_during_a_long_call():
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(time.perf_counter())

    tg.compiled(spin)(1.0, 10)
    thread = threading.Thread(target=tick)
    thread.start()
    start = time.perf_counter()
    tg.compiled(spin)(1.0, 20_000_000)
    middle = (start + time.perf_counter()) / 2
    done.set()
    thread.join()
    assert sum(start < moment < middle for moment in ticks) > 1


def test_ctrl_c_stops_a_long_loop():
    tg.compiled(spin)(1.0, 10)
    with interrupted_after(0.2):
        tg.compiled(spin)(1.0, 10**15)
    assert tg.compiled(spin)(1.0, 1) == pytest.approx(np.sin(1) + 1)


def in_child(queue):
    queue.put((tg.gradient(spin)(1.0, 1), tg.gradient(lambda x: x**3)(2.0)))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_after_a_fork_are_right():
    tg.gradient(spin)(1.0, 1)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=in_child, args=(queue,))
    child.start()
    assert queue.get(timeout=120) == pytest.approx((np.cos(1), 12.0))
    child.join()


def test_a_differentiated_function_pickles():
    assert pickle.loads(pickle.dumps(tg.gradient(tg.gradient(np.sin))))(1.0) == pytest.approx(-np.sin(1))


def test_a_failed_allocation_is_a_memory_error():
    def function(x, size):
        table = np.zeros((size, size))
        table[size // 2, 1] = x
        return table[int(x)].sum() + table[:, int(x)].sum()

    for size in (10**8, 2**40):
        with pytest.raises(MemoryError):
            tg.gradient(function)(1.0, size)
    assert tg.gradient(function)(1.0, 10) == 1.0


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_calls_leak_nothing():
    gradient, x = tg.gradient(energy), np.linspace(0, 1, 10)

    def run(count):
        for call in range(count):
            try:
                gradient(x, 99 if call % 200 == 0 else 1)
            except IndexError:
                pass
        gc.collect()
        return resident_bytes(), sys.getallocatedblocks(), sys.getrefcount(x)

    before, after = run(10_000), run(1_000_000)
    assert after[0] - before[0] < 4 * 2**20 and after[1] - before[1] < 1000 and after[2] == before[2]


SCRIPT = """
import sys
import tangential as tg
from tangential import _backend

def scale(x):
    return {scale} * x

def f(x, k):
    print("called")
    return scale(x) * (1.0, x)[k]

if "warm" in sys.argv:
    _backend.compile_program = None
print(tg.gradient(f)(3.0, 1))
try:
    tg.gradient(f)(3.0, 2)
except IndexError as error:
    print(error)
"""


def test_the_disk_cache_serves_a_new_process_and_follows_edits(tmp_path):
    def run(scale, *flags):
        (tmp_path / "script.py").write_text(SCRIPT.format(scale=scale))
        environment = os.environ | {"TANGENTIAL_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "script.py", *flags], cwd=tmp_path, env=environment, text=True)

    assert run(2.0) == run(2.0, "warm") == "called\n12.0\ncalled\ntuple index out of range\n"
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-7])
    assert "12.0" in run(2.0) and "30.0" in run(5.0)


def test_code_past_the_limits_is_refused(tmp_path):
    lines = ["def f0(x): return x * x + 1.5"] + [f"def f{k + 1}(x): return f{k}(x) + 1" for k in range(300)]
    path, space = tmp_path / "deep.py", {}
    path.write_text("\n".join(lines))
    exec(compile(path.read_text(), path, "exec"), space)
    assert tg.gradient(space["f150"])(2.0) == 4.0
    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(space["f300"])(2.0)
    assert caught.value.code == "too-large"


def penalty(weights):
    total = 0.0
    for _, weight in weights.items():
        total += np.sum(weight * weight)
    return total


def test_a_dict_of_more_arrays_than_a_loop_unrolls_compiles():
    value, slopes = tg.value_with_gradient(penalty)({f"k{i}": np.ones(3) for i in range(1000)})
    assert value == 3000.0 and list(slopes["k999"]) == [2.0, 2.0, 2.0]


def test_a_dict_of_too_many_arrays_is_refused():
    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(penalty)({f"k{i}": np.ones(3) for i in range(30_000)})
    assert caught.value.code == "too-large"


COLLECTOR = """
import gc, weakref
import tangential as tg

class Ring:
    def __init__(self):
        self.next = self

{setting}
frozen, enabled, garbage = gc.get_freeze_count() > 1000, gc.isenabled(), weakref.ref(Ring())
assert tg.gradient(lambda x: x * x)(3.0) == 6.0
assert (gc.get_freeze_count() > 1000, gc.isenabled()) == (frozen, enabled)
gc.collect()
assert garbage() is None
"""


@pytest.mark.parametrize("setting", ["", "gc.freeze()", "gc.disable()"])
def test_a_first_call_leaves_the_collector_as_the_user_set_it(setting, tmp_path):
    (script := tmp_path / "script.py").write_text(COLLECTOR.format(setting=setting))
    subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)
