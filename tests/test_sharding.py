import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tangential as tg
from support.structures import Layer
from support.system import IS_WINE

SCRIPT = Path(__file__).parent / "support" / "sharded_script.py"
AS_A_CELL = """
import sys
from IPython.core.interactiveshell import InteractiveShell
InteractiveShell.instance().run_cell(open(sys.argv[1]).read()).raise_error()
"""


def squares(layer, rows):
    return np.sum((rows @ layer.weight + layer.bias) ** 2)


def test_threads_give_the_gradient_of_the_whole():
    rows, layer = np.random.default_rng(0).normal(size=(50, 3)), Layer(np.array([1.0, -2.0, 0.5]), 0.25)
    with ThreadPoolExecutor(3) as threads:
        summed = tg.summed_value_with_gradient(squares, threads)
        value, gradient = summed(layer, iter(np.array_split(rows, 7)))
        assert summed(layer, []) == (0.0, layer.zero_tangent_vector)
        with pytest.raises(ValueError):
            summed(layer, [rows, np.ones((2, 4))])
    residuals = rows @ layer.weight + layer.bias
    assert value == pytest.approx(residuals @ residuals)
    assert_allclose(gradient.weight, 2 * residuals @ rows)
    assert gradient.bias == pytest.approx(2 * residuals.sum())


@pytest.mark.parametrize(
    ("host", "executor"), [([], "processes"), (["-c", AS_A_CELL], "dask")], ids=["script-processes", "notebook-dask"]
)
def test_code_rules_globals_and_errors_cross_processes(host, executor, tmp_path, monkeypatch):
    if host and IS_WINE:
        pytest.skip("Dask waits for ever for the coarse ticks of a real Windows clock")
    for package in ("IPython", "distributed") if host else ():
        pytest.importorskip(package)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    run = subprocess.run([sys.executable, *host, SCRIPT, executor], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Passed, and caught an empty shard" in run.stdout


def test_a_portable_call_leaves_classes_alone_in_its_own_process():
    class Local:
        def double(self, x):
            return 2 * x

    method, call = Local.double, tg.portable(lambda local, x: local.double(x), Local())
    assert pickle.loads(pickle.dumps(call))(4) == call(4) == 8
    assert Local.double is method
