"""Control: tune the cascaded PID loops of a quadrotor that flies through waypoints in gusts."""

import numpy as np
from numpy import array, cross
from numpy.linalg import norm

MASS, INERTIA, UP = 1.2, np.diag([0.02, 0.02, 0.04]), array([0.0, 0.0, 1.0])


class PID:
    def __init__(self, kp, ki, kd, limit=None):
        self.gains, self.limit = (kp, ki, kd), limit
        self.integral, self._last = 0, None

    def __call__(self, error, dt):
        self.integral += error * dt
        slope = 0 if self._last is None else (error - self._last) / dt
        self._last = error
        output = sum(gain * term for gain, term in zip(self.gains, (error, self.integral, slope)))
        return output if self.limit is None else self.limit * np.tanh(output / self.limit)


def multiply(p, q):
    return np.concatenate(([p[0] * q[0] - p[1:] @ q[1:]], p[0] * q[1:] + q[0] * p[1:] + cross(p[1:], q[1:])))


def rotate(q, v):
    return v + 2 * cross(q[1:], cross(q[1:], v) + q[0] * v)


def dynamics(state, thrust, torque, wind):
    velocity, q, omega = state[3:6], state[6:10], state[10:]
    air = velocity - wind
    acceleration = (rotate(q, thrust * UP) - 0.1 * norm(air) * air) / MASS - 9.81 * UP
    spin = np.linalg.inv(INERTIA) @ (torque - cross(omega, INERTIA @ omega))
    return np.hstack([velocity, acceleration, 0.5 * multiply(q, np.r_[0, omega]), spin])


def objective(gains, waypoints, gusts, dt=0.01):
    outer, inner = PID(*gains["position"], limit=6.0), PID(*gains["attitude"])
    state, route, cost = np.eye(13)[6], iter(waypoints), 0.0
    target = next(route)
    for wind in gusts:
        if norm(target - state[:3]) < 0.5:
            target = next(route, target)
        wanted = MASS * (outer(target - state[:3], dt) + 9.81 * UP)
        q = state[6:10]
        torque = inner(rotate(q * [1, -1, -1, -1], cross(rotate(q, UP), wanted / norm(wanted))), dt)
        inputs = wanted @ rotate(q, UP), torque, wind
        state = state + dt * dynamics(state + dt / 2 * dynamics(state, *inputs), *inputs)
        state[6:10] /= norm(state[6:10])
        cost += dt * (np.sum((target - state[:3]) ** 2) + 0.1 * torque @ torque)
    return cost


def arguments():
    gusts = np.random.default_rng(17).normal(0.5, 1, (400, 3))
    gains = {"position": [4.0, 0.5, 3.0], "attitude": [2.0, 0.1, 0.3]}
    return gains, [array([0, 0, 1.0]), array([1.0, 0, 1.5]), array([1.0, 1, 1])], gusts
