"""Compare a way of running a sample with NumPy's own: value, type, dtype, shape, view or copy, writes and errors."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest

from support.samples import arguments_of
from tangential import DifferentiationError


@contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def tolerance_of(sample, variant):
    return 2e-3 if variant == "float32" else max(sample.tolerance or 0.0, 1e-7 if variant == "larger" else 1e-10)


def assert_close(found, expected, tolerance, place=""):
    """Relative to each element, or to the typical one where that is larger."""
    sizes = np.abs(np.ravel(expected))
    sizes = sizes[np.isfinite(sizes)]
    floor = tolerance * max(np.median(sizes) if sizes.size else 0.0, 0.1)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=floor, err_msg=place)


def _assert_same(found, expected, ours, theirs, tolerance, place):
    if isinstance(expected, (tuple, list)):
        assert isinstance(found, list if isinstance(expected, list) else tuple), place
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected)):
            _assert_same(*pair, ours, theirs, tolerance, f"{place}[{index}]")
        return
    assert type(found) is type(expected), place
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), place
        for one, other in zip(ours, theirs):
            if isinstance(other, np.ndarray):
                is_view = np.shares_memory(expected, other)
                assert np.shares_memory(found, one) == is_view, f"{place}: view or copy"
                assert not is_view or found.flags.writeable == expected.flags.writeable, f"{place}: writeable"
    if np.asarray(expected).dtype.kind in "fc":
        assert_close(found, expected, tolerance, place)
    else:
        np.testing.assert_array_equal(found, expected, place)


def check(sample, variant, run):
    """Check `run(*arguments)` against the sample's function. Returns whether the call succeeds."""
    ours, theirs = arguments_of(sample, variant), arguments_of(sample, variant)
    with quietly():
        try:
            expected = sample.function(*theirs)
        except Exception as error:
            if variant is None and not isinstance(error, sample.raises or ()):
                raise
            # NumPy's private errors derive from the public ones that a user catches.
            public = sample.raises or next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
            # An empty array can break several rules at once, and which is tested first is no part of the contract.
            with pytest.raises((public, ValueError, IndexError) if variant == "empty" else public) as caught:
                run(*ours)
            assert not isinstance(caught.value, DifferentiationError), caught.value
            return False
        assert sample.raises is None, "NumPy does not raise here"
        found = run(*ours)
        _assert_same(found, expected, ours, theirs, tolerance_of(sample, variant), "result")
        _assert_same(ours, theirs, (), (), tolerance_of(sample, variant), "arguments")
    return True
