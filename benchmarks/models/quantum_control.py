"""Quantum physics: the infidelity of a pulse sequence on two coupled spins, and the entanglement that it makes."""

from functools import lru_cache, reduce

import numpy as np

PAULI = {"I": np.eye(2), "X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}


@lru_cache(maxsize=32)
def operator(word):
    return reduce(np.kron, [PAULI[letter] for letter in word]).astype(np.complex128)


def propagator(hamiltonian, dt):
    energies, states = np.linalg.eigh(hamiltonian)
    return (states * np.exp(-1j * energies * dt)) @ states.conj().T


def objective(pulses, duration=3.0):
    drift = 0.5 * operator("ZZ") + 0.31 * operator("ZI") + 0.13 * operator("IZ")
    controls = [operator(axis + "I") for axis in "XY"] + [operator(f"I{axis}") for axis in "XY"]
    unitary = np.eye(4, dtype=complex)
    for amplitudes in pulses.T:
        hamiltonian = drift + sum(a * control for a, control in zip(amplitudes, controls))
        unitary = propagator(hamiltonian, duration / pulses.shape[1]) @ unitary
    target = np.eye(4)[[0, 1, 3, 2]]
    fidelity = np.abs(np.vdot(target, unitary)) ** 2 / 16
    state = unitary[:, 0].reshape(2, 2)
    reduced = np.einsum("ab,cb->ac", state, state.conjugate())
    return 1 - fidelity + 0.1 * np.real(np.trace(np.linalg.matrix_power(reduced, 2))) + 1e-3 * (pulses**2).mean()


def arguments():
    return (np.random.default_rng(11).normal(0, 0.6, (4, 30)),)
