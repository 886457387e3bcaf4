import numpy as np

from support.samples import Sample, floats, integers, named

SAMPLES = [
    Sample(
        named("nonzero .nonzero flatnonzero argwhere"),
        lambda a: (np.nonzero(a > 0), a.nonzero(), np.flatnonzero(a > 0), np.argwhere(a > 0), np.where(a > 0)),
        floats(3, 4),
        differentiable=False,
    ),
    Sample(
        named("unravel_index ravel_multi_index"),
        lambda k: (np.unravel_index(k, (2, 3)), np.unravel_index(4, (2, 3)), np.ravel_multi_index((k, k), (5, 6))),
        integers(4),
    ),
    Sample(np.unravel_index, lambda k: np.unravel_index(k, (2, 3)), 6, raises=ValueError),
    Sample(
        [np.ix_, (type(np.s_), "__getitem__")],
        lambda a: (a[np.ix_([0, 2], [1, 1, 3])], a[np.ix_(a[:, 0] > 0, [0])], a[np.s_[1:, ::2]], a[np.index_exp[1]]),
        floats(3, 4),
    ),
    Sample(
        named("diag_indices diag_indices_from tril_indices triu_indices tril_indices_from triu_indices_from"),
        lambda a: (
            (a[np.diag_indices(len(a))], a[np.diag_indices_from(a)], a[np.tril_indices(len(a), -1)]),
            (np.triu_indices(len(a), 1, 5), a[np.tril_indices_from(a)], a[np.triu_indices_from(a, 1)]),
        ),
        floats(3, 3),
    ),
]
