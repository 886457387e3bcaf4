import numpy as np
import pytest
import scipy.special

from support.native import elementwise, native
from tangential._backend.compiler import llvm_text
from tangential._backend.target import current_target
from tangential._backend.vector_library import variant_of
from tangential._ir.nodes import FLOAT32, FLOAT64
from tangential._ir.scalars import PRIMITIVES

NAMES = [name for name, each in PRIMITIVES.items() if each.vectorizes and name not in ("exp", "log", "tanh")]
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-30, 1e22, -3e9]


def check(name, type):
    numbers = np.concatenate([SPECIAL, np.random.default_rng(0).normal(size=60) * np.tile([0.4, 2, 30], 20)])
    x, y = (each.ravel().astype(type.name) for each in np.meshgrid(numbers, numbers[:21]))
    found = np.zeros_like(x)
    native(elementwise(name, type)).entry(x, y, found, len(x))
    oracle = getattr(scipy.special, name) if name.startswith("erf") else PRIMITIVES[name].fold
    with np.errstate(all="ignore"):
        expected = oracle(*[each.astype(float) for each in (x, y)[: oracle.nin]]).astype(type.name)
    limits = np.finfo(type.name)
    # SciPy's own `erfc` loses a few digits far out.
    np.testing.assert_allclose(found, expected, rtol=limits.eps * (2000 if name == "erfc" else 4), atol=limits.tiny)


@pytest.mark.parametrize("type", [FLOAT64, FLOAT32], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_values_and_special_values(name, type):
    check(name, type)


@pytest.mark.parametrize("name", ["sin", "power", "atan"])
@pytest.mark.parametrize("processor", ["", "x86-64", "x86-64-v3"])
def test_a_loop_calls_the_vector_function(processor, name, monkeypatch):
    if processor and not current_target().has_avx2:
        pytest.skip("needs AVX2")
    monkeypatch.setenv("TANGENTIAL_CPU", processor)
    variant = variant_of(PRIMITIVES[name].external, "double", 1 + (name == "power"), current_target())
    if variant is None:
        assert name == "atan" or not current_target().has_fma
        pytest.skip("the C library has no vector functions")
    lines = llvm_text(elementwise(name, FLOAT64), optimized=True).splitlines()
    assert any("call <" in line and f"{variant.symbol}(" in line for line in lines)
    check(name, FLOAT64)
