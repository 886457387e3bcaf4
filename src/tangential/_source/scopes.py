"""What is known about a function from its text alone: where each name lives, and for how long it is needed."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

Names = frozenset[str]
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
READ_THE_FRAME = frozenset({"locals", "vars", "dir", "eval", "exec", "super"})
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
# These exhaust a generator expression before they return.
_CONSUMERS = frozenset({"sum", "min", "max", "any", "all", "tuple", "list", "dict", "sorted", "prod", "fsum"})


class Scope:
    """A function or a comprehension. An `inline` one runs at once, so it uses its parent's variables with no cells."""

    def __init__(self, node: Any, inline: bool = False) -> None:
        self.node, self.inline = node, inline
        self.children: dict[ast.AST, Scope] = {}
        self.explicit_globals: set[str] = set()
        self.is_generator = False
        self._used: set[str] = set()
        self._bound: set[str] = set()
        self._passed_up: set[str] = set()
        self._captured: set[str] = set()
        self.parameters: tuple[str, ...] = ()
        if isinstance(node, COMPREHENSIONS):
            roots = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.comprehension)]
            for position, clause in enumerate(node.generators):
                roots += [clause.target, *clause.ifs, *([clause.iter] if position else [])]
        else:
            given = node.args
            parameters = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
            self.parameters = tuple(parameter.arg for parameter in parameters if parameter)
            roots = node.body if isinstance(node.body, list) else [node.body]
        self._scan(roots)
        self.local = frozenset((self._bound - self._passed_up - self.explicit_globals).union(self.parameters))
        self.cells = self.local & self._captured
        self.plain = self.local - self.cells
        self.free = frozenset((self._used | self._captured | self._passed_up) - self.local - self.explicit_globals)

    def _scan(self, pending: list[Any]) -> None:
        pending, immediate = list(pending), set()
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                (self._used if isinstance(node.ctx, ast.Load) else self._bound).add(node.id)
                if node.id == "super":
                    self._used.add("__class__")
            elif type(node) is ast.BinOp:  # most of a long formula
                pending += node.left, node.right
            elif isinstance(node, _FUNCTIONS + COMPREHENSIONS):
                inline = isinstance(node, COMPREHENSIONS) and (type(node) is not ast.GeneratorExp or node in immediate)
                pending += self._add_child(node, inline)
            else:
                if isinstance(node, ast.Call) and len(node.args) == 1:
                    if getattr(node.func, "id", getattr(node.func, "attr", None)) in _CONSUMERS:
                        immediate.add(node.args[0])
                elif isinstance(node, ast.NamedExpr) and isinstance(self.node, COMPREHENSIONS):
                    self._passed_up.add(node.target.id)
                elif isinstance(node, ast.Global | ast.Nonlocal):
                    (self.explicit_globals if isinstance(node, ast.Global) else self._passed_up).update(node.names)
                elif isinstance(node, ast.Yield | ast.YieldFrom):
                    self.is_generator = True
                self._bound.update(_names_bound_by(node))
                pending += ast.iter_child_nodes(node)

    def _add_child(self, node: Any, inline: bool) -> list[Any]:
        """Returns the parts of the node that this scope evaluates."""
        child = self.children[node] = Scope(node, inline)
        (self._used if inline else self._captured).update(child.free)
        self._captured |= child._captured - child.local
        if isinstance(node, COMPREHENSIONS):
            (self._passed_up if isinstance(self.node, COMPREHENSIONS) else self._bound).update(child._passed_up)
            return [node.generators[0].iter]
        self._bound.update(_names_bound_by(node))
        return [*getattr(node, "decorator_list", ()), *node.args.defaults, *filter(None, node.args.kw_defaults)]

    @functools.cached_property
    def cleans_up_after_yield(self) -> bool:
        """Whether closing the generator may run any of its code."""
        blocks = (each for each in ast.walk(self.node) if isinstance(each, ast.With | ast.Try))
        closing = (each for each in blocks if isinstance(each, ast.With) or each.finalbody)
        return any(isinstance(inner, ast.Yield | ast.YieldFrom) for each in closing for inner in ast.walk(each))

    @functools.cached_property
    def liveness(self) -> Liveness:
        body = self.node.body if isinstance(self.node, ast.FunctionDef) else []
        return Liveness(body, frozenset(self.parameters[:1] if "super" in self._used else ()))

    @functools.cached_property
    def read_before_set(self) -> list[str]:
        """The locals that some path may read before it assigns them."""
        return sorted(self.liveness.on_entry & self.plain - {*self.parameters})


def _names_bound_by(node: ast.AST) -> Iterator[str]:
    """Other than through a `Name`."""
    if isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
        yield name


@functools.lru_cache(maxsize=4096)
def scope_of(node: ast.AST) -> Scope:
    return Scope(node)


@functools.lru_cache(maxsize=4096)
def assigned_in(node: ast.AST) -> dict[str, bool]:
    """The names that a statement assigns, and whether each is bound anew rather than only updated in place."""
    names: dict[str, bool] = {}
    updated = set()
    for inner in ast.walk(node):
        if isinstance(inner, ast.AugAssign):
            updated.add(inner.target)
        elif isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            names[inner.id] = names.get(inner.id, False) or inner not in updated
        else:
            names.update(dict.fromkeys(_names_bound_by(inner), True))
    return names


def _names_in(nodes: Iterable[Any]) -> list[ast.Name]:
    """This takes a quarter of the time of `ast.walk`."""
    found, pending = [], list(nodes)
    for node in pending:
        if type(node) is ast.Name:
            found.append(node)
        elif type(node) is list:
            pending += node
        elif isinstance(node, ast.AST):
            pending += [getattr(node, field, None) for field in node._fields]
    return found


