"""Imaging: a tomographic reconstruction by conjugate gradients on a sparse projector, by its regularization."""

import numpy as np
import scipy.sparse as sp
from scipy import signal


def conjugate_gradient(apply, b, iterations=8, callback=None):
    x, r = np.zeros_like(b), b.copy()
    p, size = r.copy(), r.dot(r)
    for _ in range(iterations):
        q = apply(p)
        alpha = size / p.dot(q)
        x += alpha * p
        r -= alpha * q
        size, previous = r.dot(r), size
        p *= size / previous
        p += r
        if callback is not None:
            callback(np.sqrt(size))
    return x


def objective(settings, projector, sinogram, truth):
    strength, edge = 10**settings
    stencil = np.array([[edge, 1, edge], [1, 0, 1], [edge, 1, edge]])
    stencil[1, 1] = -stencil.sum()

    def normal_operator(v):
        rough = signal.convolve2d(v.reshape(truth.shape), stencil, mode="same")
        return projector.T @ (projector @ v) - strength * rough.flatten()

    residuals = []
    image = conjugate_gradient(normal_operator, projector.T.dot(sinogram), callback=residuals.append)
    image = image.reshape(truth.shape).clip(min=0)
    rows, columns = np.ogrid[: truth.shape[0], : truth.shape[1]]
    inside = np.hypot(rows - 7.5, columns - 7.5) < 7
    return 10 * np.log10(np.mean((image - truth)[inside] ** 2)) + 1e-3 * np.log(residuals[-1])


def arguments():
    rng, truth = np.random.default_rng(15), np.zeros((16, 16))
    truth[4:12, 5:11] = 1
    projector = sp.csr_matrix(rng.random((200, 256)) * (rng.random((200, 256)) < 0.06))
    return np.array([-0.5, -0.7]), projector, projector @ truth.ravel() + rng.normal(0, 0.1, 200), truth
