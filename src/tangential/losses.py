"""Loss functions. Each takes the model's output and then the target, and returns the mean loss."""

from typing import Any

import numpy as np

__all__ = ["huber", "mean_absolute_error", "mean_squared_error", "sigmoid_cross_entropy", "softmax_cross_entropy"]


def mean_squared_error(predicted: np.ndarray, expected: np.ndarray) -> Any:
    """The mean of the squared differences."""
    _check_shapes(predicted, expected)
    error = predicted - expected
    return np.mean(error * error)


def mean_absolute_error(predicted: np.ndarray, expected: np.ndarray) -> Any:
    """The mean of the absolute differences."""
    _check_shapes(predicted, expected)
    return np.mean(np.abs(predicted - expected))


def huber(predicted: np.ndarray, expected: np.ndarray, delta: float = 1.0) -> Any:
    """Half the squared difference up to `delta`, and linear beyond it."""
    _check_shapes(predicted, expected)
    if not delta > 0:
        raise ValueError(f"delta must be positive, but it is {delta}")
    error = predicted - expected
    size = np.abs(error)
    return np.mean(np.where(size <= delta, 0.5 * error * error, delta * (size - 0.5 * delta)))


def softmax_cross_entropy(logits: np.ndarray, labels: np.ndarray) -> Any:
    """Classes lie along the last axis. `labels` holds class numbers, or probabilities in the shape of `logits`."""
    rows = logits.reshape(-1, logits.shape[-1])
    shifted = rows - np.max(rows, axis=1, keepdims=True)
    normalizers = np.log(np.sum(np.exp(shifted), axis=1))
    if np.ndim(labels) == logits.ndim:
        _check_shapes(logits, labels)
        weights = labels.reshape(rows.shape)
        # A class that is masked by a logit of -inf has weight 0, and must add 0.
        surprises = np.where(weights == 0, 0.0, normalizers[:, None] - shifted)
        return np.mean(np.sum(weights * surprises, axis=1))
    if np.shape(labels) != logits.shape[:-1]:
        raise ValueError(f"logits of shape {logits.shape} do not go with labels of shape {np.shape(labels)}")
    classes = np.ravel(labels)
    if np.any(classes < 0):
        raise IndexError("a class number is negative")
    return np.mean(normalizers - shifted[np.arange(len(rows)), classes])


def sigmoid_cross_entropy(logits: np.ndarray, labels: np.ndarray) -> Any:
    """`labels` holds the probability, often 0 or 1, that each element is true."""
    _check_shapes(logits, labels)
    return np.mean(np.logaddexp(0.0, logits) - logits * labels)


def _check_shapes(predicted: np.ndarray, expected: np.ndarray) -> None:
    # Broadcasting a column against a row would give a plausible and wrong loss.
    if np.ndim(expected) != 0 and np.shape(predicted) != np.shape(expected):
        raise ValueError(f"the output has shape {np.shape(predicted)}, but the target has shape {np.shape(expected)}")
