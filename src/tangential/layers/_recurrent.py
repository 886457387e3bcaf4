"""Recurrent cells. The loop over time is the user's own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

import tangential as tg

from ._activations import sigmoid
from ._weights import Seed, check_sizes, glorot_uniform


@dataclass(init=False)
class LSTMCell(tg.Differentiable):
    """One step of a long short-term memory. The gates lie side by side: input, forget, candidate, output."""

    input_weight: np.ndarray
    hidden_weight: np.ndarray
    bias: np.ndarray

    def __init__(self, inputs: int, size: int, *, rng: Seed = None, dtype: DTypeLike = float) -> None:
        check_sizes(inputs=inputs, size=size)
        generator = np.random.default_rng(rng)
        self.input_weight = glorot_uniform((inputs, 4 * size), generator, dtype)
        self.hidden_weight = glorot_uniform((size, 4 * size), generator, dtype)
        self.bias = np.zeros(4 * size, dtype)
        self.bias[size : 2 * size] = 1.0  # start by remembering

    def initial_state(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """Zeros for `(hidden, cell)`."""
        shape = (batch, len(self.hidden_weight))
        return np.zeros(shape, self.bias.dtype), np.zeros(shape, self.bias.dtype)

    def __call__(self, x: np.ndarray, state: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The next `(hidden, cell)`."""
        hidden, cell = state
        size = len(self.hidden_weight)
        gates = x @ self.input_weight + hidden @ self.hidden_weight + self.bias
        admitted = sigmoid(gates[..., :size]) * np.tanh(gates[..., 2 * size : 3 * size])
        cell = sigmoid(gates[..., size : 2 * size]) * cell + admitted
        return sigmoid(gates[..., 3 * size :]) * np.tanh(cell), cell
