import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pytest

import tangential as tg
from tangential._declarations import counts_as_float, example_from_annotation, parameter_annotations

S = TypeVar("S")


@dataclass
class Layer(Generic[S]):
    weight: tg.Tensor[S]
    width: int
    activation: Callable = math.tanh


class Pair(NamedTuple):
    first: "float"
    second: tg.Matrix


def test_string_annotations_are_evaluated_as_far_as_they_can_be():
    def f(a: "float", b: "list[Missing]", c: "not Python!", d, e: list["Pair"]) -> int: ...  # noqa: F722, F821

    expected = {"a": float, "b": list[Any], "c": Any, "e": list[Pair]}
    assert parameter_annotations(f) == parameter_annotations(functools.cache(f)) == expected
    assert parameter_annotations(Pair) == {"first": float, "second": tg.Matrix}
    assert [parameter_annotations(each) for each in (None, np.sin, math.sin, float)] == [{}] * 4


def test_counts_as_float():
    assert all(map(counts_as_float, [float, np.float32, float | None, list[float]]))
    assert not any(map(counts_as_float, [int, Any, tg.Vector, tg.NoDerivative[float]]))


def test_examples_have_the_annotated_types():
    layers = example_from_annotation(list[Layer[np.float32]])
    assert (layers[0].weight.dtype, type(layers[0].width), layers[0].activation) == (np.float32, int, math.tanh)
    pair, vector = example_from_annotation(tuple[Pair, tg.Vector])
    assert (type(pair.first), pair.second.ndim, vector.ndim, vector.dtype) == (float, 2, 1, np.float64)


@pytest.mark.parametrize("hint", [Any, S, np.ndarray, list, Callable, dict[str, float]])
def test_some_annotations_do_not_decide(hint):
    with pytest.raises(LookupError):
        example_from_annotation(hint)
