"""Given trees, graphs and dicts of structures, which are not written out."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, assert_value_agrees

POINT = np.array([0.5, 0.4])


@dataclass
class Branch:
    length: float
    children: list


def tree(count):
    branches = [Branch(float(length), []) for length in np.random.default_rng(0).uniform(size=count)]
    for position in range(1, count):
        branches[(position - 1) // 3].children.append(branches[position])
    return branches[0]


def weight(x, branch):
    return math.exp(-x[0] * branch.length) * (x[1] + 0.3 * sum(weight(x, child) for child in branch.children))


def is_short(function, *arguments):
    return len(str(tg.explain(function, *arguments)).splitlines()) < 1500


def test_a_large_tree():
    assert_gradient_agrees(weight, POINT, tree(2000))
    assert is_short(weight, POINT, tree(2000))


def test_a_large_tree_that_is_differentiated_is_written_out():
    def squares(branch):
        return branch.length**2 + sum(squares(child) for child in branch.children)

    root = tree(280)
    gradient = tg.gradient(squares)(root)
    assert gradient.children[2].children[1].length == 2 * root.children[2].children[1].length


class Link:
    def __init__(self, load, following):
        self.load, self.following = load, following


@pytest.mark.parametrize("count", [5, 100, 3000])
def test_a_chain_that_a_loop_follows(count):
    def stretch(x, link):
        total = 0.0
        while link is not None:
            link.load *= x
            total, link = total + link.load, link.following
        return total

    links = [None]
    for position in range(count):
        links.append(Link(float(position), links[-1]))
    assert tg.gradient(stretch)(2.0, links[-1]) == sum(range(count))
    assert [link.load for link in links[1:]] == [2.0 * position for position in range(count)]


def test_two_lists_share_their_objects():
    def relax(x, nodes, edges):
        for first, second in edges:
            flow = x[0] * (first.load - second.load)
            first.load, second.load = first.load - flow, second.load + flow
        return x[1] * sum(node.load**2 for node in nodes)

    nodes = [Link(float(position % 7), None) for position in range(50)]
    assert_gradient_agrees(relax, POINT / 5, nodes, [(nodes[at], nodes[at * at % 50]) for at in range(50)])


def network(count, name):
    random = np.random.default_rng(count)
    targets = random.integers(0, count, (count, 2)).tolist()
    return {name(at): {"mass": random.uniform(), "to": list(map(name, targets[at]))} for at in range(count)}


def flows(x, nodes):
    total = sum(node["mass"] * nodes[target]["mass"] ** x[1] for node in nodes.values() for target in node["to"])
    return x[0] * total + len(nodes) + ("absent" in nodes) + (10**9 in nodes) + isinstance(nodes, dict)


@pytest.mark.parametrize("name", [lambda at: 64 * at - 1000, "node {}".format])
def test_a_dict_of_many_structures(name):
    for count in (40, 700, 41, 3):
        assert_gradient_agrees(flows, POINT, network(count, name))
    assert is_short(flows, POINT, network(700, name))


def test_its_values_are_written_and_it_comes_back_as_itself():
    def grow(nodes):
        for key, node in nodes.items():
            node["mass"] *= key
        return nodes

    assert_value_agrees(grow, nodes := network(300, int))
    assert tg.compiled(grow)(nodes) is nodes


@pytest.mark.parametrize("change", [lambda nodes: nodes.pop(3), lambda nodes: nodes.update({3: nodes[4]})])
def test_one_that_is_changed_is_written_out(change):
    def function(nodes):
        change(nodes)
        return len(nodes)

    assert_value_agrees(function, network(260, int))


def test_one_that_is_differentiated_is_written_out():
    gradient = tg.gradient(lambda pairs: pairs[7][0] * pairs[9][1])({key: (1.0 * key, 2.0) for key in range(300)})
    assert (gradient[7], gradient[9], gradient[8]) == ((2.0, 0.0), (0.0, 7.0), (0.0, 0.0))
