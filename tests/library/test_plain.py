"""The library in CPython against NumPy and SciPy, and the table of samples against the library."""

import numpy as np
import pytest

from support.library_checks import check
from support.plain_library import on_library
from support.samples import table, variants_of
from tangential import _library
from tangential._intrinsics.registry import ELEMENTS, FUNCTIONS, MEMBERS

TABLE = table()
_library.load(everything=True)


def target_of(key):
    """An element function's key also holds a kind of dtype."""
    return key[0] if isinstance(key, tuple) and isinstance(key[0], np.ufunc) else key


def is_ours(function):
    return getattr(function, "fget", function).__module__.startswith(_library.__name__)


REGISTERED = {target_of(key) for key, function in (FUNCTIONS | MEMBERS | ELEMENTS).items() if is_ours(function)}


def test_every_registered_function_has_samples():
    assert REGISTERED - {target for _, _, sample in TABLE for target in sample.targets} == set()


@pytest.mark.parametrize(("topic", "place", "sample"), TABLE, ids=[f"{topic}-{place}" for topic, place, _ in TABLE])
def test_sample(topic, place, sample):
    reached = set()
    for variant in [None, *variants_of(sample)]:
        print(sample, variant)
        check(sample, variant, on_library(topic, place, reached))
    # The compiler has those functions built in for real numbers, and the library adds the complex ones.
    if sample.raises is None and topic != "built_in":
        assert REGISTERED.intersection(sample.targets) - set(map(target_of, reached)) == set(), "named but not used"
