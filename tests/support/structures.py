"""Models and random nested values for the tests of differentiable types."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tangential as tg


@dataclass
class Layer(tg.Differentiable):
    weight: np.ndarray
    bias: float
    activation: Callable = np.tanh


@dataclass
class Network(tg.Differentiable):
    layers: list[Layer]
    scale: float = 1.0
    name: str = "network"


@dataclass
class Pair(tg.Differentiable):
    first: Any
    second: Any


@dataclass(frozen=True)
class Frozen:
    first: Any
    second: Any


@dataclass(slots=True)
class Slotted(tg.Differentiable):
    first: Any
    second: Any


class Named(NamedTuple):
    first: Any
    second: Any


class Plain:
    def __init__(self, first, second):
        self.first = first
        self.second = second


HOLDERS = [
    Pair,
    Frozen,
    Slotted,
    Named,
    Plain,
    lambda first, second: SimpleNamespace(first=first, second=second),
    lambda first, second: [first, second],
    lambda first, second: (first, second),
    lambda first, second: {"first": first, 2: second},
]


def network():
    return Network([Layer(np.arange(6.0).reshape(2, 3), 0.5), Layer(np.array([1.0, -2.0], np.float32), -1.0)], 2.0)


def random_value(rng, depth=4):
    """A nest of every kind of holder, with at least one differentiable leaf in each."""
    if depth == 0:
        shape = tuple(rng.integers(1, 4, rng.integers(3)))
        return [rng.normal(), np.float64(rng.normal()), np.asarray(rng.normal(size=shape))][rng.integers(3)]
    constants = [None, 3, "text", np.arange(2), np.tanh]
    other = constants[rng.integers(5)] if rng.random() < 0.3 else random_value(rng, rng.integers(depth))
    parts = [random_value(rng, depth - 1), other]
    return HOLDERS[rng.integers(len(HOLDERS))](*parts[:: rng.choice([1, -1])])


def random_tangent(rng, value):
    vector, unflatten = tg.flatten(tg.zero_tangent_vector(value))
    return unflatten(rng.normal(size=vector.shape))


def flat(value):
    return tg.flatten(value)[0]


def names(value, **options):
    return [str(path) for path in tg.key_paths(value, **options)]
