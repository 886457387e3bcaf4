"""Robotics: distance of a tool from its target, by two joint angles and a length."""

import numpy as np
from spatialmath import SE3


def objective(q):
    pose = SE3.Rz(q[0]) * SE3.Tx(q[2]) * SE3.Ry(q[1]) * SE3.Tx(0.5)
    return np.sum((pose.t - [1.0, 0.5, 0.2]) ** 2) + np.sum(pose.rpy() ** 2)


def arguments():
    return (np.array([0.3, -0.4, 0.8]),)
