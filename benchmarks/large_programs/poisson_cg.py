"""Recover an absorption field in -laplace(u) + c u = f, solved by preconditioned conjugate gradients."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg


def solve(log_c, laplacian, f):
    A = laplacian + sp.diags(np.exp(log_c))
    u, info = cg(A, f, rtol=1e-12, M=sp.diags(1 / A.diagonal()))
    assert info == 0
    return u


def objective(params, laplacian, f, observed):
    return np.sum((solve(params, laplacian, f) - observed) ** 2)


def arguments(n=50):
    d = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n)) * (n + 1) ** 2
    laplacian, f = sp.kronsum(d, d).tocsr(), np.full(n * n, 100.0)
    return np.full(n * n, 2.0), laplacian, f, solve(3 + np.sin(np.arange(n * n) / 300), laplacian, f)