def _uses(*nodes: Any) -> Names:
    return frozenset([name.id for name in _names_in(nodes) if type(name.ctx) is not ast.Store])


def _overwritten(targets: Iterable[ast.AST]) -> Names:
    return frozenset([name.id for name in _names_in(targets) if type(name.ctx) is ast.Store])


class Liveness:
    """The variables that may yet be read. Dropping the rest keeps them from meeting at joins."""

    def __init__(self, body: list[ast.stmt], always: Names) -> None:
        self.after: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}
        self._exposed: dict[ast.AST, Names] = {}
        self._loops: list[tuple[Names, Names]] = []
        self._always = always
        self._recording = True
        self.on_entry = self._block(body, frozenset())

    def _block(self, statements: list[ast.stmt], live: Names) -> Names:
        for statement in reversed(statements):
            live = self._statement(statement, live | self._always if self._always else live)
        return live | self._always

    def _statement(self, node: Any, live: Names) -> Names:
        if isinstance(node, ast.Assign):
            return live - _overwritten(node.targets) | _uses(node)
        if isinstance(node, ast.If | ast.For | ast.While | ast.Try | ast.Match | ast.With) and self._recording:
            self.after[node] = live
        if isinstance(node, ast.If):
            return _uses(node.test) | self._block(node.body, live) | self._block(node.orelse, live)
        if isinstance(node, ast.For | ast.While):
            return self._loop(node, live)
        if isinstance(node, ast.Break | ast.Continue):
            return self._loops[-1][isinstance(node, ast.Continue)]
        if isinstance(node, ast.Return | ast.Raise):
            return _uses(node)
        if isinstance(node, ast.Try | ast.With):
            outer = self._always
            self._always |= _uses(*getattr(node, "finalbody", ()))
            ending = self._block(getattr(node, "finalbody", []), live) | live
            caught = [_uses(h.type) | self._block(h.body, ending) - {h.name} for h in getattr(node, "handlers", ())]
            ending = self._block(getattr(node, "orelse", []), ending)
            self._always = self._always.union(*caught, live if isinstance(node, ast.With) else ())
            live = self._block(node.body, ending) | _uses(*getattr(node, "items", ()))
            self._always = outer
            return live
        if isinstance(node, ast.Match):
            cases = (_uses(case.pattern, case.guard) | self._block(case.body, live) for case in node.cases)
            return live.union(_uses(node.subject), *cases)
        if isinstance(node, ast.AugAssign):
            return live | _uses(node) | _overwritten([node.target])
        if isinstance(node, ast.AnnAssign) and node.value is not None:
            live -= _overwritten([node.target])
        return live | _uses(node)

    def _loop(self, node: ast.For | ast.While, live: Names) -> Names:
        def through_body(after: Names, head: Names) -> Names:
            self._loops.append((after, head))
            entry = self._block(node.body, head)
            self._loops.pop()
            if isinstance(node, ast.While):
                return entry | _uses(node.test)
            return entry - _overwritten([node.target]) | _uses(node.target)

        if node not in self._exposed:
            recording, self._recording = self._recording, False
            self._exposed[node] = through_body(frozenset(), frozenset())
            self._recording = recording
        head = self._exposed[node] | self._block(node.orelse, live) | live
        if self._recording:
            self.at_head[node] = head
            through_body(live, head)
        return head | _uses(node.iter) if isinstance(node, ast.For) else head


@dataclass(eq=False)
class Definition:
    """A scope in its module. `enclosed` names the cells that it takes from the functions around it."""

    scope: Scope
    code: CodeType
    globals: dict[str, Any]
    enclosed: tuple[str, ...]

    def __post_init__(self) -> None:
        module = str(self.globals.get("__name__"))
        self.is_library = module.startswith("tangential._")
        self.is_numpy = module.startswith("tangential._library.") and not module.startswith("tangential._library.py")
        self.fixed: dict[str, Any] = {}  # the library's globals and builtins that stand for themselves, once read
        self._children: dict[ast.AST, Definition] = {}
        path = self.code.co_qualname.split(".")
        classes = [name for name, following in itertools.pairwise(path) if "<" not in name + following]
        self._private_prefix = "_" + classes[-1].lstrip("_") if classes else ""

    def mangled(self, name: str) -> str:
        return self._private_prefix + name if name.startswith("__") and not name.endswith("__") else name

    def child(self, node: Any) -> Definition:
        if node not in self._children:
            scope = self.scope.children[node]
            visible = self.scope.local.union(self.enclosed)
            enclosed = tuple(sorted(scope.free & visible))
            self._children[node] = Definition(scope, self._code_of(node), self.globals, enclosed)
        return self._children[node]

    def _code_of(self, node: Any) -> CodeType:
        """A comprehension may have no code of its own, and does not need any."""
        if isinstance(node, COMPREHENSIONS):
            return self.code
        name, line = getattr(node, "name", "<lambda>"), (*getattr(node, "decorator_list", ()), node)[0].lineno
        found, pending = [], [self.code]
        for code in pending:
            pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
            found += [code] * (code is not self.code and code.co_name == name)
        start = (node.body.lineno, node.body.col_offset) if isinstance(node, ast.Lambda) else None

        def distance(code: CodeType) -> tuple[int, bool]:
            starts = {(first, column) for first, _, column, _ in code.co_positions()}
            return abs(code.co_firstlineno - line), start not in starts

        return min(found, key=distance, default=self.code)
