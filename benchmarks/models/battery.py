"""Energy storage: a pack of equivalent-circuit cells with ageing, driven through a protocol of modes."""

import enum
from dataclasses import dataclass, field, replace

import numpy as np

OPEN_CIRCUIT = np.poly1d([3.1, -7.4, 6.6, -2.3, 1.0, 3.2])


class Mode(enum.IntEnum):
    CHARGE = enum.auto()
    HOLD = enum.auto()
    DISCHARGE = enum.auto()


@dataclass
class Cell:
    capacity: float
    resistance: float
    branches: tuple[tuple[float, float], ...] = ((0.01, 30.0), (0.015, 400.0))
    charge: float = 0.2
    kelvin: float = 298.0
    lags: np.ndarray = field(init=False, repr=False)

    def __post_init__(self):
        self.lags = np.zeros(len(self.branches))

    @property
    def voltage(self):
        return OPEN_CIRCUIT(self.charge) + self.lags.sum()

    def step(self, current, dt):
        r, tau = np.transpose(self.branches)
        self.lags += (r * current - self.lags) * -np.expm1(-dt / tau)
        self.charge += current * dt / 3600 / self.capacity
        self.kelvin += dt / 60 * (current**2 * self.resistance - 0.1 * (self.kelvin - 298))
        self.capacity -= 2e-7 * abs(current) * dt * np.exp(4000 * (1 / 298 - 1 / self.kelvin))


def objective(cell, mismatch, steps=600, dt=20):
    cells = [replace(cell, resistance=cell.resistance * (1 + m)) for m in mismatch]
    mode, log = Mode.CHARGE, {key: [] for key in ("power", "hottest")}
    for _ in range(steps):
        conductance = np.array([1 / c.resistance for c in cells])
        inner = np.array([c.voltage for c in cells])
        match mode:
            case Mode.HOLD:
                terminal = 4.1
            case Mode.CHARGE | Mode.DISCHARGE:
                total = {Mode.CHARGE: 2.0, Mode.DISCHARGE: -3.0}[mode] * len(cells)
                terminal = (total + conductance @ inner) / conductance.sum()
        currents = conductance * (terminal - inner)
        for c, current in zip(cells, currents):
            c.step(current, dt)
        if mode == Mode.CHARGE and terminal >= 4.1:
            mode = Mode.HOLD
        elif mode is Mode.HOLD and currents.mean() < 0.3:
            mode = Mode.DISCHARGE
        elif mode is Mode.DISCHARGE and terminal < 3.3:
            mode = Mode.CHARGE
        log["power"] += [terminal * currents.sum()]
        log["hottest"].append(max(cells, key=lambda c: c.kelvin).kelvin)
    return np.mean(log["power"]) + max(log["hottest"]) - 298 - 10 * min(c.capacity for c in cells)


def arguments():
    return Cell(2.5, 0.03), np.linspace(-0.1, 0.1, 12)
