"""Structural mechanics: the compliance of a cantilever of linear triangles, by the density of each."""

import numpy as np


def elasticity(young, poisson=0.3):
    return young / (1 - poisson**2) * np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]])


def element_stiffness(corners, young):
    jacobian = np.c_[np.ones(3), corners]
    area = abs(np.linalg.det(jacobian)) / 2
    gradients = np.linalg.inv(jacobian)[1:]
    b = np.zeros((3, 6))
    b[0, ::2] = b[2, 1::2] = gradients[0]
    b[1, 1::2] = b[2, ::2] = gradients[1]
    return area * b.T @ elasticity(young) @ b


def objective(density, nodes, triangles):
    size = 2 * nodes.shape[0]
    stiffness = np.zeros((size, size))
    for rho, triangle in zip(density, triangles):
        dofs = np.ravel([[2 * node, 2 * node + 1] for node in triangle])
        stiffness[np.ix_(dofs, dofs)] += element_stiffness(nodes[triangle], 1e-3 + rho**3)
    load = np.zeros(size)
    load[-1] = -1
    clamped = np.flatnonzero(np.isclose(nodes[:, 0], 0))
    free = np.setdiff1d(np.arange(size), np.hstack([2 * clamped, 2 * clamped + 1]))
    displacement = np.zeros(size)
    displacement[free] = np.linalg.solve(stiffness[free][:, free], load[free])
    return load @ displacement + 10 * max(0, density.mean() - 0.5) ** 2


def arguments(columns=9, rows=4):
    nodes = np.array([(i / 3, j / 3) for i in range(columns) for j in range(rows)])
    cells = [i * rows + j for i in range(columns - 1) for j in range(rows - 1)]
    triangles = np.array([t for c in cells for t in ((c, c + rows, c + rows + 1), (c, c + rows + 1, c + 1))])
    return np.random.default_rng(3).uniform(0.4, 0.9, len(triangles)), nodes, triangles
