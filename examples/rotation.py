"""Recover a rotation from noisy pairs of points, by gradient steps that never leave the rotations."""

import numpy as np
import scipy.spatial.transform

import tangential as tg
from tangential.manifolds import Rotation


def misfit(rotation, before, after):
    return np.sum((rotation(before) - after) ** 2) / len(before)


def recover(before, after):
    rotation = Rotation()
    for _ in range(200):
        rotation.move(along=-0.2 * tg.gradient(misfit)(rotation, before, after))
    return rotation


def main():
    rng = np.random.default_rng(0)
    truth = scipy.spatial.transform.Rotation.from_rotvec([1.2, -0.8, 1.5])
    before = rng.normal(size=(100, 3))
    after = truth.apply(before) + 0.05 * rng.normal(size=before.shape)

    matrix = recover(before, after).matrix
    by_scipy = scipy.spatial.transform.Rotation.align_vectors(after, before)[0]
    print(np.round(matrix, 4))
    print(f"Largest difference from the truth: {np.abs(matrix - truth.as_matrix()).max():.1e}")
    print(f"Largest difference from SciPy's align_vectors: {np.abs(matrix - by_scipy.as_matrix()).max():.1e}")
    print(f"Largest departure from orthogonality: {np.abs(matrix @ matrix.T - np.eye(3)).max():.1e}")


if __name__ == "__main__":
    main()
