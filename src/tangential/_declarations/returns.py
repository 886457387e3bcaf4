"""What the text of a rule shows about its result before it has run."""

import ast
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

from tangential._protocols.hints import class_of, unwrap

from .annotations import evaluate, scope_of
from .pairs import PAIRS
from .sites import definition_of, look_up

_NEVER_A_PAIR = (ast.Tuple, ast.List, ast.Dict, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Lambda, ast.Compare)


class LinearMap(NamedTuple):
    """What is known of a differential or a pullback."""

    parameters: tuple[Any, ...] | None
    """The annotations of its parameters, or None if it takes any number."""
    result: Any
    optional: int = 0
    """How many of the last parameters have defaults."""

    @property
    def hint(self) -> Any:
        required = ... if self.parameters is None else list(self.parameters[: len(self.parameters) - self.optional])
        return Callable[required, self.result]


class Return(NamedTuple):
    kind: str | None
    """None if it is certainly neither pair."""
    text: str
    linear_map: LinearMap | None = None


def annotated_map(hint: Any) -> LinearMap | None:
    hint = unwrap(hint)
    if class_of(hint) is not Callable or not get_args(hint):  # type: ignore[comparison-overlap]
        return None
    parameters, result = get_args(hint)
    return LinearMap(tuple(parameters) if isinstance(parameters, list) else None, result)


def visible_returns(rule: Any) -> list[Return]:
    """Those of a rule's results whose kind its syntax decides."""
    definition = definition_of(rule)
    if definition is None:
        return []
    names = {name: value for name, value in scope_of(rule).items() if name not in rule.__code__.co_varnames}
    found = []
    for node in _results(definition):
        if isinstance(node, _NEVER_A_PAIR):
            found.append(Return(None, ast.unparse(node)))
        elif isinstance(node, ast.Call):
            called = look_up(node.func.value if isinstance(node.func, ast.Subscript) else node.func, names)
            for kind in (kind for kind, pair in PAIRS.items() if called is pair):
                given = [*node.args[1:2], *(keyword.value for keyword in node.keywords if keyword.arg == kind)]
                found.append(
                    Return(kind, ast.unparse(node), _written_map(given[0], definition, names) if given else None)
                )
    return found


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Everything in a function's body, without the bodies of the functions inside it."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from _own_nodes(child)


def _results(definition: ast.FunctionDef | ast.Lambda) -> list[ast.expr]:
    if isinstance(definition, ast.Lambda):
        return [definition.body]
    return [node.value or ast.Constant(None) for node in _own_nodes(definition) if isinstance(node, ast.Return)]


def _written_map(node: ast.AST, rule: ast.AST, names: dict[str, Any]) -> LinearMap | None:
    if isinstance(node, ast.Name):
        name, inside = node.id, list(_own_nodes(rule))
        definitions = [each for each in inside if isinstance(each, ast.FunctionDef) and each.name == name]
        rebound = any(
            isinstance(each, ast.Name) and each.id == name and isinstance(each.ctx, ast.Store) for each in inside
        )
        if len(definitions) != 1 or rebound or definitions[0].decorator_list:
            return None
        node = definitions[0]
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return None
    written = node.args.posonlyargs + node.args.args
    parameters = tuple(evaluate(each.annotation, names) if each.annotation else Any for each in written)
    result = evaluate(node.returns, names) if isinstance(node, ast.FunctionDef) and node.returns else Any
    for returned in _results(node) if result is Any else ():
        if isinstance(returned, ast.Tuple) and not any(isinstance(item, ast.Starred) for item in returned.elts):
            result = tuple[(Any,) * len(returned.elts)]  # type: ignore[misc]
    return LinearMap(None if node.args.vararg else parameters, result, len(node.args.defaults))
