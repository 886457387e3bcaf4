"""Seeded programs that share, merge and change objects, lists and small arrays under branches, loops and handlers."""

import random

HEADER = """
import math
from dataclasses import dataclass
import numpy as np

FUEL = np.zeros(1)

@dataclass(eq=False)
class Box:
    value: float
    vector: np.ndarray
    link: object = None

def arguments():
    box = Box(0.4, np.array([0.3, -0.6]), None)
    return np.array([0.7, -0.2, 0.45, 0.9]), Box(-0.3, np.array([0.1, 0.8]), box), [0.2, 0.6], 3

def pick(first, second, test):
    if test > 0:
        return first
    return second

def walk(box, count):
    for _ in range(count):
        yield box
        box = box.link or box

def descend(box, depth):
    if depth <= 0 or box is None:
        return 0.1
    box.value = math.sin(box.value + 0.3)
    return box.value * descend(box.link, depth - 1)

def program(x, given, items, n):
    s, t = x[0], 0.5
    u, v, w = x[:2] * 1.0, np.array([x[2], 0.3]), x[2:]
    a, b, c = Box(x[1], u), Box(x[3], x[1:3] * 1.0), given
    maybe = None
    numbers, boxes, table = [x[0], x[2]], [b], {"p": x[3], "q": 0.2}
    def closure(step):
        nonlocal t
        t = 0.5 * t + step * a.value
        return t
"""
RESULT = """
    total = s + 2 * t + u @ v + 3 * w[0] + sum(numbers) + 0.7 * sum(items) + table["p"] * table["q"]
    for k, box in enumerate([a, b, c, given, *boxes]):
        total += math.sin(k + box.value + box.vector[0] - box.vector[1])
    return total + (0.0 if maybe is None else maybe.value)
"""
FORMS = {
    "S": ["s", "t", "x[{K}]", "{B}.value", "{V}[0]", "{L}[-1]", "{L}[0]", "table[{Y}]", "0.37", "closure({S})"]
    + ["math.sin({S} + {S})", "math.cos({S}) * {S}", "descend({B}, n)", "math.tanh({V} @ {V})"],
    "K": ["0", "1", "3", "n", "n - 2"],
    "Y": ["'p'", "'q'", "('p' if {C} else 'q')"],
    "B": ["a", "b", "c", "a", "b", "boxes[-1]", "boxes[0]", "(maybe or {B})", "({B}.link or a)", "pick({B}, {B}, {S})"]
    + ["Box({S}, {V})"],
    "V": ["u", "v", "w", "u", "v", "{B}.vector", "np.sin({V} + {V})", "{V}[::-1]", "({V} if {C} else {V})"],
    "L": ["numbers", "numbers", "items"],
    "C": ["{S} > 0.31", "{S} < 0.113", "n > 2", "n == 1", "{B} is {B}", "maybe is None", "len({L}) > 2"],
}
SIMPLE = [
    "s = math.sin({S})",
    "t = 0.5 * t + 0.3 * {S}",
    "{b} = {B}",
    "{b}, {b} = {B}, {B}",
    "{v} = {V}",
    "{v} *= math.cos({S})",
    "{V}[1] = math.sin({S})",
    "{B}.value = math.sin({S})",
    "{B}.value *= 0.8",
    "{B}.vector = {V}",
    "{B}.link = {B}",
    "maybe = {B} if {C} else None",
    "{L}.append(math.sin({S}))",
    "{L}[0] = math.sin({S})",
    "numbers = {L}",
    "numbers = [math.sin(each) for each in {L}]",
    "boxes.append({B})",
    "boxes[0] = {B}",
    "table[{Y}] = math.sin({S})",
]
CHANGES = ["given.value = {S}", "c.vector = {V}", "given.link = {B}", "given.vector[0] = {S}", "items.append({S})"] * 2
LOOPS = ["for _ in range(n):", "for _ in range(2):", "for {b} in boxes[:2]:", "for {b} in walk({B}, n):", "for s in x:"]


def generate(seed, burns=False):
    """If it `burns`, its statements use up `FUEL`, and raise when that runs out."""
    dice = random.Random(seed)

    def expand(form, depth=0):
        while "{" in form:
            start = form.index("{")
            kind = form[start + 1]
            choices = {"b": "abc", "v": "uvw"}.get(kind) or [f for f in FORMS[kind] if depth < 2 or "{" not in f]
            form = form[:start] + expand(dice.choice(choices), depth + 1) + form[start + 3 :]
        return form

    def block(count, depth, in_loop):
        lines = []
        for _ in range(count):
            kind = dice.choice(["simple"] * (4 + 3 * depth) + ["if", "loop", "try", "leave"] * (depth < 2))

            def inner(looping=in_loop):
                return block(dice.randint(1, 2), depth + 1, looping)

            if kind == "simple":
                lines.append(expand(dice.choice(SIMPLE + CHANGES * burns)))
                lines += ["FUEL[0] -= 1", "math.log(FUEL[0])"] * (burns and dice.random() < 0.7)
            elif kind == "if":
                lines += [expand("if {C}:"), *inner(), *(["else:", *inner()] if dice.random() < 0.5 else [])]
            elif kind == "loop":
                lines += [expand(dice.choice(LOOPS)), *inner(True)]
            elif kind == "try":
                lines += ["try:", *inner(), expand("    s = {L}[n]"), *inner()]
                lines += ["except IndexError:", *inner(), *(["finally:", *inner(False)] if dice.random() < 0.3 else [])]
            else:
                jump = dice.choice(["break", "continue"]) if in_loop else "return s * t + a.value"
                lines += [expand("if {C} and {C}:"), *inner(), f"    {jump}"]
        return ["    " + line for line in lines]

    return HEADER + "\n".join(block(dice.randint(2, 6), 0, False)) + RESULT
