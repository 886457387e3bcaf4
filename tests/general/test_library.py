"""The samples of the compiler's library, and the families of `scipy.stats`."""

import copy
import fractions
import os

import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import tangential as tg
from support.samples import table
from support.tiers import assert_right
from tangential._protocols import has_tangent

SHARE = 1 if os.environ.get("TANGENTIAL_FULL_TABLE") else 6
SAMPLES = [x for _, _, x in table() if x.differentiable and not x.repeated and has_tangent(x.arguments)][::SHARE]
ONLY_COMPILED = (
    "BSpline.integrate eval_genlaguerre evaluate_ndbspline laplace make_interp_spline odeint PPoly.derivative"
)
FAMILIES = {name: shapes for name, shapes in reversed(distcont + distdiscrete) if isinstance(name, str)}
UNKNOWN = "gausshyper ksone kstwo kstwobign landau levy_stable nchypergeom_fisher nchypergeom_wallenius nct"
UNKNOWN = {*UNKNOWN.split(), "studentized_range"}

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_a_sample(sample):
    start, unflatten = tg.flatten(tg.zero_tangent_vector(sample.arguments))

    def function(x):
        return sample.function(*tg.moved(copy.deepcopy(sample.arguments), unflatten(x)))

    try:
        assert_right(function, np.zeros_like(start), 1e-5, may_be_constant=True)
    except tg.DifferentiationError as error:
        assert any(name in error.message for name in ONLY_COMPILED.split())


@pytest.mark.parametrize("name", sorted(FAMILIES.keys() - UNKNOWN)[::SHARE])
def test_a_log_density_in_every_real_parameter(name):
    family, shapes = getattr(stats, name), FAMILIES[name]
    real = [at for at, shape in enumerate(family._shape_info()[: len(shapes)]) if not shape.integrality]
    points = family.ppf([0.33, 0.47, 0.81], *shapes)

    def density(x):
        moved = [shape + x[2 + real.index(at)] if at in real else shape for at, shape in enumerate(shapes)]
        if isinstance(family, stats.rv_discrete):
            return family.logpmf(points, *moved)
        return family.logpdf(points, *moved, loc=x[0], scale=1 + x[1])

    assert_right(density, np.zeros(2 + len(real)), 1e-4, may_be_constant=not real)


def test_nine_families_in_ten_are_known():
    assert len(UNKNOWN) < len(FAMILIES) / 10


def test_a_scalar_of_numpys_meets_an_object():
    assert_right(lambda x: x[0] * fractions.Fraction(1, 3) + x[1] ** fractions.Fraction(1, 2), [0.3, 0.9])
