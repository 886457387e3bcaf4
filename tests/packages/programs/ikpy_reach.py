"""Robotics: height of an arm's tip, by its joint angles."""

import numpy as np
from ikpy.chain import Chain
from ikpy.link import OriginLink, URDFLink


def objective(angles, chain):
    return np.sum(chain.forward_kinematics([0.0, *angles])[:3, 3] * [1.0, 2.0, 3.0])


def arguments():
    joints = [URDFLink(f"j{at}", [0.3, 0.0, 0.2], [0.0, 0.1, 0.0], axis) for at, axis in enumerate(np.eye(3))]
    return np.array([0.3, -0.5, 0.9]), Chain([OriginLink(), *joints], [False, True, True, True])
