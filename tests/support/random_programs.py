"""A seeded generator of numerical Python. A seed gives one module, whose entry is `program`.

Every variable keeps one kind and one shape, so that any statement may follow any other. Comparisons and kinks are
offset by odd constants, so that no two sides tie.
"""

import random
from dataclasses import dataclass, field, replace

PARAMETERS = ("x", "small", "large", "matrix", "state", "count")

PRELUDE = """\
import math
from dataclasses import dataclass

import numpy as np

SIZE = {size}
PICKS = np.array({picks})
SHUFFLE = np.array({shuffle})
WEIGHTS = np.cos(np.arange(SIZE) + 0.5)


@dataclass
class State:
    level: float
    vector: np.ndarray

    def energy(self, scale):
        return math.sin(self.level * scale) + 0.1 * (self.vector @ self.vector)

    def relax(self, target):
        self.level = 0.5 * self.level + 0.3 * target
        self.vector *= math.cos(target)


def flat(point, count):
    matrix = point[8 + SIZE :].copy().reshape(3, SIZE)
    state = State(point[4], point[5:8].copy())
    return program(point[0], point[1:4].copy(), point[8 : 8 + SIZE].copy(), matrix, state, count)
"""


@dataclass
class Scope:
    """The names that are certainly bound, by kind."""

    names: dict = field(default_factory=dict)
    fixed: frozenset = frozenset()
    """Names that must not be rebound: counters, and what a closure only reads."""
    in_loop: bool = False
    result: str = "float"
    depth: int = 0

    def inner(self, **changes):
        return replace(self, names={kind: list(names) for kind, names in self.names.items()}, **changes)

    def add(self, kind, name):
        self.names.setdefault(kind, []).append(name)

    def of(self, kind):
        return self.names.get(kind, [])


