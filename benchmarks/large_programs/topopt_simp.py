"""SIMP compliance of an MBB beam, after the 88-line code: a sparse filter, COO assembly, free dofs and spsolve."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve
from scipy.spatial import cKDTree


def element(nu=0.3):
    k = np.array(
        [
            1 / 2 - nu / 6,
            1 / 8 + nu / 8,
            -1 / 4 - nu / 12,
            -1 / 8 + 3 * nu / 8,
            -1 / 4 + nu / 12,
            -1 / 8 - nu / 8,
            nu / 6,
            1 / 8 - 3 * nu / 8,
        ]
    )
    order = ["01234567", "10765432", "27056341", "36507214", "45670123", "54321076", "63412705", "72143650"]
    return k[[[int(c) for c in row] for row in order]] / (1 - nu**2)


KE = element()


def objective(params, edof, free, force, smooth):
    density = smooth @ params
    young = 1e-9 + density**3 * (1 - 1e-9)
    rows, columns = np.repeat(edof, 8, axis=1).ravel(), np.tile(edof, 8).ravel()
    values = (young[:, None] * KE.ravel()).ravel()
    K = sp.coo_matrix((values, (rows, columns)), shape=(len(force), len(force))).tocsc()
    u = np.zeros(len(force))
    u[free] = spsolve(K[free, :][:, free], force[free])
    return force @ u


def arguments(nx=60, ny=20):
    ex, ey = np.divmod(np.arange(nx * ny), ny)
    n1, n2 = (ny + 1) * ex + ey, (ny + 1) * (ex + 1) + ey
    edof = np.column_stack([2 * n1 + 2, 2 * n1 + 3, 2 * n2 + 2, 2 * n2 + 3, 2 * n2, 2 * n2 + 1, 2 * n1, 2 * n1 + 1])
    dofs = 2 * (nx + 1) * (ny + 1)
    free = np.setdiff1d(np.arange(dofs), np.r_[0 : 2 * (ny + 1) : 2, dofs - 1])
    force = np.zeros(dofs)
    force[1] = -1
    tree = cKDTree(np.column_stack([ex, ey]))
    near = tree.sparse_distance_matrix(tree, 2.4, output_type="ndarray")
    H = sp.csr_matrix((2.4 - near["v"], (near["i"], near["j"])))
    smooth = sp.diags(1 / np.asarray(H.sum(1)).ravel()) @ H
    return np.random.default_rng(6).uniform(0.4, 0.6, nx * ny), edof, free, force, smooth
