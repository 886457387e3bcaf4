"""Awkward versions of an argument. Each mutation takes a value and a generator, and gives None if it does not apply."""

import numpy as np

# Those that keep the type, so that one compilation serves them all, and those that change it.
OF_VALUE, OF_TYPE, OF_CLASS = {}, {}, {}


def _is_numeric(x):
    return (type(x) in (np.ndarray, float, complex) or isinstance(x, np.generic)) and np.asarray(
        x
    ).dtype.kind in "biufc"


def _on_inexact(change, applies=lambda a: a.size > 0):
    def mutation(x, generator):
        if not (_is_numeric(x) and np.asarray(x).dtype.kind in "fc" and applies(np.asarray(x))):
            return None
        changed = np.array(change(np.array(x), generator), np.asarray(x).dtype)
        return changed if isinstance(x, np.ndarray) else type(x)(changed[()])

    return mutation


def _with_one(value, place=None):
    def change(a, generator):
        a.flat[generator.integers(a.size) if place is None else place] = value
        return a

    return change


def _with_some(value):
    return lambda a, generator: np.where(generator.random(a.shape) < 0.4, value, a)


def _repeated(a, generator):
    place = generator.integers(a.shape[-1] - 1)
    a[..., place + 1] = a[..., place]
    return a


def _extreme(a):
    """Its square overflows."""
    return float(np.finfo(a.dtype).max) ** 0.65


def _ill_conditioned(a, _):
    """Hilbert's matrix in the corner, with a condition number that the dtype can still resolve."""
    rows, columns = np.indices(a.shape[-2:])
    is_single = np.finfo(a.dtype).bits == 32
    corner = (rows < (5 if is_single else 8)) & (columns < (5 if is_single else 8))
    return np.broadcast_to(np.where(corner, 1 / (1 + rows + columns), rows == columns), a.shape)


def _nearly_singular(a, _):
    a[..., -1, :] = a[..., 0, :] + np.finfo(a.dtype).eps ** 0.7 * a[..., -1, :]
    return a


def _singular(a, _):
    a[..., -1, :] = 0
    return a


def _graded(a, _):
    """The rows' scales multiply to 1, but their partial products overflow."""
    exponents = np.sign(np.linspace(1, -1, a.shape[-2]).round(9))
    return a * _extreme(a) ** exponents[:, None]


def _is_several(a):
    return a.ndim > 0 and a.size > 0 and a.shape[-1] > 1


def _is_matrix(a):
    return a.ndim > 1 and a.size > 0 and min(a.shape[-2:]) > 1


_CHANGES = {
    "nan": _with_one(np.nan),
    "nan first": _with_one(np.nan, 0),
    "inf": _with_one(np.inf),
    "inf last": _with_one(np.inf, -1),
    "-inf first": _with_one(-np.inf, 0),
    "zero first": _with_one(0, 0),
    "zero last": _with_one(0, -1),
    "ones": lambda a, _: np.ones_like(a),
    "negative": lambda a, _: -a,
    "whole": lambda a, _: np.round(2 * a),
    "halves": lambda a, _: np.round(2 * a) / 2,
    "large": lambda a, _: 40 * a,
    "small": lambda a, _: 1e-9 * a,
    "huge": lambda a, _: a * _extreme(a),
    "tiny": lambda a, _: a / _extreme(a),
    "offset": lambda a, _: a + np.finfo(a.dtype).eps ** -0.5,
}
_CHANGES_OF_SEVERAL = {
    "some nan": _with_some(np.nan),
    "some inf": _with_some(np.inf),
    "some zeros": _with_some(0),
    "all nan": lambda a, _: np.full_like(a, np.nan),
    "all zeros": lambda a, _: np.zeros_like(a),
    "repeated": _repeated,
    "constant": lambda a, _: np.full_like(a, a.flat[0]),
    "reversed": lambda a, _: a[..., ::-1],
    "mixed scales": lambda a, generator: a * 10.0 ** generator.integers(-8, 9, a.shape),
}
_CHANGES_OF_MATRICES = {
    "ill-conditioned": _ill_conditioned,
    "nearly singular": _nearly_singular,
    "singular": _singular,
    "graded": _graded,
    "triangular": lambda a, _: np.tril(a),
}
OF_VALUE |= {name: _on_inexact(change) for name, change in _CHANGES.items()}
OF_VALUE |= {name: _on_inexact(change, _is_several) for name, change in _CHANGES_OF_SEVERAL.items()}
OF_VALUE |= {name: _on_inexact(change, _is_matrix) for name, change in _CHANGES_OF_MATRICES.items()}


def _on_integers(change):
    return lambda x, _: change(x).astype(x.dtype) if type(x) is np.ndarray and x.dtype.kind in "iu" else None


OF_VALUE |= {
    "zero integers": _on_integers(np.zeros_like),
    "negative integers": _on_integers(lambda k: np.asarray(-1 - k)),
    "larger integers": _on_integers(lambda k: np.asarray(3 * k + 1)),
}


def _converted(dtype, scale=1):
    def mutation(x, _):
        if not _is_numeric(x) or np.asarray(x).dtype == dtype:
            return None
        a = np.asarray(x)
        if a.dtype.kind == "c":
            return a.astype(np.complex64)[()] if dtype is np.float32 else None
        if a.dtype.kind != "f" and np.dtype(dtype).kind in "fc":
            return None
        if a.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            a = np.clip(np.nan_to_num(scale * (np.abs(a) if limits.min == 0 else a)), limits.min, limits.max).round()
        changed = np.asarray(a > 0 if dtype is bool else a + 0.5j * a * a if dtype is complex else a).astype(dtype)
        return changed if isinstance(x, np.ndarray) else changed[()]

    return mutation


