"""What the optimizers share: the rate, the count of steps, tied weights and the final move."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import numpy as np

import tangential as tg

T = TypeVar("T")


class Optimizer(ABC):
    """The base of the optimizers. A subclass keeps its state as tangents, and defines `displacement`."""

    def __init__(self, model: Any, learning_rate: float, decay: float) -> None:
        self.learning_rate = non_negative("learning_rate", learning_rate)
        self.decay = non_negative("decay", decay)
        self.step = 0
        ones = _ones(model)
        is_tied = tg.norm(np.subtract(tg.sum_tied(model, ones), ones)) > 0
        # Chosen once, since looking for ties costs more than a whole step of a small model.
        self._advance = _advance_tied if is_tied else _advance

    @abstractmethod
    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        """Take `gradient` into the state, and return the tangent to move along. `step` counts this step already."""

    def update(self, model: Any, along: Any) -> None:
        """Move `model` in place by one step against the gradient `along`."""
        if _is_immutable(model):
            raise TypeError("cannot update an immutable model in place: use `model = optimizer.updated(model, ...)`")
        tg.move(model, along=self._advance(self, model, along))

    def updated(self, model: T, along: Any) -> T:
        """A new model, one step against the gradient `along`. The optimizer's own state advances in place."""
        return tg.moved(model, along=self._advance(self, model, along))


def _advance(optimizer: Optimizer, model: Any, along: Any) -> Any:
    # This checks the gradient before any state changes, and gives it the model's dtypes.
    gradient = tg.moved(tg.zero_tangent_vector(model), along=along)
    rate, decay = non_negative("learning_rate", optimizer.learning_rate), non_negative("decay", optimizer.decay)
    optimizer.step += 1
    return optimizer.displacement(model, gradient, rate / (1.0 + decay * optimizer.step))


def _advance_tied(optimizer: Optimizer, model: Any, along: Any) -> Any:
    """Every path to a weight computes the same step, and `move` adds them up, so each takes its share."""
    return _advance(optimizer, model, tg.sum_tied(model, along)) / tg.sum_tied(model, _ones(model))


def _is_immutable(model: Any) -> bool:
    is_frozen = getattr(getattr(model, "__dataclass_params__", None), "frozen", False)
    return isinstance(model, float | complex | np.generic | tuple) or (is_frozen and not tg.manifold_paths(model))


def _ones(model: Any) -> Any:
    return np.add(tg.zero_tangent_vector(model), 1.0)


def real_zero(model: Any) -> Any:
    """The zero for a state that holds magnitudes, which are real even where the model is complex."""
    return abs(tg.zero_tangent_vector(model))


def squared(tangent: Any) -> Any:
    magnitude = abs(tangent)
    return magnitude * magnitude


def average(old: Any, new: Any, retention: float) -> Any:
    """One step of an exponential moving average."""
    return float(retention) * old + (1.0 - float(retention)) * new


def non_negative(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, but it is {value}")
    return float(value)


def fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be in [0, 1), but it is {value}")
    return float(value)
