"""The table of samples through the compiler: values against NumPy and SciPy, and derivatives in both modes.

To keep this short, each sample is compiled once: as one of its variants, through one mode. Set TANGENTIAL_FULL_TABLE=1
for them all.
"""

import copy
import itertools
import os

import numpy as np
import pytest

import tangential as tg
from support.library_checks import assert_close, check, quietly
from support.samples import arguments_of, strided, table, variants_of
from tangential._frontend.foreign import foreign

FULL = bool(os.environ.get("TANGENTIAL_FULL_TABLE"))
# Reverse mode is made from forward mode, so it gets most of the turns. An empty array reaches too little for one.
TURNS = [
    (None, "reverse"),
    ("larger", "reverse"),
    ("float32", "forward"),
    ("strided", "reverse"),
    ("larger", "forward"),
]
TURNS += [(None, "reverse"), ("float32", "reverse")]
STEPS = (1e-5, 1e-6, 1e-4, 1e-7, 1e-3)


def is_inexact(value):
    return isinstance(value, (float, complex, np.ndarray, np.generic)) and np.asarray(value).dtype.kind in "fc"


def cases():
    for topic, place, sample in table():
        variants, modes = [None, *variants_of(sample)], ("forward", "reverse") if has_derivative(sample) else ()
        variant, mode = TURNS[(place + len(topic)) % len(TURNS)]
        chosen = [(variant if variant in variants else None, mode if modes else "value")]
        for variant, mode in itertools.product(variants, ("value", *modes)) if FULL else chosen:
            yield pytest.param(sample, variant, mode, id=f"{topic}-{place}-{variant or 'plain'}-{mode}")


def has_derivative(sample):
    return sample.differentiable and any(map(is_inexact, sample.arguments))


def on_inexact(function):
    """`function`, taking its inexact arguments and then the others, with None in the gaps of each."""
    return lambda varied, rest: function(*[x if y is None else y for x, y in zip(varied, rest)])


def on_strided(sample):
    """The call boundary makes arguments contiguous, so the compiled code has to spread them out itself."""
    function, result = sample.function, copy.copy(sample)
    result.function = lambda *given: function(*[strided(x) if isinstance(x, np.ndarray) else x for x in given])
    return result


def inexact_only(arguments):
    return tuple(x if is_inexact(x) else None for x in arguments)


def random_tangent(value, seed):
    vector, unflatten = tg.flatten(tg.zero_tangent_vector(value))
    return unflatten(np.random.default_rng(seed).uniform(-1.0, 1.0, len(vector)))


def numbers(value, tangent):
    """The tangent's numbers in the order of the value's leaves, whose shapes and dtypes it must have."""
    parts = [np.zeros(0)]
    for path in tg.key_paths((value,)):
        leaf, part = np.asarray(path.get((value,))), np.asarray(path.get((tangent,)))
        assert (part.shape, part.dtype) == (leaf.shape, leaf.dtype), path
        parts += [part.real.ravel(), part.imag.ravel()]
    return np.concatenate(parts).astype(np.float64)


def in_float64(value):
    return value.astype(np.result_type(value, np.float64)) if isinstance(value, np.ndarray) else value


def differences(sample, variant, direction):
    """Central differences of NumPy's own result, in float64, over a sweep of steps."""

    def result_at(step):
        arguments = enumerate(arguments_of(sample, variant))
        moved = [in_float64(x) + step * in_float64(direction[k]) if is_inexact(x) else x for k, x in arguments]
        result = sample.function(*moved)
        return numbers(result, result)

    return ((result_at(step) - result_at(-step)) / (2 * step) for step in STEPS)


def assert_among(found, estimates, tolerance):
    """Where the function is not finite, differences say nothing."""
    for estimate in estimates:
        finite = np.isfinite(estimate)
        try:
            return assert_close(found[finite], estimate[finite], tolerance)
        except AssertionError as error:
            failure = error
    raise failure


def linear_map(sample, variant, mode):
    """The value and the map, once the value is checked, or None where NumPy raises."""
    operator = tg.value_with_differential if mode == "forward" else tg.value_with_pullback
    pairs = []

    def run(*arguments):
        rest = tuple(None if is_inexact(x) else x for x in arguments)
        pairs.append(operator(on_inexact(sample.function))(inexact_only(arguments), rest))
        return pairs[0].value

    return pairs[0] if check(sample, variant, run) else None


@pytest.fixture
def fallbacks(monkeypatch):
    """What the library refuses still runs in Python on constants, and would agree with NumPy for no good reason."""
    found, call = [], foreign.call

    def recording(trace, function, arguments, keywords, refusal=None):
        found.extend([refusal] if refusal else [])
        return call(trace, function, arguments, keywords, refusal)

    monkeypatch.setattr(foreign, "call", recording)
    return found


@pytest.mark.parametrize(("sample", "variant", "mode"), list(cases()))
def test_sample(sample, variant, mode, fallbacks):
    if variant == "strided":
        sample, variant = on_strided(sample), None
    if mode == "value":
        check(sample, variant, tg.compiled(sample.function))
        assert fallbacks == []
        return
    if (pair := linear_map(sample, variant, mode)) is None:
        return
    (value, linear), arguments = pair, inexact_only(arguments_of(sample, variant))
    direction, tolerance = (
        random_tangent(arguments, 0),
        1e-2 if variant == "float32" else max(sample.tolerance or 0.0, 1e-5 if variant else 1e-6),
    )
    with quietly():
        estimates = differences(sample, variant, direction)
        if mode == "forward":
            found = numbers(value, linear(direction))
        else:
            weights = random_tangent((value,), 1)[0]
            found = np.array([numbers(arguments, linear(weights)) @ numbers(arguments, direction)])
            estimates = (np.array([numbers(value, weights) @ estimate]) for estimate in estimates)
        assert_among(found, estimates, tolerance)


def summary(result):
    """One smooth number that depends on every part of a result."""
    if isinstance(result, (tuple, list)):
        return sum(summary(part) for part in tuple(result))
    return np.sum(np.arctan(np.real(result) + 0.3 * np.imag(result) + 0.5))


def curved_cases():
    """Only rules can go wrong at second order alone, so the short table takes a few that reach them."""
    waiting = [np.linalg.solve, np.linalg.inv, np.linalg.eigvalsh, np.fft.rfft]
    for topic, place, sample in table():
        targets = [target for target in waiting if target in sample.targets]
        if (
            has_derivative(sample)
            and not sample.repeated
            and (FULL or (targets and max(map(np.size, sample.arguments)) > 16))
        ):
            waiting = [target for target in waiting if target not in targets]
            yield pytest.param(sample, id=f"{topic}-{place}")


@pytest.mark.parametrize("sample", list(curved_cases()))
def test_second_derivative(sample):
    function, arguments = sample.function, arguments_of(sample)
    direction = tuple(random_tangent(inexact_only(arguments), 0))

    def along(t):
        return summary(function(*[x if v is None else x + t * v for x, v in zip(arguments, direction)]))

    with quietly():
        estimates = (np.array([along(h) - 2 * along(0.0) + along(-h)]) / h**2 for h in (1e-4, 1e-3, 1e-5))
        assert_among(np.array([tg.hessian(along)(0.0)]), estimates, 1e-4)
