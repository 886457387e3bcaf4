"""Neuroscience: a Hodgkin-Huxley cell built from channel objects, fitted to a voltage trace."""

import copy
import math
from collections import deque

import numpy as np


def linoid(x, y):
    return y * (1 - x / y / 2) if abs(x / y) < 1e-6 else x / math.expm1(x / y)


RATES = {
    "m": (lambda v: 0.1 * linoid(-(v + 40), 10), lambda v: 4 * math.exp(-(v + 65) / 18)),
    "h": (lambda v: 0.07 * math.exp(-(v + 65) / 20), lambda v: 1 / (1 + math.exp(-(v + 35) / 10))),
    "n": (lambda v: 0.01 * linoid(-(v + 55), 10), lambda v: 0.125 * math.exp(-(v + 65) / 80)),
}


class Channel:
    def __init__(self, conductance, reversal, **powers):
        self.conductance, self.reversal, self.powers = conductance, reversal, powers

    def reset(self, v):
        self.gates = {}
        for name in self.powers:
            alpha, beta = (rate(v) for rate in RATES[name])
            self.gates[name] = alpha / (alpha + beta)

    def step(self, v, dt):
        open_fraction = 1
        for name, power in self.powers.items():
            alpha, beta = (rate(v) for rate in RATES[name])
            steady = alpha / (alpha + beta)
            self.gates[name] = steady + (self.gates[name] - steady) * math.exp(-dt * (alpha + beta))
            open_fraction *= self.gates[name] ** power
        return self.conductance * open_fraction * (v - self.reversal)


def objective(channels, stimulus, recording, dt=0.025):
    channels, v = copy.deepcopy(channels), -65
    for channel in channels:
        channel.reset(v)
    window, smoothed, spikes = deque(maxlen=5), [], []
    for step, current in enumerate(stimulus):
        before = v
        v += dt * (current - sum(channel.step(v, dt) for channel in channels))
        if before < 0 <= v:
            spikes.append(dt * (step - before / (v - before)))
        window.append(v)
        smoothed.append(sum(window) / len(window))
    latency = spikes[0] if spikes else len(stimulus) * dt
    return np.mean((np.asarray(smoothed) - recording) ** 2) / 100 + (latency - 7) ** 2


def arguments():
    channels = [Channel(120.0, 50.0, m=3, h=1), Channel(36.0, -77.0, n=4), Channel(0.3, -54.4)]
    return channels, 10.0 * (np.arange(1000) > 200), np.full(1000, -60.0)
