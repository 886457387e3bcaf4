"""Calibrate a car's suspension from the motion of its body over a bump.

The simulator is nested dataclasses and a plain loop. The measurements are simulated too, with noise, so that the
fit can be compared with the truth.
"""

import math
from dataclasses import dataclass

import numpy as np

import tangential as tg

STEPS = 1500
DT = 1e-3


@dataclass
class Strut:
    stiffness: float  # kN/m
    compression_damping: float  # kN s/m
    rebound_damping: float

    def force(self, squeeze, speed):
        damping = self.compression_damping if speed > 0 else self.rebound_damping
        return self.stiffness * squeeze + damping * speed


@dataclass
class Wheel:
    mass: tg.NoDerivative[float]  # tonnes, weighed
    tyre_stiffness: float


@dataclass
class Car:
    body_mass: tg.NoDerivative[float]
    strut: Strut
    wheel: Wheel


def road(time):
    return 0.05 * math.sin(math.pi * time / 0.1) if time < 0.1 else 0.0


def simulate(car):
    """The body's acceleration at every step."""
    accelerations = np.zeros(STEPS)
    body = wheel = body_speed = wheel_speed = 0.0
    for step in range(STEPS):
        strut_force = car.strut.force(wheel - body, wheel_speed - body_speed)
        tyre_force = car.wheel.tyre_stiffness * (road(step * DT) - wheel)
        accelerations[step] = strut_force / car.body_mass
        body_speed += DT * accelerations[step]
        wheel_speed += DT * (tyre_force - strut_force) / car.wheel.mass
        body += DT * body_speed
        wheel += DT * wheel_speed
    return accelerations


def misfit(car, measured):
    return np.sum((simulate(car) - measured) ** 2)


def main():
    truth = Car(0.3, Strut(22.0, 1.1, 2.4), Wheel(0.04, 190.0))
    measured = simulate(truth) + np.random.default_rng(0).normal(0.0, 0.05, STEPS)

    guess = Car(0.3, Strut(10.0, 0.5, 0.5), Wheel(0.04, 120.0))
    fit = tg.minimize(misfit, guess, args=(measured,), bounds={"strut": (0.1, 50), "wheel.tyre_stiffness": (50, 500)})
    if not fit.success:
        raise SystemExit(f"The fit did not converge: {fit.message}")

    print(f"Converged after {fit.nfev} gradients.\n{'':28}{'guess':>8}{'fit':>8}{'truth':>8}")
    for path in tg.key_paths(guess):
        print(f"{path!s:28}" + "".join(f"{path.get(car):8.2f}" for car in (guess, fit.x, truth)))


if __name__ == "__main__":
    main()
