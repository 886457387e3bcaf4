"""Classes, their attributes and their instances."""

import abc
import collections
import copy
import dataclasses
import enum
import functools
import types
from dataclasses import InitVar, dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)


class Body(abc.ABC):
    gravity = 9.81

    def __init__(self, mass):
        self.mass = mass
        self.__private = 2 * mass

    @abc.abstractmethod
    def drag(self): ...

    def force(self):
        return self.mass * self.gravity - self.drag() + self.__private

    @classmethod
    def unit(cls, size):
        return cls(1.0, size)

    @functools.cached_property
    def weight(self):
        return self.mass**2


class Sphere(Body):
    def __init__(self, mass, radius):
        super().__init__(mass)
        self.radius = radius

    def drag(self):
        return self.radius**2

    def force(self):
        return 2 * super().force()


class Cube(Sphere):
    gravity = 1.6

    def drag(self):
        return Sphere.drag(self) * self.radius


@differentiated_at(X)
def test_inheritance(x):
    bodies = [Sphere(x[0], x[1]), Cube.unit(x[2])]
    for value in x:
        bodies.append(Cube(value, value) if value > 1 else Sphere(2.0, value))
    return sum(body.force() * (2 if isinstance(body, Cube) else 1) + body.weight for body in bodies)


class Dual:
    __slots__ = ("a", "b")

    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        return Dual(self.a + other.a, self.b + other.b) if isinstance(other, Dual) else NotImplemented

    def __radd__(self, other):
        return Dual(self.a + other, self.b)

    def __imul__(self, factor):
        self.a *= factor
        return self

    def __neg__(self):
        return Dual(-self.a, -self.b)

    def __lt__(self, other):
        return self.a < other.a

    def __getitem__(self, k):
        return (self.a, self.b)[k]

    def __len__(self):
        return 2

    def __call__(self, t):
        return self.a + t * self.b

    def __float__(self):
        return float(self.a * self.b)


@differentiated_at(X)
def test_operators(x):
    total = sum(Dual(value, value**2) for value in x)
    alias = total
    total *= x[0]
    a, b = -max(alias, Dual(0.0, 1.0))
    return a * b + total(2.0) + float(total)


@dataclass(frozen=True)
class Base:
    a: float
    scale: InitVar[float] = 1.0
    history: list = field(default_factory=list)

    def __post_init__(self, scale):
        object.__setattr__(self, "a", self.a * scale)


@dataclass(frozen=True, order=True)
class State:
    position: float
    speed: float = 0.5


@differentiated_at(1.3, 25)
def test_dataclasses(x, steps):
    state, base = State(x), Base(x, scale=x)
    for _ in range(steps):
        state = dataclasses.replace(state, position=state.position + 0.1 * state.speed * x)
        base.history.append(state.position)
    fields = sum(getattr(state, each.name) for each in dataclasses.fields(state))
    return (
        base.a * sum(base.history)
        + fields
        + dataclasses.astuple(state)[0]
        + (state > State(0.0))
        + len(Base(x).history)
    )


class Point(NamedTuple):
    x: float
    y: float = 2.0

    def norm(self):
        return (self.x**2 + self.y**2) ** 0.5


Pair = collections.namedtuple("Pair", "first second")


@differentiated_at(1.3, 20)
def test_named_tuples_and_namespaces(x, steps):
    point, space = Point(x), types.SimpleNamespace(total=0.0)
    for _ in range(steps):
        point = point._replace(y=0.5 * point.y + point.x)
        space.total += point.norm()
    space.extra = Pair._make(point)._asdict()["second"]
    return space.total * space.extra + getattr(space, "missing", 1.0) + hasattr(space, "extra")


@differentiated_at(X)
def test_copies(x):
    original = types.SimpleNamespace(data=x.copy(), parts=[x[0]])
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    original.data *= 2
    original.parts.append(x[1])
    return np.sum(shallow.data * deep.data) + sum(shallow.parts) * sum(deep.parts)


@differentiated_at(1.3)
def test_an_instances_dict_is_a_view(x):
    space = types.SimpleNamespace(a=x)
    fields, before = vars(space), copy.copy(space.__dict__)
    space.a *= x
    fields.update(b=x**3)
    return fields["a"] * space.b + before["a"] + sum(dict(**fields).values())


class Phase(enum.Enum):
    SOLID = 1.5
    LIQUID = 2.5

    @property
    def twice(self):
        return 2 * self.value


@differentiated_at(X)
def test_a_state_machine(x):
    phase, name, total = Phase.SOLID, "cold", 0.0
    for value in x:
        if phase is Phase.SOLID and value > 1:
            phase, name = Phase.LIQUID, "warm"
        total += value**2 * phase.twice * (2 if name == "warm" else 1)
    return total + sum(each.value for each in Phase)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@differentiated_at(X)
def test_an_integer_enum_keeps_its_identity(x):
    level, total = Level.LOW, 0.0
    for value in x:
        level = Level.HIGH if value > 1 else level
        total += value * level * (3 if level is Level.HIGH else 1) * len(level.name)
    return total


