import numpy as np

from support.samples import Sample, floats, integers, named

SAMPLES = [
    Sample(
        named("concatenate append"),
        lambda a, b: (np.concatenate([a, b], -1), np.concatenate((a, b), None), np.append(a, 1.0), np.append(a, a, 0)),
        floats(2, 3),
        floats(2, 4),
    ),
    Sample(
        np.concatenate, lambda x, k: (np.concatenate([x, k, [1]] * 4), np.concatenate([x, x])), floats(3), integers(2)
    ),
    Sample(np.concatenate, lambda a, b: np.concatenate([a, b]), floats(2, 3), floats(2, 4), raises=ValueError),
    Sample(np.stack, lambda a: (np.stack([a, 2 * a], -1), np.stack([row * row for row in a])), floats(3, 2)),
    Sample(np.stack, lambda x, y: np.stack([x, y]), floats(2), floats(3), raises=ValueError),
    Sample(
        named("vstack hstack dstack column_stack"),
        lambda a, x: (
            np.vstack([a, x]),
            np.hstack((x, 1.0)),
            np.hstack([a, a]),
            np.dstack([x, x]),
            np.column_stack([x, a]),
        ),
        floats(3, 3),
        floats(3),
    ),
    Sample(
        [(type(np.r_), "__getitem__"), (type(np.c_), "__getitem__")],
        lambda x: (np.r_[0.5, x, [1, 2]], np.r_[1:4, x, 0:1:3j], np.c_[x, x * x]),
        floats(3),
    ),
    Sample(
        np.block,
        lambda a, b: (np.block([[a, b], [b.T, np.eye(b.shape[1])]]), np.block([a, b])),
        floats(2, 2),
        floats(2, 3),
    ),
    Sample(
        named("split array_split"),
        lambda a: (np.split(a, 2), np.split(a, [1, 9], 1), np.array_split(a, 3)),
        floats(4, 3),
    ),
    Sample(np.split, lambda x: np.split(x, 2), floats(3), raises=ValueError),
    Sample(
        named("vsplit hsplit dsplit"), lambda a: (np.vsplit(a, 2), np.hsplit(a, [1]), np.dsplit(a, 2)), floats(2, 3, 4)
    ),
    Sample(
        np.delete,
        lambda a: (np.delete(a, -2), np.delete(a, [0, 2], 1), np.delete(a, slice(None, None, 2), 0)),
        floats(3, 4),
    ),
    Sample(
        np.insert,
        lambda a, x: (
            np.insert(x, 0, 0.5),
            np.insert(a, 1, x, 1),
            np.insert(a, [3, 1, 1], 2.0, 0),
            np.insert(x, [-1], x),
        ),
        floats(3, 4),
        floats(3),
    ),
]
if hasattr(np, "unstack"):
    SAMPLES.append(Sample(np.unstack, lambda a: np.unstack(a, axis=1), floats(3, 2)))
