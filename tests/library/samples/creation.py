import numpy as np

from support.samples import Excuse, Sample, floats, named, positives


def fills(a, x):
    return (
        (np.full((2, 3), x), np.full(a.shape, a[..., :1]), np.ones(a.shape), np.ones(2, int), np.empty_like(a).shape),
        (np.zeros_like(a), np.ones_like(a, int), np.full_like(a, x), np.full_like(a, x, shape=(2,))),
    )


def spaces(low, high, n):
    return (
        (np.linspace(low, high, n), np.linspace(low, high, n, False, True), np.linspace(low, high, 1)),
        (np.logspace(low, high, n), np.logspace(low, high, 3, base=2.0), np.geomspace(-low, -high, n)),
    )


SAMPLES = [
    Sample(named("full ones empty_like zeros_like ones_like full_like"), fills, floats(2, 3), 0.7),
    Sample(np.ones, lambda n: np.ones(n), -1, raises=ValueError),
    Sample(named("eye identity"), lambda n: (np.eye(n), np.eye(n, 2, -1, int), np.identity(n, np.float32)), 3),
    Sample(np.arange, lambda n: (np.arange(n), np.arange(n, -3, -2), np.arange(2, n, dtype=float), np.arange(-n)), 7),
    Sample(np.arange, lambda start, step: (np.arange(start, 2.0, step), np.arange(start)), 0.1, 0.3),
    Sample(named("linspace logspace geomspace"), spaces, 0.5, 1.8, 6),
    Sample(np.linspace, lambda x, y: (np.linspace(x, y, 4), np.linspace(0, y, 3, axis=1)), floats(3), positives(3)),
    Sample(np.linspace, lambda n: np.linspace(0, 1, n), -1, raises=ValueError),
    Sample(
        np.meshgrid,
        lambda x, y: (np.meshgrid(x, y), np.meshgrid(x, y, x, indexing="ij"), np.meshgrid(x, y, sparse=True)),
        floats(2),
        floats(3),
    ),
    Sample(
        [np.indices, np.fromfunction, (type(np.mgrid), "__getitem__"), (type(np.ogrid), "__getitem__")],
        lambda n, x: (
            (np.indices((n, 2)), np.fromfunction(lambda i, j: x * i + j, (2, n))),
            (np.mgrid[0:n, 0:x:4j], tuple(np.ogrid[:n, 1:3]), np.mgrid[1:n]),
        ),
        3,
        1.5,
    ),
    Sample(
        named("copy asanyarray fromiter"),
        lambda x: (np.copy(x), np.asanyarray(x), np.fromiter((2 * v for v in x), float)),
        floats(4),
    ),
    Sample(
        named("ndindex ndenumerate"),
        lambda a: (sum(a[i] * i[0] for i in np.ndindex(a.shape)), sum(v * i[1] for i, v in np.ndenumerate(a))),
        floats(2, 3),
        variants=False,
    ),
    Sample(named("asarray_chkfinite isrealobj"), lambda x: (np.asarray_chkfinite(x), np.isrealobj(x)), floats(3)),
]
if hasattr(np, "astype"):
    SAMPLES.append(Sample(np.astype, lambda x: (np.astype(x, complex), np.astype(x, x.dtype, copy=False)), floats(3)))
EXCUSES = [
    Excuse([np.arange, (type(np.mgrid), "__getitem__")], "offset, small", "the range would fill the memory"),
    Excuse(np.empty_like, lambda *_, **__: True, "its elements are arbitrary"),
]
