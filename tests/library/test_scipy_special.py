"""`scipy.special` under SciPy's own settings, and derivatives that the library lacks."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import tangential as tg
from tangential._ir.primitive import Slope
from tangential._ir.scalars import PRIMITIVES


def forward(function):
    return lambda x: tg.differential(function)(x)(1.0)


@pytest.mark.parametrize("operator", [tg.gradient, forward])
def test_an_unknown_derivative_is_refused_at_the_users_line(operator):
    def series(s):
        return special.zeta(s, 2.0)

    with pytest.raises(tg.DifferentiationError) as caught:
        operator(operator(operator(series)))(3.0)
    found = caught.value
    assert (found.code, found.filename, found.lineno) == (
        "unknown-derivative",
        __file__,
        series.__code__.co_firstlineno + 1,
    )


def test_an_unknown_derivative_that_is_not_needed_is_no_error():
    def curvature(q):
        return tg.hessian(lambda s: special.zeta(s, q))(12.0)

    terms = np.arange(2.0, 300.0)
    expected = np.sum((2 - 12 * np.log(terms)) * np.log(terms) * terms**-13)
    assert tg.gradient(curvature)(2.0) == pytest.approx(expected, rel=1e-12)


def test_only_steps_and_markers_have_a_zero_slope():
    def has_zero(partials):
        return partials is Slope.ZERO or (isinstance(partials, tuple) and Slope.ZERO in partials)

    on_floats = {name for name, each in PRIMITIVES.items() if (each.floats or each.external) and not each.predicate}
    flat = {name for name in on_floats if has_zero(PRIMITIVES[name].partials)}
    assert flat == {"floor", "ceil", "trunc", "rint", "copysign", "gammasgn"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("action", ["raise", "warn"])
def test_errstate_has_no_effect_on_compiled_code(action):
    def total(x):
        return np.sum(special.k0(x))

    with special.errstate(all=action):
        value, pullback = tg.value_with_pullback(total)(np.array([-1.0, 2.0]))
        np.testing.assert_allclose([value, *pullback(1.0)], [np.nan, np.nan, -0.13986588181652243])
        assert special.geterr()["domain"] == action


def test_errstate_inside_compiled_code_has_no_effect_either():
    def strict(x):
        with special.errstate(domain="raise"):
            return special.k0(x)

    assert np.isnan(tg.value_with_gradient(strict)(-1.0)).all()


def test_seterr_inside_compiled_code_raises_scipys_error():
    def strict(x):
        special.seterr(domain="raise")
        return special.k0(x)

    with special.errstate(), pytest.raises(special.SpecialFunctionError):
        tg.gradient(strict)(-1.0)


SCRIPT = """
import numpy as np
from scipy import special, stats
import tangential as tg

def mixed(x):
    parts = special.expit(x), special.digamma(x), special.zeta(2.0, x)
    return sum(parts) + stats.norm.cdf(x) + special.sindg(30.0) * x

np.testing.assert_allclose(tg.value_with_gradient(mixed)(1.5), (mixed(1.5), (mixed(1.50001) - mixed(1.49999)) / 2e-5))
"""


def test_the_wrappers_of_the_array_api_mode(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_complex_argument_of_a_bessel_function_keeps_its_imaginary_part():
    z = np.array([1.0 + 2.0j])
    found = tg.gradient(lambda x, z: x * special.jv(0.5, z)[0].imag, wrt=0)(1.0, z)
    assert found == special.jv(0.5, z)[0].imag
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda z: special.jv(0.5, z)[0].imag)(z)