class Counter:
    def __init__(self):
        self.count, self.log, self.last = 0, [], None

    def __iter__(self):
        return self

    def __next__(self):
        self.count += 1
        if self.count > 10:
            raise StopIteration
        return self.count


@evaluated_at((Counter(), 2.0))
def test_an_argument_is_changed(counter, x):
    for k in counter:
        counter.log.append(k * x)
    counter.last, counter.new = State(x), np.full(3, x)
    return counter


def test_a_frozen_dataclass_cannot_be_assigned():
    def function(x):
        State(x).speed = x
        return x

    with pytest.raises(dataclasses.FrozenInstanceError):
        tg.gradient(function)(1.0)


class Survey:
    def __init__(self):
        self.scale, self.rng = 2.0, np.random.default_rng(0)

    @functools.cached_property
    def noise(self):
        return self.scale * self.rng.normal()


def test_a_cached_property_is_computed_once():
    def measure(x, survey):
        total = 0.0
        for item in x:
            if item > 0.5:
                total += item * survey.noise
            survey.scale += 1.0
        return total

    assert_gradient_agrees(measure, np.linspace(0.1, 1.0, 20), Survey())


class Matter(enum.Enum):
    SOLID, LIQUID, GAS = 0, 1, 5


CAPACITIES = {Matter.SOLID: 2.0, Matter.LIQUID: 4.0, Matter.GAS: 1.0}


def heat(x, codes):
    return sum(mass**2 * CAPACITIES[Matter(code)] for mass, code in zip(x, codes))


def test_an_enum_by_a_value_from_the_data():
    assert_gradient_agrees(heat, X, np.tile([0, 5, 1], 4))
    with pytest.raises(ValueError, match=r"2\)? is not a valid Matter"):
        tg.gradient(heat)(X, np.arange(12))


class Unfitted:
    @property
    def slope(self):
        return self._slope


class Forwarding(Unfitted):
    def __getattr__(self, name):
        if name == "slope":
            return 5.0
        raise AttributeError(name)


@differentiated_at(np.array([0.3, 0.8]))
def test_a_property_that_raises_attribute_error(x):
    model = Unfitted()
    before = hasattr(model, "slope") + getattr(model, "slope", 2.0)
    model._slope = x[0]
    return before * hasattr(model, "slope") * getattr(model, "slope", 2.0) * Forwarding().slope * x[1]


@differentiated_at(np.array([0.3, 0.8]))
def test_the_nan_of_numpy_is_found_in_a_container(x):
    return sum(x[0] * each for each in [1.0, np.nan, 2.0, None] * 9 if each not in (None, np.nan))


def rows_that_are_one_object(table):
    return sum(1 for row in table for other in table if row is other)


def a_chosen_view(table):
    return (table[:] if table[0, 0] > 0 else table) is table


def a_view_from_the_last_turn(table):
    current, count = table, 0
    for _ in range(int(table[0, 0]) + 2):
        count += current is table
        current = table[:]
    return count


def a_view_that_is_stored_later(table):
    held, count = [table], 0
    for _ in range(int(table[0, 0]) + 2):
        count += held[-1] is table
        held.append(table[:])
    return count


def parts_that_are_two_objects(table):
    numbers = table * 1j
    return (numbers.imag if table[0, 0] > 0 else table) is numbers.imag


def pairs_of_bodies(bodies):
    return sum(1 for body in bodies for other in bodies if body is not other)


def ends_in_its_first_buffer(bodies):
    current, spare = bodies[0], bodies[0].copy()
    for _ in range(int(current[0])):
        current, spare = spare, current
    return current is bodies[0]


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize(
    "function",
    [pairs_of_bodies, ends_in_its_first_buffer, lambda bodies: pairs_of_bodies([bodies[0][:2], bodies[0][1:]])],
)
def test_arrays_that_cannot_be_two_such_views_are_compared(function, count):
    for turns in (2.0, 3.0):
        first = np.full(count, turns)
        bodies = [first, first[:], first, *np.ones((count, count))]
        assert tg.compiled(function)(bodies) == function(bodies)


VIEWING = [rows_that_are_one_object, a_chosen_view, a_view_from_the_last_turn, a_view_that_is_stored_later]


@pytest.mark.parametrize("function", [lambda table: table[:] is table, parts_that_are_two_objects, *VIEWING])
def test_two_views_of_the_same_elements_are_not_one_array(function, monkeypatch):
    table = np.ones((3, 3))
    with pytest.raises(tg.DifferentiationError, match="two views"):
        tg.compiled(function)(table)
    monkeypatch.delenv("TANGENTIAL_TIER")
    with pytest.warns(tg.DifferentiationWarning, match="two views"):
        assert tg.gradient(lambda x: x * (1 + function(table)))(2.0) == 1 + function(table)


class Shape:
    def __new__(cls, size):
        return object.__new__(Disc)

    def __init__(self, size):
        self.area = size


class Disc(Shape):
    def __init__(self, size):
        self.area = size * size


def test_the_initializer_is_that_of_the_instance_that_new_gives():
    assert tg.value_with_gradient(lambda size: Shape(size).area)(3.0) == (9.0, 6.0)
