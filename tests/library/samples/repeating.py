import numpy as np

from support.samples import Sample, floats, named

SAMPLES = [
    Sample(np.roll, lambda a, n: (np.roll(a, n), np.roll(a, -n, 1), np.roll(a, (1, n), (0, 1))), floats(3, 4), 5),
    Sample(np.tile, lambda a: (np.tile(a, 2), np.tile(a, (2, 1, 2)), np.tile(a, 0)), floats(2, 3)),
    Sample(
        named("repeat .repeat resize"),
        lambda a, k: (np.repeat(a, 2), a.repeat(k, 1), np.repeat(a, 3, 0), np.resize(a, (4, 2))),
        floats(2, 3),
        np.array([2, 0, 1]),
    ),
    Sample(np.repeat, lambda x: np.repeat(x, -1), floats(2), raises=ValueError),
    Sample(
        np.pad,
        lambda a, x: (np.pad(a, 1), np.pad(a, ((0, 2), (1, 1)), constant_values=((1, x), (3, 4)))),
        floats(2, 3),
        0.4,
    ),
    Sample(
        np.pad,
        lambda a: (np.pad(a, (1, 5), "edge"), np.pad(a, 4, "wrap"), np.pad(a, 5, "reflect"), np.pad(a, 5, "symmetric")),
        floats(2, 3),
    ),
    Sample(np.pad, lambda x: np.pad(x, -1), floats(2), raises=ValueError),
]