def indent(lines):
    return [f"    {line}" for line in lines]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.size = self.random.choice([7, 9, 12, 21])
        self.length = self.random.choice([2, 3, 4, 6, 8])
        self.helpers = []
        self.serial = 0

    def fresh(self, stem):
        self.serial += 1
        return f"{stem}_{self.serial}"

    def constant(self):
        return f"{self.random.uniform(0.15, 0.95):.3f}"

    def fill(self, templates, scope, budget):
        """One of the templates whose holes, as in `{float} * {small}`, this scope can fill."""
        template = self.random.choice(templates)
        while any(f"{{@{kind}}}" in template and not scope.of(kind) for kind in NAMED_KINDS):
            template = self.random.choice(templates)
        text, *pieces = template.split("{")
        for piece in pieces:
            hole, rest = piece.split("}")
            text += self.hole(hole, scope, budget) + rest
        return text

    def hole(self, hole, scope, budget):
        if hole.startswith("@"):
            return self.random.choice(scope.of(hole[1:]))
        if hole == "c":
            return self.constant()
        if hole == "window":
            return self.window()
        if hole in ("i3", "isize"):
            extent = 3 if hole == "i3" else self.size
            if self.random.random() < 0.5:
                return str(self.random.randrange(-extent, extent))
            return f"({self.hole('int', scope, 0)}) % {extent}"
        if hole in PLACES:
            return self.fill(PLACES[hole], scope, budget)
        if hole in COMPOUND and budget > 0 and self.random.random() < 0.8:
            return self.fill(COMPOUND[hole], scope, budget - 1)
        return self.fill(SIMPLE[hole], scope, 0)

    def window(self):
        """A slice of three elements of a large array."""
        step = self.random.choice([1, 1, 1, 2, -1])
        start = self.random.randrange(self.size - 2 * abs(step))
        if step < 0:
            return f"{start + 2}:{start - 1 if start else ''}:-1"
        return f"{start}:{start + 2 * step + 1}" + (":2" if step == 2 else "")

    def expression(self, kind, scope):
        return self.hole(kind, scope, self.random.choice([1, 1, 2]))

    def block(self, scope, length):
        return [line for _ in range(length) for line in self.statement(scope)]

    def body(self, scope, **changes):
        inner = scope.inner(depth=scope.depth + 1, **changes)
        return indent(self.block(inner, self.random.randint(1, 3)))

    def statement(self, scope):
        makers = [self.assignment] * 3 + [self.write] * 5 + [self.unpacking, self.call]
        if scope.depth < 3:
            makers += [self.branch, self.for_loop, self.for_loop, self.while_loop, self.early_exit]
        if scope.depth == 0:
            makers += [self.closure]
        if scope.in_loop:
            makers += [self.early_exit]
        return self.random.choice(makers)(scope)

    def target(self, kind, scope):
        """A name to assign: an old one, or a new one that joins the scope."""
        old = [name for name in scope.of(kind) if name not in scope.fixed]
        if old and self.random.random() < 0.7:
            return self.random.choice(old)
        scope.add(kind, self.fresh(kind))
        return scope.of(kind)[-1]

    def assignment(self, scope):
        kind = self.random.choice(["float"] * 4 + ["small", "large"] * 2 + ["matrix", "int", "state", "list", "pair"])
        value = self.expression(kind, scope)
        name = self.target(kind, scope)
        return [f"{name} = {value}"]

    def write(self, scope):
        updates = [
            name + update
            for kind, updates in UPDATES.items()
            for name in scope.of(kind)[-2:]
            for update in updates
            if name not in scope.fixed
        ]
        return [self.fill(WRITES + updates, scope, 1)]

    def unpacking(self, scope):
        kinds = self.random.choice([("float", "float"), ("small", "small"), ("large", "large"), ("float", "small")])
        value = ", ".join(self.hole(kind, scope, self.random.randint(0, 1)) for kind in kinds)
        if kinds == ("float", "small") and scope.of("pair"):
            value = self.random.choice(scope.of("pair"))
        return [f"{', '.join(self.target(kind, scope) for kind in kinds)} = {value}"]

    def branch(self, scope):
        lines = [f"if {self.hole('condition', scope, 1)}:", *self.body(scope)]
        if self.random.random() < 0.25:
            lines += [f"elif {self.hole('condition', scope, 1)}:", *self.body(scope)]
        return lines + (["else:", *self.body(scope)] if self.random.random() < 0.5 else [])

    def for_loop(self, scope):
        index, item = self.fresh("i"), self.fresh("item")
        header, bound = self.random.choice(
            [
                (f"{index} in range(1, 3)", {"int": index}),
                (f"{index} in range({{@int}} % 4)", {"int": index}),
                (f"{index} in range({{@int}} % 3 + 2)", {"int": index}),
                (f"{index} in range(SIZE - 1, 0, -3)", {"int": index}),
                (f"{item} in {{small place}}", {"float": item}),
                (f"{item} in {{@matrix}}", {"large": item}),
                (f"{index}, {item} in enumerate({{small}})", {"int": index, "float": item}),
                (f"{index}, {item} in zip(range(3), {{@list}})", {"int": index, "float": item}),
            ]
            if scope.of("list")
            else [(f"{index} in range({{@int}} % 3 + 2)", {"int": index}), (f"{item} in {{small}}", {"float": item})]
        )
        inner = scope.inner(fixed=scope.fixed | {index})
        for kind, name in bound.items():
            inner.add(kind, name)
        lines = [f"for {self.fill([header], scope, 0)}:", *self.body(inner, in_loop=True)]
        return lines + (["else:", *self.body(scope)] if self.random.random() < 0.1 else [])

    def while_loop(self, scope):
        steps = self.fresh("steps")
        condition = self.random.choice([f"{steps} < 3", f"{steps} < 4 and {self.hole('condition', scope, 0)}"])
        scope.add("int", steps)
        body = self.body(scope, in_loop=True, fixed=scope.fixed | {steps})
        return [f"{steps} = 0", f"while {condition}:", f"    {steps} += 1", *body]

    def early_exit(self, scope):
        leave = f"return {self.result(scope)}"
        if scope.in_loop:
            leave = self.random.choice(["break", "break", "continue", "continue", leave])
        before = self.body(scope) if self.random.random() < 0.3 else []
        return [f"if {self.hole('condition', scope, 1)}:", *before, f"    {leave}"]

    def result(self, scope):
        """For a float, a sum that most of the variables reach."""
        if scope.result != "float":
            return self.expression(scope.result, scope)
        terms = [self.hole("float", scope, 1)]
        for kind, summary in SUMMARIES.items():
            terms += [summary.format(name) for name in scope.of(kind)[-3:] if self.random.random() < 0.6]
        return " + ".join(f"{self.constant()} * {term}" for term in terms)

    def closure(self, scope):
        """It reads the variables as they are when it is called, and may rebind one."""
        name, parameter = self.fresh("closure"), self.fresh("value")
        rebound = [each for each in scope.of("float")[:1] if self.random.random() < 0.4]
        outer = {each for names in scope.names.values() for each in names}
        inner = scope.inner(fixed=frozenset(outer) - set(rebound), depth=2, result="float")
        inner.add("float", parameter)
        scope.add("function", name)
        if self.random.random() < 0.3:
            return [f"{name} = lambda {parameter}: {parameter} * {self.expression('float', inner)}"]
        body = [*(f"nonlocal {each}" for each in rebound), *self.block(inner, self.random.randint(0, 2))]
        body += [f"{each} = math.sin({each} + {parameter})" for each in rebound]
        return [f"def {name}({parameter}):", *indent([*body, f"return {self.expression('float', inner)}"])]

    def call(self, scope):
        if not self.helpers:
            return self.write(scope)
        name, kind = self.random.choice(self.helpers)
        call = name + self.fill([ARGUMENTS.replace("{count}", "{@int} % 3")], scope, 0)
        return [f"{self.target(kind, scope)} = {f'math.tanh({call})' if kind == 'float' else call}"]

    def function(self, name, kind, length, recursive=False):
        kinds = ("float", "small", "large", "matrix", "state", "int")
        scope = Scope({each: [parameter] for each, parameter in zip(kinds, PARAMETERS)}, frozenset({"count"}))
        scope.result, scope.depth = kind, int(name != "program")
        lines = []
        if self.random.random() < 0.5:
            lines.append(f"items = [{self.hole('float', scope, 0)}]")
            scope.add("list", "items")
        lines += self.block(scope, length)
        if recursive:
            call = name + self.fill([ARGUMENTS.replace("{count}", "count - 1")], scope, 0)
            lines += ["if count <= 0:", f"    return {self.result(scope)}"]
            lines += [f"{self.target(kind, scope)} = {call}", *self.block(scope, 1)]
        return [f"def {name}({', '.join(PARAMETERS)}):", *indent([*lines, f"return {self.result(scope)}"])]

    def module(self):
        picks = [self.random.randrange(-self.size, self.size) for _ in range(2)]
        shuffle = [self.random.randrange(self.size) for _ in range(self.size)]
        parts = [PRELUDE.format(size=self.size, picks=[*picks, self.random.choice([picks[0], 1])], shuffle=shuffle)]
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            name, kind = self.fresh("helper"), self.random.choice(["float", "float", "small", "large", "pair"])
            lines = self.function(name, kind, self.random.randint(1, 2), recursive=self.random.random() < 0.35)
            parts.append("\n".join(lines) + "\n")
            self.helpers.append((name, kind))
        return "\n\n".join([*parts, "\n".join(self.function("program", "float", self.length)) + "\n"])


