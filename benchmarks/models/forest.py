"""Ecology: an individual-based forest in which trees grow, shade one another, seed and die."""

import random
from itertools import count

import numpy as np


class Tree:
    serials = 0

    def __init__(self, position, height=0.5):
        Tree.serials += 1
        self.position, self.height, self.age = position, height, 0

    def shade_from(self, other):
        distance = abs(self.position - other.position)
        return other.height**2 * np.exp(-distance) / (1 + np.exp(self.height - other.height))

    def __repr__(self):
        return f"Tree(at {self.position:.1f}, {self.height:.1f} m)"


def objective(traits, years=25):
    growth, tolerance, dispersal, tallest = traits
    dice = random.Random(3)
    stand = [Tree(dice.uniform(0, 20), dice.uniform(1, 6)) for _ in range(12)]
    harvest = 0
    for year in count(1):
        light = [np.exp(-tolerance * sum(t.shade_from(u) for u in stand if u is not t)) for t in stand]
        for tree, share in zip(stand, light):
            tree.height += growth * share * tree.height * (1 - tree.height / tallest)
            tree.age += 1
        stand += [Tree(t.position + dispersal * dice.gauss(0, 1)) for t in stand if t.age % 7 == 0]
        for tree in stand[:]:
            if tree.age > 18 or dice.random() < 0.02:
                stand.remove(tree)
                harvest += tree.height**3 * 0.97**year
        if year == years or not stand:
            break
    stand.sort(key=lambda tree: -tree.height)
    return harvest / 1e3 + sum(tree.height for tree in stand[:3])


def arguments():
    return ((0.35, 0.01, 2.0, 25.0),)
