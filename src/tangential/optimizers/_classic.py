"""Gradient descent with momentum, and the methods that scale it by past squared gradients."""

from typing import Any

import numpy as np

import tangential as tg

from ._base import Optimizer, average, fraction, non_negative, real_zero, scaled, squared


class SGD(Optimizer):
    """Gradient descent, with optional momentum. The state is `velocity`."""

    fused = True

    def __init__(
        self, model: Any, learning_rate: float = 0.01, momentum: float = 0.0, decay: float = 0.0, nesterov: bool = False
    ) -> None:
        super().__init__(model, learning_rate, decay)
        self.momentum = non_negative("momentum", momentum)
        self.nesterov = nesterov
        self.velocity = tg.zero_tangent_vector(model)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        momentum = float(self.momentum)
        self.velocity = momentum * self.velocity - rate * gradient
        return momentum * self.velocity - rate * gradient if self.nesterov else self.velocity


class RMSProp(Optimizer):
    """Divides by the root of a moving average of squared gradients, `second_moments`."""

    fused = True

    def __init__(
        self, model: Any, learning_rate: float = 1e-3, rho: float = 0.9, epsilon: float = 1e-8, decay: float = 0.0
    ) -> None:
        super().__init__(model, learning_rate, decay)
        self.rho = fraction("rho", rho)
        self.epsilon = non_negative("epsilon", epsilon)
        self.second_moments = real_zero(model)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self.second_moments = average(self.second_moments, squared(gradient), self.rho)
        return scaled(-rate * gradient, self.second_moments, self.epsilon)


class AdaGrad(Optimizer):
    """Divides by the root of the sum of all squared gradients, `accumulator`."""

    fused = True

    def __init__(
        self,
        model: Any,
        learning_rate: float = 1e-3,
        initial_accumulator: float = 0.1,
        epsilon: float = 1e-8,
        decay: float = 0.0,
    ) -> None:
        super().__init__(model, learning_rate, decay)
        self.initial_accumulator = non_negative("initial_accumulator", initial_accumulator)
        self.epsilon = non_negative("epsilon", epsilon)
        self.accumulator = real_zero(model) + self.initial_accumulator

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        self.accumulator = self.accumulator + squared(gradient)
        return scaled(-rate * gradient, self.accumulator, self.epsilon)


class AdaDelta(Optimizer):
    """Scales by the ratio of two moving averages, `squared_steps` and `second_moments`."""

    fused = True

    def __init__(
        self, model: Any, learning_rate: float = 1.0, rho: float = 0.95, epsilon: float = 1e-6, decay: float = 0.0
    ) -> None:
        super().__init__(model, learning_rate, decay)
        self.rho = fraction("rho", rho)
        self.epsilon = non_negative("epsilon", epsilon)
        self.second_moments = real_zero(model)
        self.squared_steps = real_zero(model)

    def displacement(self, model: Any, gradient: Any, rate: float) -> Any:
        epsilon = float(self.epsilon)
        self.second_moments = average(self.second_moments, squared(gradient), self.rho)
        step = np.multiply(gradient, np.sqrt(np.divide(self.squared_steps + epsilon, self.second_moments + epsilon)))
        self.squared_steps = average(self.squared_steps, squared(step), self.rho)
        return -rate * step
