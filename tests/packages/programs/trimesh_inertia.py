"""Geometry: area and inertia of a solid, by its vertices."""

import numpy as np
import trimesh


def objective(vertices, faces):
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    return mesh.area / mesh.volume + np.trace(mesh.moment_inertia)


def arguments():
    solid = trimesh.creation.icosahedron()
    return np.array(solid.vertices) * [1.0, 1.3, 0.8] + 0.1, np.array(solid.faces)
