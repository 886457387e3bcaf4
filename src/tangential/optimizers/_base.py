"""What the optimizers share: the rate, the count of steps, tied weights and the final move."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeVar

import numpy as np

import tangential as tg

T = TypeVar("T")

# Compiling takes time for each leaf, and saves the same small part of a step for each.
_MOST_FUSED_LEAVES = 128
_FUSED_TYPES = (float, complex, int, np.ndarray, np.float32, np.float64, np.complex64, np.complex128)


class Optimizer(ABC):
    """The base of the optimizers. A subclass keeps its state as tangents, and defines `displacement`.

    If it sets `fused`, the whole step is compiled, for any model of up to 128 leaves in single or double precision.
    """

    fused: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # Not every formula compiles, so a new one has to ask again.
        if "displacement" in vars(cls) and "fused" not in vars(cls):
            cls.fused = False

    def __init__(self, model: Any, learning_rate: float, decay: float) -> None:
        self.learning_rate = non_negative("learning_rate", learning_rate)
        self.decay = non_negative("decay", decay)
        self.step = 0
        ones = _ones(model)
        is_tied = tg.norm(np.subtract(tg.sum_tied(model, ones), ones)) > 0
        # Chosen once, since looking for ties costs more than a whole step of a small model.
        self._advance = _advance_tied if is_tied else _advance
        self._run = _fused_step if self.fused and _can_fuse(model) else _step

    @abstractmethod
    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        """Take `gradient` into the state, and return the tangent to move along. `step` counts this step already."""

    def update(self, model: Any, along: Any) -> None:
        """Move `model` in place by one step against the gradient `along`."""
        self._run(self, model, along, None)

    def updated(self, model: T, along: Any) -> T:
        """A new model, one step against the gradient `along`. The optimizer's own state advances in place."""
        result: T = self._run(self, model, along, tg.moved)
        return result


def _step(optimizer: Optimizer, model: Any, along: Any, moved: Any) -> Any:
    if moved is not None:
        return moved(model, along=optimizer._advance(optimizer, model, along))
    is_frozen = getattr(getattr(model, "__dataclass_params__", None), "frozen", False)
    if isinstance(model, (float, complex, np.generic, tuple)) or (is_frozen and not tg.manifold_paths(model)):
        raise TypeError("cannot update an immutable model in place: use `model = optimizer.updated(model, ...)`")
    return tg.move(model, along=optimizer._advance(optimizer, model, along))


_compiled_step = tg.compiled(_step)


# A function, so that an optimizer pickles and copies as plain data.
def _fused_step(optimizer: Optimizer, model: Any, along: Any, moved: Any) -> Any:
    return _compiled_step(optimizer, model, along, moved)


def _can_fuse(model: Any) -> bool:
    leaves = [path.get(model) for path in tg.key_paths(model)]
    is_plain = all(type(leaf) in _FUSED_TYPES and np.asarray(leaf).dtype.char in "fdFDl" for leaf in leaves)
    return is_plain and len(leaves) <= _MOST_FUSED_LEAVES


def _advance(optimizer: Optimizer, model: Any, along: Any) -> Any:
    # This checks the gradient before any state changes, and gives it the model's dtypes.
    gradient = tg.moved(tg.zero_tangent_vector(model), along=along)
    rate, decay = float(optimizer.learning_rate), float(optimizer.decay)
    if not rate >= 0:
        raise ValueError("learning_rate must be 0 or more")
    if not decay >= 0:
        raise ValueError("decay must be 0 or more")
    optimizer.step += 1
    return optimizer.displacement(model, gradient, rate / (1.0 + decay * float(optimizer.step)))


def _advance_tied(optimizer: Optimizer, model: Any, along: Any) -> Any:
    """Every path to a weight computes the same step, and `move` adds them up, so each takes its share."""
    return np.divide(_advance(optimizer, model, tg.sum_tied(model, along)), tg.sum_tied(model, _ones(model)))


def _ones(model: Any) -> Any:
    return np.add(tg.zero_tangent_vector(model), 1.0)


def real_zero(model: Any) -> Any:
    """The zero for a state that holds magnitudes, which are real even where the model is complex."""
    return abs(tg.zero_tangent_vector(model))


def squared(tangent: Any) -> Any:
    return np.square(abs(tangent))


def scaled(tangent: Any, squares: Any, epsilon: float) -> Any:
    """`tangent / (sqrt(squares) + epsilon)`. Ufuncs ask no more of a manifold's own tangent than `VectorProtocol`."""
    return np.divide(tangent, np.sqrt(squares) + float(epsilon))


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
