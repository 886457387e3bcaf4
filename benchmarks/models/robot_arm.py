"""Robotics: a smooth joint trajectory for a six-axis arm that follows a line and avoids obstacles."""

from collections import namedtuple
from functools import reduce
from math import cos, pi, sin

import numpy as np

Link = namedtuple("Link", ["a", "alpha", "d"])
ARM = [Link(0, pi / 2, 0.15), Link(-0.43, 0, 0), Link(-0.39, 0, 0), Link(0, pi / 2, 0.11), Link(0, -pi / 2, 0.09)]
ARM.append(Link(0, 0, 0.08))
OBSTACLES = [{"centre": np.array([-0.4, -0.3, 0.3]), "radius": 0.35}, {"centre": [0.0, -0.5, 0.0], "radius": 0.3}]


def transform(link, angle):
    c, s, ca, sa = cos(angle), sin(angle), cos(link.alpha), sin(link.alpha)
    return np.array(
        [[c, -s * ca, s * sa, link.a * c], [s, c * ca, -c * sa, link.a * s], [0, sa, ca, link.d], [0, 0, 0, 1]]
    )


def frames(angles):
    pose = np.eye(4)
    for link, angle in zip(ARM, angles, strict=True):
        pose = pose @ transform(link, angle)
        yield pose


def manipulability(angles):
    poses = [np.eye(4), *frames(angles)]
    tip = poses[-1][:3, 3]
    columns = [np.append(np.cross(pose[:3, 2], tip - pose[:3, 3]), pose[:3, 2]) for pose in poses[:-1]]
    jacobian = np.array(columns).T
    return np.sqrt(np.linalg.det(jacobian @ jacobian.T))


def objective(path, start, goal):
    cost = 5 * np.sum(np.diff(path, n=2, axis=0) ** 2)
    for angles, target in zip(path, np.linspace(start, goal, len(path))):
        tool = reduce(np.matmul, map(transform, ARM, angles))
        cost += np.linalg.norm(tool[:3, -1] - target) ** 2
        cost += 0.1 * np.arccos(np.clip((np.trace(tool[:3, :3]) - 1) / 2, -1, 1))
        for pose in frames(angles):
            clearance = min(np.linalg.norm(pose[:3, 3] - each["centre"]) - each["radius"] for each in OBSTACLES)
            if clearance < 0:
                cost += 10 * clearance**2
    return cost - 0.01 * np.log(manipulability(path[-1]))


def arguments():
    path = np.cumsum(np.random.default_rng(6).normal(0.02, 0.05, (25, 6)), axis=0) + 0.4
    return path, (-0.6, -0.2, 0.1), (-0.2, -0.6, 0.4)
