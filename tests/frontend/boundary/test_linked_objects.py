"""Objects that refer to one another, by many paths and in chains longer than Python's stack is deep."""

import collections
import copy
import operator

import numpy as np
import pytest

import tangential as tg

X = np.random.default_rng(0).normal(size=3000)


class Agent:
    def __init__(self, wealth):
        self.wealth, self.neighbours = wealth, []


def ring(amounts):
    agents = [Agent(float(amount)) for amount in amounts]
    for position in range(len(agents)):
        agents[position].neighbours.append(agents[position - 1])
    return agents


def test_a_given_ring_is_read_and_written():
    def trade(rate, agents):
        for agent in agents:
            agent.wealth += rate * agent.neighbours[0].wealth
        return agents[-1].wealth

    ours, theirs = ring(X), ring(X)
    value, slope = tg.value_with_gradient(trade)(0.5, ours)
    assert value == pytest.approx(trade(0.5, theirs))
    assert slope == pytest.approx((trade(0.5 + 1e-6, ring(X)) - trade(0.5 - 1e-6, ring(X))) / 2e-6, rel=1e-6)
    assert [agent.wealth for agent in ours] == pytest.approx([agent.wealth for agent in theirs])
    assert all(agent.neighbours == [ours[position - 1]] for position, agent in enumerate(ours))


def test_a_ring_is_returned():
    agents = tg.compiled(ring)(X)
    assert [agent.wealth for agent in agents] == X.tolist()
    assert all(agent.neighbours == [agents[position - 1]] for position, agent in enumerate(agents))


def richest_and_all(x):
    agents = [Agent(amount) for amount in x]
    return max(agents, key=lambda agent: agent.wealth), agents


def latest_records(x):
    record, history = {"level": x[0]}, []
    for amount in x:
        if amount > record["level"]:
            record = {"level": amount}
        history.append(record)
    return history


@pytest.mark.parametrize("function", [richest_and_all, latest_records, lambda x: [[x[0], x[1]]] * len(x)])
def test_an_object_that_is_returned_twice_is_one_object(function):
    def identities(result):
        items = [result[0], *result[1]] if isinstance(result, tuple) else result
        return [next(at for at, other in enumerate(items) if other is item) for item in items]

    assert identities(tg.compiled(function)(X[:50])) == identities(function(X[:50]))


def test_a_set_of_linked_objects_stays_in_compiled_code():
    def total(x):
        return sum(agent.wealth for agent in {agent for agent in ring(x) if agent.wealth > 0})

    np.testing.assert_array_equal(tg.gradient(total)(X), X > 0)
    assert "Calls back into Python:\n  never" in str(tg.explain(total, X))


def test_a_graph_with_many_paths_is_given():
    agents = ring(X[:900])
    for position, agent in enumerate(agents):
        agent.neighbours += [agents[position - 30], agents[(position + 1) % 900]]

    def energy(coupling, agents):
        return sum(coupling * agent.wealth * other.wealth for agent in agents for other in agent.neighbours)

    assert tg.gradient(energy)(2.0, agents) == pytest.approx(energy(1.0, agents))


def test_objects_as_keys():
    def inflows(x):
        agents, totals = ring(x), collections.defaultdict(float)
        for agent in agents:
            totals[agent.neighbours[0]] += agent.wealth
            totals[agent] += 1.0
        return sum(agent.wealth * total for agent, total in totals.items())

    x = X[:200]
    np.testing.assert_allclose(tg.gradient(inflows)(x), 1 + np.roll(x, 1) + np.roll(x, -1))


@pytest.mark.parametrize("operator", [tg.gradient, tg.jacobian, tg.hessian])
def test_given_objects_share_an_array_that_is_written(operator):
    def herds():
        agents, pastures = ring(X[:40]), [np.ones(20) for _ in range(3)]
        for position, agent in enumerate(agents):
            agent.pasture = pastures[position % 3]
        return agents

    def graze(rate, agents):
        for agent in agents:
            agent.pasture *= 1 - rate * np.tanh(agent.neighbours[0].wealth)
            agent.wealth += rate * agent.pasture.mean()
        return sum(agent.wealth**2 for agent in agents)

    below, middle, above = (graze(0.1 + step, herds()) for step in (-1e-4, 0, 1e-4))
    expected = (above - 2 * middle + below) / 1e-8 if operator is tg.hessian else (above - below) / 2e-4
    assert operator(graze)(0.1, herds()) == pytest.approx(expected, rel=1e-5)


