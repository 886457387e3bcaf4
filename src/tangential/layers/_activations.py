"""Activation functions."""

from collections.abc import Callable

import numpy as np

Activation = Callable[[np.ndarray], np.ndarray]


def identity(x: np.ndarray) -> np.ndarray:
    return x


def relu(x: np.ndarray) -> np.ndarray:
    """`x` where it is positive, else 0. The derivative at 0 is 0."""
    return np.where(x <= 0.0, 0.0, x)


def sigmoid(x: np.ndarray) -> np.ndarray:
    """The logistic function, without overflow."""
    small = np.exp(np.where(x < 0.0, x, -x))
    return np.where(x < 0.0, small, 1.0) / (1.0 + small)


def softmax(x: np.ndarray) -> np.ndarray:
    """Probabilities from logits, along the last axis."""
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)
