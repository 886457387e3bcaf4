"""A simulator with a loop and mutation, and its closed form in any framework, for the tests of interop."""

import numpy as np


def decay(state, rate, steps):
    for _ in range(steps):
        for index in range(len(state)):
            state[index] -= 0.1 * rate * state[index]
    return state


def closed_form(state, rate, steps):
    return state * (1 - 0.1 * rate) ** steps


def summaries(parts, picks):
    """Nested arguments and results, with integers among both."""
    return {"total": np.sum(parts["x"][picks] * parts["scales"][0]), "rest": (2.0 * parts["x"], picks + 1)}