def test_a_differentiated_list_cannot_share_what_is_written():
    def doubled(rows):
        for row in rows:
            row *= 2
        return sum(row.sum() for row in rows)

    with pytest.raises(tg.DifferentiationError, match="aliased-write"):
        tg.gradient(doubled)([np.ones(3)] * 40)


def doubled_by_lookup(table):
    return sum(table[agent] * 2 for agent in table)


@pytest.mark.parametrize("copier", [copy.deepcopy, copy.copy, dict, tg.without_derivative])
def test_a_copy_of_a_table_finds_its_keys(copier):
    def function(x):
        table = {agent: agent.wealth**2 for agent in map(Agent, x)}
        return doubled_by_lookup(copier(table)), doubled_by_lookup(table)

    assert tg.compiled(function)(X[:100]) == pytest.approx(function(X[:100]))


def test_a_checkpointed_loop_finds_its_keys():
    def spread(rate, steps):
        agents = ring(X[:50])
        levels = {agent: agent.wealth for agent in agents}
        for _ in steps(range(30)):
            for agent in agents:
                levels[agent] += rate * np.sin(levels[agent.neighbours[0]])
        return sum(levels.values())

    expected = (spread(0.1 + 1e-7, list) - spread(0.1 - 1e-7, list)) / 2e-7
    assert tg.gradient(spread)(0.1, tg.checkpointed) == pytest.approx(expected, rel=1e-5)


def test_only_what_has_changed_is_written_back():
    def sweep(agents):
        for position, agent in enumerate(agents):
            before, agent.wealth = agent.wealth, 7.0
            str(agent.neighbours[0].wealth), repr(agent)  # Python sees the object as it is then
            agent.wealth = before
            if position % 3 == 0:
                agent.neighbours.append(Agent(before))
            elif position % 3 == 1:
                agent.neighbours[0], agent.rank = agents[0], position

    ours, theirs = ring(X[:60]), ring(X[:60])
    tg.compiled(sweep)(ours), sweep(theirs)
    found, expected = (
        [(one.wealth, getattr(one, "rank", None), [other.wealth for other in one.neighbours]) for one in agents]
        for agents in (ours, theirs)
    )
    assert found == expected
    assert ours[1].neighbours[0] is ours[0]


@pytest.mark.parametrize("make", [lambda x: [x], lambda x: {"x": x}, lambda x: {int(x), 1}, Agent])
def test_a_new_object_that_given_ones_share_comes_back_as_one(make):
    def share(x, agents):
        common = make(x)
        for agent in agents:
            agent.wealth = common

    tg.compiled(share)(2.0, agents := [Agent(1.0) for _ in range(40)])
    assert agents[0].wealth is agents[-1].wealth


def test_an_item_that_is_returned_twice():
    def richest_and_last(amounts):
        agents = [Agent(amount) for amount in amounts]
        return max(agents, key=lambda agent: agent.wealth), agents[-1]

    assert operator.is_(*tg.compiled(richest_and_last)(np.arange(40.0)))
    assert not operator.is_(*tg.compiled(richest_and_last)(-np.arange(40.0)))


def test_a_long_list_is_printed_between_writes(capsys):
    def fill(amounts):
        for position in range(3):
            amounts[position] = 5.0
            print(amounts)

    fill(X.tolist())
    expected = capsys.readouterr().out
    tg.compiled(fill)(X.tolist())
    assert capsys.readouterr().out == expected


def test_the_identity_of_an_item_of_a_given_deque_is_refused():
    agents = [Agent(1.0), Agent(2.0)]
    with pytest.raises(tg.DifferentiationError, match="only a copy"):
        tg.gradient(lambda x, queue: x * (queue[1] in agents), strict=True)(1.0, collections.deque(agents))
