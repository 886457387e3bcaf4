"""Evolution: the likelihood of an alignment on a tree of objects, by Felsenstein's pruning."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

BASES = "ACGT"


@dataclass
class Node:
    length: float
    name: str | None = None
    children: list[Node] = field(default_factory=list)

    @property
    def is_leaf(self):
        return not self.children

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


def transition(length, kappa):
    slow, fast = np.exp(-4 * length / (kappa + 2)), np.exp(-2 * length * (kappa + 1) / (kappa + 2))
    same, near, far = 0.25 + 0.25 * slow + 0.5 * fast, 0.25 + 0.25 * slow - 0.5 * fast, 0.25 - 0.25 * slow
    return np.array([np.roll([same, far, near, far], shift) for shift in range(4)])


def partials(node, alignment, rate, kappa):
    if node.is_leaf:
        return np.eye(4)[[BASES.index(letter) for letter in alignment[node.name]]]
    result = 1.0
    for child in node.children:
        result = result * (partials(child, alignment, rate, kappa) @ transition(rate * child.length, kappa).T)
    return result


def objective(tree, alignment, kappa=2.5):
    by_rate = [partials(tree, alignment, rate, kappa).mean(axis=-1) for rate in (0.3, 1.0, 1.7)]
    return -np.log(np.mean(by_rate, axis=0)).sum() + 10 * sum(node.length for node in tree.walk())


def arguments():
    rng = np.random.default_rng(13)
    apes = Node(0.04, children=[Node(0.02, children=[Node(0.05, "human"), Node(0.06, "chimp")]), Node(0.08, "gorilla")])
    tree = Node(0.0, children=[apes, Node(0.15, "orangutan"), Node(0.2, "gibbon")])
    return tree, {node.name: "".join(rng.choice(list(BASES), 200)) for node in tree.walk() if node.is_leaf}
