"""One use of each thing that compiled code takes from the system."""

import math
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.special

import tangential as tg
from support.system import interrupted_after
from tangential._platform.memory import free_memory


def test_blas_lapack_ffts_special_functions_and_complex_numbers():
    def function(x, z):
        matrix = np.outer(x, x) @ np.outer(x, np.cos(x)) + 1e4 * np.eye(len(x))
        special = scipy.special.gammaln(x[3]) + np.hypot(np.float32(x[4]), np.float32(2)) + math.erf(x[5])
        return np.linalg.cholesky(matrix + matrix.T), np.fft.rfft(x**1.5) * z, special, np.exp(z * x[0])

    arguments = np.linspace(1, 2, 20), 0.5 - 2j
    for found, expected in zip(tg.compiled(function)(*arguments), function(*arguments), strict=True):
        np.testing.assert_allclose(found, expected, 1e-7, 1e-10)


def test_ints_and_addresses_have_64_bits():
    def function(count, x):
        return count * 3 - 1, x[count]

    compiled = tg.compiled(function)
    assert compiled(2**40, {2**40: 1.5}) == (3 * 2**40 - 1, 1.5)
    with pytest.raises(IndexError, match=str(-(2**40))):
        compiled(-(2**40), np.ones(3))


def test_threads_give_the_same_bits_and_the_first_error(monkeypatch):
    x, results = np.random.default_rng(0).uniform(1, 2, 500_000), []
    for count in "14":
        monkeypatch.setenv("TANGENTIAL_THREADS", count)
        total = tg.compiled(lambda x: sum(math.log(each) for each in x) + np.sum(np.sin(x) ** 2.5))
        results.append(total(x))
    assert results[0] == results[1] == pytest.approx(np.sum(np.log(x) + np.sin(x) ** 2.5), rel=1e-12)
    with pytest.raises(ValueError, match=r"math domain|expected a positive"):
        total(-x)


def test_ctrl_c_stops_a_loop():
    @tg.compiled
    def chaos(x, count):
        for _ in range(count):
            x = 3.9 * x * (1 - x)
        return x

    assert chaos(0.5, 1) == 0.975
    with interrupted_after(0.1):
        chaos(0.5, 10**15)


def depth(x, count):
    # Together these take several pages of the stack, which Windows needs to be touched in order.
    a, b, c, d, e, f = (np.full(120, x + offset) for offset in range(6))
    inner = depth(x, count - 1) if count else 0.0
    return inner + (a[count % 120] + b[count % 119] + c[count % 118] + d[count % 117] + e[count % 116] + f[count % 115])


def test_a_small_stack_is_a_recursion_error_and_not_a_crash():
    compiled, outcomes = tg.compiled(depth), []
    assert compiled(1.0, 300) == depth(1.0, 300)

    def run():
        try:
            compiled(1.0, 10**6)
        except RecursionError:
            outcomes.append(compiled(1.0, 2))

    size, limit = threading.stack_size(2**19), sys.getrecursionlimit()
    sys.setrecursionlimit(10**7)
    try:
        (thread := threading.Thread(target=run)).start()
        thread.join()
    finally:
        threading.stack_size(size)
        sys.setrecursionlimit(limit)
    assert outcomes == [63.0]


def test_the_free_memory_is_known():
    assert 2**24 < free_memory() < 2**47


SCRIPT = """
import multiprocessing
import sys

import tangential as tg

def энергия(θ):
    '''Two
    lines'''
    return θ \\
        ** 3

def slope(x):
    return tg.gradient(энергия)(x)

if __name__ == "__main__":
    print(slope(2.0), "tangential._backend.compiler" in sys.modules)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(slope, [3.0]), pool.apply(tg.gradient(энергия), [1.0]))
"""


def test_a_script_as_windows_saves_it_in_a_folder_of_any_name_with_the_cache_and_spawn(tmp_path):
    (folder := tmp_path / "Мои модели 模型 (1)").mkdir()
    (folder / "the model.py").write_text(SCRIPT, "utf-8-sig", newline="\r\n")
    environment = os.environ | {"TANGENTIAL_CACHE_DIR": str(folder / "кэш")}
    for has_compiled in (True, False):
        printed = subprocess.check_output([sys.executable, folder / "the model.py"], env=environment, text=True)
        assert printed.split() == ["12.0", str(has_compiled), "27.0", "3.0"]
