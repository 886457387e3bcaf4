import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicg, bicgstab, cg, cgs, gmres, spsolve

from support.samples import Excuse, Sample, floats

DENSE = floats(5, 4) * (floats(5, 4, seed=1) > 0)
ROWS, COLUMNS, TRIPLES = sparse.csr_array(DENSE), sparse.csc_matrix(DENSE), sparse.coo_matrix(DENSE)
BANDS = sparse.diags([1.0, -3.0, 0.5], [-1, 0, 1], shape=(4, 4))
SQUARE, ONE_ROW = BANDS.tocsr(), sparse.coo_array(floats(1, 4))
PRODUCTS = [(base, name) for base in (sparse.spmatrix, sparse.sparray) for name in ("__matmul__", "dot", "__rmatmul__")]


def products(x, a):
    return ROWS @ x, ROWS.dot(a), COLUMNS @ a, COLUMNS.dot(x), a.T @ SQUARE, (ROWS @ x) @ ROWS, COLUMNS * x


def iterated(solver):
    matrix = -(SQUARE + SQUARE.T) if solver is cg else SQUARE
    return lambda x: solver(matrix, x, rtol=1e-13)


SAMPLES = [
    Sample([*PRODUCTS, (sparse.spmatrix, "__mul__")], products, floats(4), floats(4, 2), variants=False),
    Sample(
        (sparse.spmatrix, "__matmul__"),
        lambda x: (BANDS @ x, TRIPLES @ x, x @ BANDS, ROWS.T @ (ROWS @ x)),
        floats(4),
        variants=False,
    ),
    Sample((sparse.spmatrix, "__matmul__"), lambda x: (2.0 * sparse.eye(4) - BANDS) @ x, floats(4), variants=False),
    Sample((sparse.sparray, "__matmul__"), lambda x: np.sum(ONE_ROW @ x), floats(4), variants=False),
    Sample(PRODUCTS, lambda x: ROWS @ x, floats(5), raises=ValueError),
    Sample(spsolve, lambda x: (spsolve(SQUARE, x), spsolve(SQUARE.T + SQUARE, x)), floats(4), variants=False),
    *(Sample(solver, iterated(solver), floats(4), variants=False) for solver in (bicg, bicgstab, cg, cgs, gmres)),
]
EXCUSES = [Excuse([bicg, bicgstab, cg, cgs, gmres], "all zeros, tiny", "SciPy returns a right side of zeros itself")]
