import numpy as np

from support.outcomes import leaves
from support.samples import Excuse, Sample, floats, integers, named

GET, SET = named(".__getitem__ .__setitem__")


def scattered(a, k, x):
    a[k, 1:] = x[1:]
    a[[0, 0], [1, -1]] += x[:2]
    a[a > 1.5] = x[0]
    a[:, x > 0] *= 2
    return a * a


def overlapping(x):
    x[[1, 2, 3]] = x[:3]
    x[x > 0] = x[x > 0][::-1]
    return x * x


def written(a, k):
    a[k] = 0.0


def placed(a, x):
    np.put(a, [0, -1, 5], x)
    a.put([20], x, mode="clip")
    np.place(a, a > 1, x)
    np.putmask(a, a < -1, x)
    np.put_along_axis(a, np.argmax(a, 1, keepdims=True), x[0], 1)
    return a * a


def copied(a, b, x):
    np.copyto(a, x, where=a > 0)
    b.fill(np.sum(x))
    return a * a, b * b


def through_flat(a):
    a.flat[::5] = a.flat[1]
    return a.flat[[2, -1]], a.flat[7:1:-2], sum(v * v for v in a.flat), len(a.flat), a.flat.copy()


SAMPLES = [
    Sample(
        GET,
        lambda a, k: (
            a[k],
            a[:, k],
            a[k, :, k],
            a[..., k, None],
            a[1, :, k],
            a[k[:, None], k],
            a[[]],
            a[None, k, ::-1],
        ),
        floats(3, 4, 5),
        np.array([2, -1, 0, 2]),
    ),
    Sample(GET, lambda a: (a[a > 0], a[a[:, :, 0] > 0], a[:, a[0, :, 0] > 0, 1:], a[..., a[0] > 0]), floats(3, 4, 2)),
    Sample(GET, lambda x, k: x[k], floats(3), np.array([0, 3]), raises=IndexError),
    Sample(GET, lambda x, y: x[y > 0], floats(3), floats(4), raises=IndexError),
    Sample(GET, lambda a, k: a[k, k[1:]], floats(5, 5), integers(3), raises=IndexError),
    Sample(SET, scattered, floats(3, 4), np.array([2, 0, 2]), floats(4)),
    Sample(SET, overlapping, floats(5)),
    Sample(SET, written, floats(3), np.array([0, -4]), raises=IndexError),
    Sample(
        named("take .take take_along_axis"),
        lambda a, k: (
            (np.take(a, k), a.take(k, 1), np.take(a, 1), np.take(a, k * 7, 0, mode="wrap"), a.take(k * 7, mode="clip")),
            np.take_along_axis(a, k[None], 1),
        ),
        floats(3, 4),
        np.array([3, -1]),
    ),
    Sample(
        named("compress .compress extract"),
        lambda a: (np.compress([True, False, True], a, 0), a.compress([0, 1]), np.extract(a > 0, a)),
        floats(3, 4),
    ),
    Sample(named("put .put place putmask put_along_axis"), placed, floats(3, 4), floats(2)),
    Sample(named("copyto .fill"), copied, floats(2, 3), floats(2), floats(3)),
    Sample(np.copyto, lambda k, x: np.copyto(k, x), integers(3), floats(3), raises=TypeError),
    Sample(named(".flat"), through_flat, floats(3, 4)),
]
EXCUSES = [
    Excuse(
        [GET, SET, *named("take .take take_along_axis einsum repeat bincount cov interp nanpercentile")],
        lambda *arguments, **_: any(isinstance(x, np.ndarray) and x.size == 0 for _, x in leaves(arguments)),
        "with nothing to do NumPy skips its checks, or takes a shortcut that has another shape",
    ),
    Excuse(named("take .take"), "empty square", "NumPy may never return from wrapping round an empty axis"),
]
