"""Adam and its relatives."""

import math
from typing import Any

import numpy as np

import tangential as tg

from ._base import Optimizer, average, fraction, non_negative, real_zero, scaled, squared


class Adam(Optimizer):
    """Kingma and Ba's Adam, with `epsilon` added before the bias correction.

    The state is `first_moments` and `second_moments`.
    """

    fused = True

    def __init__(
        self,
        model: Any,
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        decay: float = 0.0,
    ) -> None:
        super().__init__(model, learning_rate, decay)
        self.beta1 = fraction("beta1", beta1)
        self.beta2 = fraction("beta2", beta2)
        self.epsilon = non_negative("epsilon", epsilon)
        self.first_moments = tg.zero_tangent_vector(model)
        self.second_moments = real_zero(model)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self._update_moments(gradient)
        return self._scaled_mean(rate, self.second_moments)

    def _update_moments(self, gradient: Any) -> None:
        self.first_moments = average(self.first_moments, gradient, self.beta1)
        self.second_moments = average(self.second_moments, squared(gradient), self.beta2)

    def _scaled_mean(self, rate: float, squares: Any) -> Any:
        scale = rate * math.sqrt(_weight(self.beta2, self.step)) / _weight(self.beta1, self.step)
        return scaled(-scale * self.first_moments, squares, self.epsilon)


class AdamW(Adam):
    """Adam, with the parameters shrunk towards zero by `weight_decay` times the rate."""

    fused = True

    def __init__(
        self,
        model: Any,
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        decay: float = 0.0,
        weight_decay: float = 0.01,
    ) -> None:
        for path in tg.manifold_paths(model):
            place = f"`{path}`" if str(path) else "the model"
            raise TypeError(f"AdamW cannot decay {place}, a manifold, which has no zero to shrink towards: use Adam")
        super().__init__(model, learning_rate, beta1, beta2, epsilon, decay)
        self.weight_decay = non_negative("weight_decay", weight_decay)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self._update_moments(gradient)
        return self._scaled_mean(rate, self.second_moments) - rate * float(self.weight_decay) * _parameters(model)


def _parameters(model: Any) -> Any:
    tangent = [tg.zero_tangent_vector(model)]
    for path in tg.key_paths([model]):
        path.set(tangent, path.get([model]))
    return tangent[0]


class AMSGrad(Adam):
    """Adam, with the running maximum of the second moments, `largest_second_moments`, under the root."""

    fused = True

    def __init__(
        self,
        model: Any,
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        decay: float = 0.0,
    ) -> None:
        super().__init__(model, learning_rate, beta1, beta2, epsilon, decay)
        self.largest_second_moments = real_zero(model)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self._update_moments(gradient)
        self.largest_second_moments = np.maximum(self.largest_second_moments, self.second_moments)
        return self._scaled_mean(rate, self.largest_second_moments)


class RAdam(Adam):
    """Liu et al.'s rectified Adam: plain momentum until the second moments rest on more than five samples."""

    fused = True

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self._update_moments(gradient)
        limit = 2.0 / (1.0 - self.beta2) - 1.0
        samples = limit - 2.0 * self.step * self.beta2**self.step / _weight(self.beta2, self.step)
        if samples <= 5.0:
            return -rate / _weight(self.beta1, self.step) * self.first_moments
        rectifier = math.sqrt((samples - 4.0) * (samples - 2.0) * limit / ((limit - 4.0) * (limit - 2.0) * samples))
        return self._scaled_mean(rate * rectifier, self.second_moments)


class AdaMax(Optimizer):
    """Adam in the maximum norm. The state is `first_moments` and `infinity_norm`."""

    fused = True

    def __init__(
        self,
        model: Any,
        learning_rate: float = 2e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        decay: float = 0.0,
    ) -> None:
        super().__init__(model, learning_rate, decay)
        self.beta1 = fraction("beta1", beta1)
        self.beta2 = fraction("beta2", beta2)
        self.epsilon = non_negative("epsilon", epsilon)
        self.first_moments = tg.zero_tangent_vector(model)
        self.infinity_norm = real_zero(model)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self.first_moments = average(self.first_moments, gradient, self.beta1)
        self.infinity_norm = np.maximum(float(self.beta2) * self.infinity_norm, abs(gradient))
        scale = rate / _weight(self.beta1, self.step)
        return np.divide(-scale * self.first_moments, self.infinity_norm + float(self.epsilon))


def _weight(retention: float, step: int) -> float:
    """The total weight that a moving average which began at zero has given to its samples."""
    return 1.0 - float(retention) ** float(step)
