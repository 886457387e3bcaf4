"""Classes that take most of their methods from `collections.abc`."""

from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence, Sequence

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, assert_value_agrees


class Rates(Mapping):
    def __init__(self, **rates):
        self.rates = rates

    def __getitem__(self, name):
        return self.rates[name]

    def __iter__(self):
        return iter(self.rates)

    def __len__(self):
        return len(self.rates)


class Settings(Rates, MutableMapping):
    def __setitem__(self, name, value):
        self.rates[name] = value

    def __delitem__(self, name):
        del self.rates[name]


class Layers(Sequence):
    def __init__(self, items):
        self.items = list(items)

    def __getitem__(self, position):
        return self.items[position]

    def __len__(self):
        return len(self.items)


class Stack(Layers, MutableSequence):
    def __setitem__(self, position, value):
        self.items[position] = value

    def __delitem__(self, position):
        del self.items[position]

    def insert(self, position, value):
        self.items.insert(position, value)


class Powers(Iterator):
    def __init__(self, base):
        self.base, self.power = base, 1.0

    def __next__(self):
        self.power *= self.base
        if self.power > 50:
            raise StopIteration
        return self.power


def views(x):
    rates = Rates(birth=x[0], loss=x[1] * x[2])
    return sum(rate * len(name) for name, rate in rates.items()) * sum(rates.values()) * len(rates.keys())


def lookups(x):
    rates = Rates(birth=x[0], loss=x[1])
    return rates.get("loss", 1.0) * rates.get("gain", x[2]) * ("birth" in rates) + ("gain" in rates)


def zipped_views(x):
    rates = Rates(birth=x[0], loss=x[1])
    return sum(len(name) * rate for name, rate in zip(rates.keys(), rates.values()))


def unpacked(x):
    rates = Rates(birth=x[0], loss=x[1])
    return (lambda birth, loss: birth / loss)(**rates) * dict(rates)["loss"] * {**rates}["birth"]


def updates(x):
    settings = Settings()
    settings.update({"a": x[0]}, b=x[1] ** 2)
    settings.setdefault("c", x[2])
    settings.setdefault("a", 0.0)
    return settings.pop("a") * settings.pop("a", 2.0) * settings["b"] * settings["c"] * len(settings)


def sequences(x):
    layers = Layers(x)
    return sum(a * b * b for a, b in zip(layers, reversed(layers))) * Layers([3, 4]).index(4)


def stacks(x):
    stack = Stack([])
    for item in x:
        if item > 1.2:
            stack.append(item * item)
    stack.extend([x[0], 3.0])
    stack.reverse()
    return stack.pop() * stack[1] * sum(stack)


def iterators(x):
    return sum(Powers(x[-1]))


@pytest.mark.parametrize("function", [views, zipped_views, lookups, unpacked, updates, sequences, stacks, iterators])
def test_inherited_methods_compile(function):
    assert_gradient_agrees(function, np.linspace(1.1, 1.9, 20))


def test_a_given_mapping_is_read_and_written():
    def function(x, settings):
        settings.update(loss=2 * settings.get("loss"))
        return x * sum(settings.values())

    assert_value_agrees(function, 1.5, Settings(birth=0.3, loss=0.1))


def test_a_missing_key_raises():
    with pytest.raises(KeyError, match="gain"):
        tg.gradient(lambda x: Settings(loss=x).pop("gain"))(1.0)
