"""Molecular dynamics: Lennard-Jones atoms in a periodic box, with a neighbour list and a thermostat."""

import itertools

import numpy as np


class System:
    def __init__(self, positions, velocities, box, cutoff=2.0):
        self.positions = positions.copy()
        self.velocities = velocities.copy()
        self.box, self.cutoff = box, cutoff
        self.pairs = None

    def separation(self, i, j):
        d = self.positions[i] - self.positions[j]
        return d - self.box * np.round(d / self.box)

    def update_neighbours(self, skin=0.3):
        candidates = itertools.combinations(range(len(self.positions)), 2)
        self.pairs = [(i, j) for i, j in candidates if np.linalg.norm(self.separation(i, j)) < self.cutoff + skin]

    def forces(self, epsilon, sigma):
        forces, energy = np.zeros_like(self.positions), 0.0
        for i, j in self.pairs:
            d = self.separation(i, j)
            r2 = d @ d
            if r2 > self.cutoff**2:
                continue
            s6 = (sigma**2 / r2) ** 3
            energy += 4 * epsilon * (s6**2 - s6)
            f = 24 * epsilon * (2 * s6**2 - s6) / r2 * d
            forces[i] += f
            forces[j] -= f
        return forces, energy

    @property
    def temperature(self):
        return np.mean(np.einsum("ij,ij->i", self.velocities, self.velocities)) / 3


def objective(params, positions, velocities, steps=20, dt=0.004):
    system = System(positions, velocities, box=3.6)
    system.update_neighbours()
    forces, _ = system.forces(*params)
    energies = []
    for step in range(1, steps + 1):
        system.velocities += 0.5 * dt * forces
        system.positions += dt * system.velocities
        system.positions %= system.box
        if step % 10 == 0:
            system.update_neighbours()
        forces, energy = system.forces(*params)
        system.velocities += 0.5 * dt * forces
        system.velocities *= np.sqrt(1 + 0.05 * (0.8 / system.temperature - 1))
        energies.append(energy / len(positions))
    return (np.mean(energies[steps // 2 :]) + 3.0) ** 2


def arguments():
    rng = np.random.default_rng(2)
    lattice = 1.2 * np.array(list(itertools.product(range(3), repeat=3))) + 0.6
    return np.array([1.0, 1.0]), lattice + 0.03 * rng.normal(size=(27, 3)), rng.normal(size=(27, 3))