def _in_turn(*mutations):
    def mutation(x, generator):
        for each in mutations:
            if (x := each(x, generator)) is None:
                break
        return x

    return mutation


def _on_arrays(change, least_rank=1):
    return lambda x, _: change(x) if type(x) is np.ndarray and x.ndim >= least_rank and x.size else None


def _on_counts(change):
    return lambda x, _: change(x) if type(x) is int and change(x) != x else None


OF_TYPE |= {
    "float32": _converted(np.float32),
    "complex": _converted(complex),
    "int64": _converted(np.int64, 3),
    "int8": _converted(np.int8, 60),
    "uint8": _converted(np.uint8, 120),
    "bool": _converted(bool),
    "empty": _on_arrays(lambda a: a[:0]),
    "empty rows": _on_arrays(lambda a: a[..., :0], 2),
    "empty square": _on_arrays(lambda a: a[..., :0, :0], 2),
    "one long": _on_arrays(lambda a: a[:1]),
    "one wide": _on_arrays(lambda a: a[..., :1], 2),
    "one by one": _on_arrays(lambda a: a[..., :1, :1], 2),
    "shorter": _on_arrays(lambda a: a[..., 1:].copy()),
    "scalar": _on_arrays(lambda a: a.flat[0].item()),
    "rank 0": lambda x, _: np.array(np.ravel(x)[0]) if _is_numeric(x) and np.size(x) else None,
    "lower rank": _on_arrays(lambda a: a[0], 2),
    "higher rank": lambda x, _: np.stack([x, x]) if _is_numeric(x) else None,
    "list": _on_arrays(np.ndarray.tolist),
    "python int": lambda x, _: round(x) if type(x) is float and np.isfinite(x) else None,
    "count 0": _on_counts(lambda n: 0),
    "count 1": _on_counts(lambda n: 1),
    "count -1": _on_counts(lambda n: -1),
    "count beyond": _on_counts(lambda n: n + 7),
    "count below": _on_counts(lambda n: -abs(n) - 7),
    "other flag": lambda x, _: not x if type(x) is bool else None,
}
OF_TYPE |= {
    f"float32 {name}": _in_turn(OF_TYPE["float32"], OF_VALUE[name])
    for name in ("ill-conditioned", "offset", "huge", "tiny")
}


class _Doubling(np.ndarray):
    """A subclass that every function of NumPy answers to."""

    def __array_function__(self, function, types, arguments, keywords):
        with np.errstate(all="ignore"):
            doubled = [2 * np.asarray(x) if x is self else x for x in arguments]
        return super().__array_function__(function, types, tuple(doubled), keywords)


OF_CLASS |= {
    "np.matrix": _on_arrays(lambda a: np.matrix(a) if a.ndim == 2 else None),
    "masked": _on_arrays(lambda a: np.ma.array(a, mask=np.arange(a.size).reshape(a.shape) % 3 == 1)),
    "subclass": _on_arrays(lambda a: a.view(_Doubling)),
}
MUTATIONS = OF_VALUE | OF_TYPE | OF_CLASS

# Groups of mutations, for excuses.
NAN = "nan, nan first, some nan, all nan"
INFINITE = "inf, inf last, -inf first, some inf"
NOT_FINITE = f"{NAN}, {INFINITE}"
EXTREME = "huge, tiny, graded, float32 huge, float32 tiny"


def is_extreme(*values):
    """Whether the square of one of their numbers overflows or underflows."""
    arrays = [np.abs(x) for x in map(np.asarray, values) if x.dtype.kind in "fc"]
    return any(np.any(np.isfinite(a) & (a > 0) & ((a * a == 0) | np.isinf(a * a))) for a in arrays)


def mutated(x, name, generator):
    """Lists and tuples of arrays or floats are changed item by item."""
    if type(x) in (list, tuple):
        items = [mutated(item, name, generator) if type(item) not in (int, bool) else None for item in x]
        if all(item is None for item in items):
            return None
        return type(x)(old if new is None else new for old, new in zip(x, items))
    return MUTATIONS[name](x, generator)


def jittered(x, seed, wholes=False):
    """With its floats moved by a few units in the last place. Equal sizes stay equal, so ties and zeros survive.

    A whole number may be an order, a count or the end of a range, and moves only if `wholes`.
    """
    if type(x) in (list, tuple):
        return type(x)(jittered(item, seed, wholes) for item in x)
    if type(x) is dict:
        return {key: jittered(item, seed, wholes) for key, item in x.items()}

    def moved(a):
        bits = np.abs(np.atleast_1d(a)).astype(np.float64).view(np.uint64)
        hashed = (bits ^ (bits >> np.uint64(31)) ^ np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15 + 15838 * seed)
        steps = ((hashed >> np.uint64(40)) % np.uint64(5)).astype(a.dtype).reshape(a.shape) - 2
        is_fixed = (a == np.round(a)) & (np.abs(a) < 1000) & (not wholes)
        return np.where(is_fixed, a, a * (1 + steps * np.finfo(a.dtype).eps))

    def change(a, _):
        if a.dtype.kind == "c":
            a.real, a.imag = moved(a.real), moved(a.imag)
            return a
        return moved(a)

    if wholes and seed % 2 and type(x) is np.ndarray and x.dtype.kind in "biu":
        x = x.astype(np.float64)
    result = _on_inexact(change)(x, None)
    return x if result is None else result


def widened(x):
    """With float32 as float64."""
    if type(x) in (list, tuple):
        return type(x)(map(widened, x))
    if type(x) is dict:
        return {key: widened(item) for key, item in x.items()}
    return x.astype(np.result_type(x, np.float64)) if _is_numeric(x) and np.asarray(x).dtype.char in "fF" else x
