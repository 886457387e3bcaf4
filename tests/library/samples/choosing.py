import numpy as np

from support.samples import Sample, floats, integers, named


def ramp(x, slope):
    return slope * x if x > 0 else 0.5 * x * x


VECTORIZED = np.vectorize(ramp)


def pieces(x, gain):
    return np.piecewise(x, [x < -1, x > 0.5], [0.25, lambda t, g: g * t * t, lambda t, g: np.sin(t)], gain)


SAMPLES = [
    Sample(
        named("clip .clip"),
        lambda a, x: (np.clip(a, -1, 0.5), np.clip(a, x, None), a.clip(max=x), a.clip(0.0), np.clip(a, 1.0, x)),
        floats(3, 4),
        floats(4),
    ),
    Sample(np.clip, lambda x, k: (np.clip(x, 0, 1), np.clip(k, 1, 3), np.clip(k, 0.5, 9)), 0.3, integers(4)),
    Sample(
        named("round around .round fix"),
        lambda x, k: (
            np.round(x),
            np.around(x, 2),
            x.round(-1),
            np.round(k, -1),
            np.round(np.sum(x), 1),
            x - np.fix(x),
        ),
        10 * floats(4),
        integers(4, high=99),
    ),
    Sample(np.select, lambda x: (np.select([x > 1, x > 0], [x * x, 0.5], -x), np.select([x > 0], [1])), floats(6)),
    Sample(
        named("choose .choose"),
        lambda k, x: (
            np.choose(k, [x, x * x, 1.0], mode="wrap"),
            k.choose((x, -x), mode="clip"),
            np.choose(k % 2, [x, 2]),
        ),
        integers(5),
        floats(5),
    ),
    Sample(np.choose, lambda k: np.choose(k, [1.0, 2.0]), np.array([2]), raises=ValueError),
    Sample(np.piecewise, lambda x, s, gain: (pieces(x, gain), pieces(s, gain)), floats(8), 0.7, 1.5),
    Sample(
        np.apply_along_axis,
        lambda a: (np.apply_along_axis(np.sum, 1, a), np.apply_along_axis(lambda x, p: x[1:] ** p, 0, a, 2)),
        floats(3, 4),
    ),
    Sample(
        [np.vectorize, (np.vectorize, "__call__")],
        lambda x, slope: (VECTORIZED(x, slope), np.vectorize(ramp, otypes=[float])(x, 2.0)),
        floats(5),
        1.5,
    ),
]
