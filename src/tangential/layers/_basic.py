"""Layers that act on the last axis or on each element, and their composition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import tangential as tg

from ._activations import Activation, identity
from ._weights import Seed, check_sizes, floating, glorot_uniform


@dataclass(init=False)
class Dense(tg.Differentiable):
    """`activation(x @ weight + bias)`."""

    weight: np.ndarray
    bias: np.ndarray
    activation: Activation

    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: Activation = identity,
        *,
        rng: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        check_sizes(inputs=inputs, outputs=outputs)
        self.weight = glorot_uniform((inputs, outputs), rng, dtype)
        self.bias = np.zeros(outputs, dtype)
        self.activation = activation

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.activation(x @ self.weight + self.bias)


@dataclass(init=False)
class Embedding(tg.Differentiable):
    """A table of `count` vectors, looked up by an integer or an array of them."""

    weight: np.ndarray

    def __init__(self, count: int, size: int, *, rng: Seed = None, dtype: DTypeLike = float) -> None:
        check_sizes(count=count, size=size)
        self.weight = np.random.default_rng(rng).normal(0.0, size**-0.5, (count, size)).astype(floating(dtype))

    def __call__(self, indices: np.ndarray | int) -> np.ndarray:
        return self.weight[indices]


@dataclass(init=False)
class LayerNorm(tg.Differentiable):
    """Gives the last axis mean 0 and variance 1, then applies `scale` and `offset`."""

    scale: np.ndarray
    offset: np.ndarray
    epsilon: tg.NoDerivative[float]

    def __init__(self, size: int, epsilon: float = 1e-5, *, dtype: DTypeLike = float) -> None:
        check_sizes(size=size)
        self.scale = np.ones(size, floating(dtype))
        self.offset = np.zeros(size, dtype)
        self.epsilon = float(epsilon)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        centred = x - np.mean(x, axis=-1, keepdims=True)
        variance = np.mean(centred * centred, axis=-1, keepdims=True)
        return centred / np.sqrt(variance + self.epsilon) * self.scale + self.offset


@dataclass(init=False)
class Dropout(tg.Differentiable):
    """While `training`, zeroes each element with probability `rate` and scales up the rest."""

    rate: tg.NoDerivative[float]
    rng: np.random.Generator
    training: bool

    def __init__(self, rate: float, *, rng: Seed = None) -> None:
        if not 0 <= rate < 1:
            raise ValueError(f"rate must be in [0, 1), but it is {rate}")
        self.rate = float(rate)
        self.rng = np.random.default_rng(rng)
        self.training = True

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if not self.training:
            return x
        return np.where(self.rng.random(x.shape) < self.rate, 0.0, x / (1.0 - self.rate))


@dataclass
class Flatten(tg.Differentiable):
    """Makes one row of each item in a batch."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        width = 1
        for extent in x.shape[1:]:
            width *= extent
        return x.reshape(len(x), width)


@dataclass(init=False)
class Sequential(tg.Differentiable):
    """Applies layers, or any other callables, in turn. Give them one by one, or as one list."""

    layers: tuple[Any, ...]

    def __init__(self, *layers: Callable[[Any], Any] | Sequence[Callable[[Any], Any]]) -> None:
        self.layers = tuple(layers[0]) if len(layers) == 1 and isinstance(layers[0], list | tuple) else layers
        for index, layer in enumerate(self.layers):
            if not callable(layer):
                raise TypeError(f"layer {index}, of type {type(layer).__name__}, cannot be called")

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x