# In a template, `{kind}` is an expression, `{@kind}` a variable, `{c}` a constant, and `{i3}` or `{isize}` an index.
NAMED_KINDS = ("list", "pair", "function")
ARGUMENTS = "({float}, {small place}, {large place}, {@matrix}, {@state}, {count})"

PLACES = {
    "small place": [
        *["{@small}"] * 4,
        *("{@state}.vector", "{@large}[{window}]", "{@matrix}[:, {isize}]", "{@small}[::-1]", "{@pair}[1]"),
    ],
    "large place": [*["{@large}"] * 4, "{@matrix}[{i3}]", "{@large}[::-1]"],
    "float place": ["{@small}[{i3}]", "{@large}[{isize}]", "{@matrix}[{i3}, {isize}]", "{@state}.level", "{@list}[-1]"],
}

SIMPLE = {
    "float": [*["{@float}"] * 4, *["{float place}"] * 3, "{c}", "{@pair}[0]", "{@list}[0]"],
    "small": ["{small place}"],
    "large": ["{large place}"],
    "matrix": ["{@matrix}"],
    "state": ["{@state}"],
    "int": ["{@int}", "{@int} + 1", "2 * {@int} + {@int}"],
    "list": ["{@list}", "[{float}]"],
    "pair": ["({float}, {small})"],
    "condition": ["{float} > {c}", "{float} < {float} + {c}", "{@int} % 2 == 0", "{float} < -{c}", "{@int} > 1"],
}

