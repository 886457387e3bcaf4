import numpy as np

from support.samples import Sample, fixed, floats, named


def layout(a):
    return a.flags.c_contiguous, a.flags["F_CONTIGUOUS"], a.T.flags.f_contiguous, a[::2].flags["C"], a.strides, a.nbytes


SAMPLES = [
    Sample(
        named("reshape .reshape"),
        lambda a: (np.reshape(a, -1), a.reshape(len(a), 2, -1), a.reshape((2, -1), order="F"), a[:, ::2].reshape(-1)),
        floats(3, 4),
    ),
    Sample(
        named(".reshape"), lambda a: (a.T.reshape(-1), a[:, 1:].reshape(2, -1, 2), a[0].reshape(-1, 1)), floats(4, 3)
    ),
    Sample(np.reshape, lambda x: np.reshape(x, (2, -1)), floats(3), raises=ValueError),
    Sample(
        named("ravel .ravel .flatten ascontiguousarray asfortranarray"),
        lambda a: (np.ravel(a), a.T.ravel(), a.ravel("F"), a.flatten(), np.ascontiguousarray(a), np.asfortranarray(a)),
        floats(2, 3),
    ),
    Sample(
        named("transpose .transpose swapaxes .swapaxes moveaxis rollaxis"),
        lambda a: (
            (
                np.transpose(a),
                np.transpose(a, (1, 2, 0)),
                a.transpose(2, 0, 1),
                np.swapaxes(a, 0, -1),
                a.swapaxes(0, 1),
            ),
            (np.moveaxis(a, 0, -1), np.moveaxis(a, (0, 1), (2, 0)), np.rollaxis(a, 2, 1)),
        ),
        floats(2, 3, 4),
    ),
    Sample(
        [*named("matrix_transpose .mT"), np.linalg.matrix_transpose],
        lambda a: (np.matrix_transpose(a), a.mT, np.linalg.matrix_transpose(a)),
        floats(2, 3, 4),
    ),
    Sample(
        named("squeeze .squeeze expand_dims"),
        lambda a: (np.squeeze(a), a.squeeze(1), np.expand_dims(a, -1), np.expand_dims(a, (0, 2))),
        floats(3, 1, 2),
    ),
    Sample(np.squeeze, lambda a: np.squeeze(a, 0), floats(2, 1), raises=ValueError),
    Sample(
        named("atleast_1d atleast_2d atleast_3d broadcast_arrays"),
        lambda a, x, s: (np.atleast_1d(s), np.atleast_2d(x, a), np.atleast_3d(x, a, s), np.broadcast_arrays(a, x, s)),
        floats(2, 3),
        floats(3),
        0.5,
    ),
    Sample(
        named("flip flipud fliplr rot90"),
        lambda a: (np.flip(a), np.flip(a, 1), np.flipud(a), np.fliplr(a), np.rot90(a), np.rot90(a, 2), np.rot90(a, -1)),
        floats(2, 3),
    ),
    Sample(
        np.lib.stride_tricks.sliding_window_view,
        lambda a: (
            np.lib.stride_tricks.sliding_window_view(a, 2, 1),
            np.lib.stride_tricks.sliding_window_view(a, (2, 3)),
        ),
        floats(3, 4),
    ),
    Sample(np.size, lambda a: (np.size(a), np.size(a, -1)), floats(2, 3), differentiable=False),
    fixed(named(".flags .strides .nbytes"), layout, floats(4, 3), differentiable=False),
    Sample(named(".view"), lambda a: a.view(), floats(2, 3)),
]
