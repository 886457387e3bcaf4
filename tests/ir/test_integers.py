import itertools
import operator
import random

import pytest

from tangential._ir import integers
from tangential._ir.builder import Builder, add_counter
from tangential._ir.nodes import INT, ONE, Function, Op, Value

COMPARISONS = {"less": operator.lt, "less_equal": operator.le, "equal": operator.eq, "not_equal": operator.ne}


def world(chance):
    """A limit, a counter below it and a counter below that, with every triple of values that they can have."""
    body = Function("entry").body
    limit, builder = body.add_parameter(INT).bounded(chance.randint(-2, 2), 6), Builder(body)
    builder.region = builder.open(Op.LOOP)
    outer = add_counter(builder.region, limit)
    inner = add_counter(builder.open(Op.LOOP), builder.add(outer, ONE))
    triples = [(n, i, j) for n in range(limit.low, 7) for i in range(n) for j in range(i + 1)]
    return (limit, outer, inner), triples


@pytest.mark.parametrize("seed", range(20))
def test_bounds_hold_for_every_value(seed):
    chance = random.Random(seed)
    atoms, triples = world(chance)
    for factors in itertools.product(range(-2, 3), repeat=3):
        shift = chance.randint(-3, 3)
        low, high = integers.bounds((shift, {atom: factor for atom, factor in zip(atoms, factors) if factor}))
        values = [shift + sum(map(operator.mul, factors, triple)) for triple in triples]
        assert low <= min(values) and max(values) <= high, factors


def test_a_counter_is_below_its_limit():
    (limit, outer, inner), _ = world(random.Random(0))
    assert integers.compare("less", inner, limit) is True
    assert integers.compare("less", outer, inner) is False
    assert integers.compare("less", inner, outer) is None


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_comparison_is_decided_exactly_when_the_ranges_decide_it(name):
    ranges = list(itertools.combinations_with_replacement(range(4), 2))
    for these, those in itertools.product(ranges, repeat=2):
        pairs = itertools.product(range(these[0], these[1] + 1), range(those[0], those[1] + 1))
        outcomes = set(itertools.starmap(COMPARISONS[name], pairs))
        found = integers.compare(name, Value(INT, None).bounded(*these), Value(INT, None).bounded(*those))
        assert found is (outcomes.pop() if len(outcomes) == 1 else None)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum", "modulo", "floor_divide"])
def test_the_range_of_an_operation_holds_its_results(name):
    function = {"modulo": operator.mod, "floor_divide": operator.floordiv, "maximum": max, "minimum": min}.get(name)
    function = function or getattr(operator, name[:3])
    for these, those in itertools.product([(-5, -2), (-3, 4), (0, 7)], [(1, 1), (2, 5), (-4, -1)]):
        low, high = integers.range_of(name, [Value(INT, None).bounded(*each) for each in (these, those)])
        results = [function(a, b) for a in range(these[0], these[1] + 1) for b in range(those[0], those[1] + 1)]
        assert low <= min(results) and max(results) <= high