COMPOUND = {
    "float": [
        *("({float} + {float})", "({float} - {c} * {float})", "({float} * {float})", "({float} * {float})"),
        *("({float} / (1.5 + {float} ** 2))", "math.sin({float})", "np.cos({float})", "math.tanh({float})"),
        *("math.exp(-({float} ** 2))", "math.log(1.5 + {float} ** 2)", "math.sqrt({c} + {float} ** 2)"),
        *("abs({float} - {c})", "max({float}, {float} - {c})", "min({float}, {c})", "({c} * {@int} * {float})"),
        *("({float} if {condition} else {float})", "({c} * np.sum({small}))", "np.mean({large})"),
        *("({c} * ({small} @ {small}))", "(0.2 * np.dot({large}, {large}))", "np.linalg.norm({small} + {c})"),
        *("np.max({large} + WEIGHTS)", "{@state}.energy({float})", "(sum({@list}) / len({@list}))"),
        *("{@function}({float})", "{@function}({float})", "{@function}({float})"),
    ],
    "small": [
        *("({small} * {small})", "({small} - {float})", "({float} * {small} + {small})", "np.sin({small})"),
        *("np.array([{float}, {float}, {float}])", "{large}[PICKS]", "{small}.copy()", "np.zeros(3)"),
        *("(0.2 * {matrix} @ {large})", "{matrix}.mean(axis=1)", "np.where({small} > {c}, {small}, {float})"),
        *("np.full(3, {float})", "({small} if {condition} else {small})", "{small place}", "{small place}"),
    ],
    "large": [
        *(
            "({large} * {large})",
            "({large} + {float} * WEIGHTS)",
            "np.tanh({large})",
            "({large} / (2.0 + {large} ** 2))",
        ),
        *("{large}[SHUFFLE]", "{large}.copy()", "(0.5 * {small} @ {matrix})", "(0.5 * np.sum({matrix}, axis=0))"),
        *("np.maximum({large}, {c})", "np.exp(-({large} ** 2))", "np.ones(SIZE)", "{large place}", "{large place}"),
    ],
    "matrix": [
        *("({small}[:, None] * {large})", "np.sin({matrix} + {large})", "{matrix}[::-1]", "{matrix}[:, ::-1]"),
        *("({float} * {matrix})", "{matrix}.T.copy().T"),
    ],
    "state": ["State({float}, {small})"],
    "int": ["({@int} * 3 + 1) % 7", "{@int} // 2", "len({@list})", "math.floor(3.0 * abs(math.sin({float} + {c})))"],
    "list": ["[{float}, {float}]", "[math.sin(each) * {@float} for each in {@list}]"],
    "pair": ["({float}, {small})"],
    "condition": ["({condition} and {condition})", "({condition} or {condition})", "not {condition}", "{condition}"],
}

UPDATES = {
    "float": [" += {c} * {float}", " *= math.cos({float})"],
    "small": [" -= {c} * {small}", " *= {float}"],
    "large": [" += {c} * {large}", " *= {large}"],
}

WRITES = [
    *("{float place} = {float}", "{float place} = {float}", "{float place} += {float}", "{float place} *= {float}"),
    *("{small place}[:] = {small}", "{@large}[{window}] = {small}", "{@large}[{window}] = {float}"),
    *("{@large}[1:] = {@large}[:-1]", "{@large}[:-2] += {c} * {@large}[2:]", "{@large}[1:] -= {@large}[:-1]"),
    *("{small place}[:] *= {small}", "{large place}[:] += {large}", "{large place}[...] = {large}"),
    *("{@state}.vector += {small}", "{@state}.vector = {small}", "{@state}.relax({float})"),
    *("{@large}[PICKS] = {small}", "{@large}[PICKS] += {small}", "{@matrix}[{i3}] = {large}"),
    *("{@matrix}[:, {isize}] -= {small}", "{@matrix}[1:] *= {large}", "{@matrix}[:] /= 1.5 + {float} ** 2"),
    *("{@list}.append({float})", "{@list}.append({float})", "{@list}.append({float})"),
]

SUMMARIES = {
    "float": "math.sin({})",
    "small": "np.sin({0}[0] + {0}[1] * {0}[2])",
    "large": "np.sum(np.sin({}) * WEIGHTS)",
    "matrix": "np.mean(np.cos({} + WEIGHTS))",
    "state": "math.tanh({}.energy(0.5))",
    "list": "math.sin(sum({}))",
    "pair": "np.sin({0}[0] * {0}[1][1])",
}


def generate(seed):
    """The text of a module with `program(*PARAMETERS)`, and `flat(point, count)`, which calls it on one vector."""
    return Generator(seed).module()
