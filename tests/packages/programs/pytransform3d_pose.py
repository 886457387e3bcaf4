"""Robotics: error of a tool's pose, by a joint's screw motion."""

import numpy as np
from pytransform3d import rotations, transformations


def objective(screw, target):
    base = transformations.transform_from(rotations.matrix_from_axis_angle([0.0, 0.0, 1.0, 0.4]), [0.1, 0.2, 0.3])
    pose = transformations.concat(transformations.transform_from_exponential_coordinates(screw), base)
    return np.sum((transformations.pq_from_transform(pose) - target) ** 2)


def arguments():
    return np.array([0.3, -0.2, 0.5, 1.0, 0.4, -0.6]), np.array([1.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0])
