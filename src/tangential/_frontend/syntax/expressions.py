"""Tracing expressions."""

from __future__ import annotations

import ast
import inspect
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tangential._frontend.data_model import containers, dicts, identities, iteration, objects, operators
from tangential._frontend.foreign import foreign
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import failures, flow
from tangential._frontend.machine.new_containers import new_list
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls, frames, generators, memory_order
from tangential._frontend.values.compounds import Closure, Method
from tangential._frontend.values.numbers import boolean
from tangential._frontend.values.queries import is_dict, is_instance, is_known
from tangential._frontend.values.stand_ins import UNBOUND, Array, Marker, Reference, Variant
from tangential._ir.nodes import FALSE, TRUE, Value
from tangential._library.python import prelude

# The special method of each.
OPERATORS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"}
OPERATORS |= {ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul"}
OPERATORS |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"}
OPERATORS |= {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
OPERATORS |= {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


def evaluate(trace: Trace, node: Any) -> Any:
    return _HANDLERS.get(type(node), _unsupported)(trace, node)


def _unsupported(trace: Trace, node: ast.expr) -> None:
    frames.locate(trace, node)
    trace.refuse(f"the expression `{ast.unparse(node)}` is not supported", "write it another way")


def test(trace: Trace, node: ast.expr) -> Value:
    """The truth of an expression, without the value that `and` or `or` would give."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return trace.builder.invert(test(trace, node.operand))
    if not isinstance(node, ast.BoolOp):
        value = evaluate(trace, node)
        frames.locate(trace, node)
        return TRUE if value is True else FALSE if value is False else operators.truth(trace, value)
    result = test(trace, node.values[0])
    for operand in node.values[1:]:
        result = _short_circuit(trace, isinstance(node.op, ast.And), result, operand)
    return result


def _short_circuit(trace: Trace, both: bool, first: Value, second: ast.expr) -> Value:
    """The result is spelled with `and` or `or`, so that a branch on it learns about `first`."""
    if first.constant is not None:
        return test(trace, second) if first.constant is both else first
    builder = trace.builder
    needed = first if both else builder.invert(first)
    rest = flow.branch(trace, needed, lambda: boolean(test(trace, second)), lambda: not both)
    return builder.scalar("and" if both else "or", first, operators.truth(trace, rest))


def _boolean_operation(trace: Trace, node: ast.BoolOp, position: int = 0) -> Any:
    value = evaluate(trace, node.values[position])
    if position == len(node.values) - 1:
        return value
    frames.locate(trace, node)

    def decide(one: Any) -> Any:
        holds = operators.truth(trace, one)
        goes_on = holds if isinstance(node.op, ast.And) else trace.builder.invert(holds)
        return flow.branch(trace, goes_on, lambda: _boolean_operation(trace, node, position + 1), lambda: one)

    return flow.split(trace, value, decide)


def _operate(trace: Trace, operator: ast.AST, *operands: Any) -> Any:
    name = OPERATORS[type(operator)]
    result = (operators.binary if len(operands) == 2 else operators.unary)(trace, name, *operands)
    return memory_order.of_operator(trace, name, operands, result) if type(result) is Array else result


def _compare_once(trace: Trace, operator: ast.cmpop, left: Any, right: Any) -> Any:
    if type(operator) in OPERATORS:
        return _operate(trace, operator, left, right)
    if isinstance(operator, (ast.Is, ast.IsNot)):
        holds = identities.is_identical(trace, left, right)
    else:
        holds = operators.truth(trace, operators.contains(trace, right, left))
    return boolean(holds if isinstance(operator, (ast.Is, ast.In)) else trace.builder.invert(holds))


def _compare(trace: Trace, node: ast.Compare, position: int = 0, left: Any = None) -> Any:
    left, operand = left if position else evaluate(trace, node.left), node.comparators[position]
    is_literal = isinstance(operand, ast.Set) and isinstance(node.ops[position], ast.In | ast.NotIn)
    right = _items(trace, operand.elts) if is_literal else evaluate(trace, operand)  # type: ignore[attr-defined]
    frames.locate(trace, node)
    result = _compare_once(trace, node.ops[position], left, right)
    if position == len(node.ops) - 1:
        return result
    holds = operators.truth(trace, result)
    return flow.branch(trace, holds, lambda: _compare(trace, node, position + 1, right), lambda: result)


def _binary(trace: Trace, node: ast.BinOp) -> Any:
    # A long sum nests to the left, as deeply as it has terms.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = evaluate(trace, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(trace, link.right)
        frames.locate(trace, link)
        value = _operate(trace, link.op, value, right)
    return value


def _unary(trace: Trace, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return boolean(test(trace, node))
    value = evaluate(trace, node.operand)
    frames.locate(trace, node)
    return _operate(trace, node.op, value)


def _conditional(trace: Trace, node: ast.IfExp) -> Any:
    condition = test(trace, node.test)
    frames.locate(trace, node)
    return flow.branch(trace, condition, lambda: evaluate(trace, node.body), lambda: evaluate(trace, node.orelse))


def _name(trace: Trace, node: ast.Name) -> Any:
    frame = trace.here.frame
    value = frame.variables.fields.get(node.id, UNBOUND)
    if type(value) is Variant or type(value) is Marker:
        frames.locate(trace, node)
        return frame.definition.fixed.get(node.id) or frames.load(trace, node.id)
    return value


def _named(trace: Trace, node: ast.NamedExpr) -> Any:
    value = evaluate(trace, node.value)
    frames.store(trace, node.target.id, value)
    return value


def _attribute(trace: Trace, node: ast.Attribute) -> Any:
    owner = evaluate(trace, node.value)
    frames.locate(trace, node)
    if type(owner) is Array:
        memory_order.note_attribute(trace, owner, node.attr)
    return objects.get_attribute(trace, owner, trace.here.frame.definition.mangled(node.attr))


def _subscript(trace: Trace, node: ast.Subscript) -> Any:
    owner, index = evaluate(trace, node.value), evaluate(trace, node.slice)
    frames.locate(trace, node)
    item = containers.get_item(trace, owner, index)
    return memory_order.of_operator(trace, "getitem", (owner, index), item) if type(owner) is Array else item


def _slice(trace: Trace, node: ast.Slice) -> slice:
    start, stop = node.lower and evaluate(trace, node.lower), node.upper and evaluate(trace, node.upper)
    return slice(start, stop, node.step and evaluate(trace, node.step))


def _items(trace: Trace, nodes: list[ast.expr]) -> tuple[Any, ...]:
    items: list[Any] = []
    for node in nodes:
        if type(node) is ast.Starred:
            value = evaluate(trace, node.value)
            frames.locate(trace, node)
            items += iteration.unpack(trace, value)
        else:
            items.append(_HANDLERS.get(type(node), _unsupported)(trace, node))
    return tuple(items)


def _list(trace: Trace, node: ast.List) -> Any:
    first = next((place for place, item in enumerate(node.elts) if isinstance(item, ast.Starred)), len(node.elts))
    items = _items(trace, node.elts[:first])
    frames.locate(trace, node)
    result = new_list(trace, items)
    for item in node.elts[first:]:
        value = evaluate(trace, item.value if isinstance(item, ast.Starred) else item)
        frames.locate(trace, item)
        (containers.extend if isinstance(item, ast.Starred) else containers.append)(trace, result, value)
    return result


def _set(trace: Trace, node: ast.Set) -> Any:
    items = _items(trace, node.elts)
    frames.locate(trace, node)
    return calls.call(trace, set, (items,))


def _dict(trace: Trace, node: ast.Dict) -> Any:
    pairs: list[tuple[Any, Any]] = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is not None:
            pairs.append((evaluate(trace, key), evaluate(trace, value)))
        elif is_dict(source := evaluate(trace, value)):
            pairs += dicts.ordered_entries(trace, source).items()
        else:
            pairs.append((dicts.UNPACKED, calls.call(trace, dict, (source,))))
    frames.locate(trace, node)
    return dicts.from_pairs(trace, pairs)


def _collects_keywords(function: Any) -> bool:
    """Whether the callee can tell in which order its keywords came."""
    function = function.parts[0] if isinstance(function, Method) else function
    code = function.label.code if isinstance(function, Closure) else getattr(function, "__code__", None)
    return bool(code.co_flags & inspect.CO_VARKEYWORDS) if code else function is dict or function is OrderedDict


def _call(trace: Trace, node: ast.Call) -> Any:
    function, keywords = evaluate(trace, node.func), {}
    arguments: tuple[Any, ...]
    if len(node.args) == 1 and type(node.args[0]) is ast.Starred and any(function is f for f in (zip, max, min)):
        rows = containers.list_of(trace, evaluate(trace, node.args[0].value))
        if isinstance(rows, Reference) and (function is not zip or not node.keywords):
            function, arguments = prelude.columns_of if function is zip else function, (rows,)
        else:
            arguments = iteration.unpack(trace, rows)
    else:
        arguments = _items(trace, node.args)
    for keyword in node.keywords:
        value = evaluate(trace, keyword.value)
        if not keyword.arg and is_instance(value) and objects.special_method(trace, value, "keys"):
            value = calls.call(trace, dict, (value,))
        read = dicts.ordered_entries if is_dict(value) and _collects_keywords(function) else dicts.entries
        for name, item in ({keyword.arg: value} if keyword.arg else read(trace, value)).items():
            if name in keywords:
                failures.fail(trace, TypeError, f"got multiple values for keyword argument '{name}'")
            keywords[name] = item
    frames.locate(trace, node)
    result = calls.call(trace, function, arguments, keywords)
    return memory_order.of_call(trace, node, function, arguments, keywords, result)


def define(trace: Trace, node: ast.FunctionDef | ast.Lambda) -> Closure:
    defaults = tuple(evaluate(trace, default) for default in node.args.defaults)
    keyword_defaults = tuple(evaluate(trace, default) for default in node.args.kw_defaults if default)
    return frames.make_closure(trace, node, defaults, keyword_defaults)


def _formatted(trace: Trace, node: ast.JoinedStr) -> Any:
    pieces = []
    for piece in node.values:
        if isinstance(piece, ast.FormattedValue):
            value = evaluate(trace, piece.value)
            pieces.append((value, piece.conversion, evaluate(trace, piece.format_spec) if piece.format_spec else ""))
        else:
            pieces.append((evaluate(trace, piece), -1, ""))
    frames.locate(trace, node)
    if is_known(tuple(pieces)):
        return evaluate_now(trace, _format, tuple(pieces))
    return foreign.convert(trace, str, *pieces, by=_format)


def _format(*pieces: tuple[Any, int, str]) -> str:
    conversions: dict[int, Callable[[Any], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii, -1: lambda x: x}
    return "".join(format(conversions[conversion](value), specification) for value, conversion, specification in pieces)


def _yield(trace: Trace, node: ast.Yield | ast.YieldFrom) -> None:
    value = node.value and evaluate(trace, node.value)
    frames.locate(trace, node)
    consumer = trace.here.frame.consumer
    if isinstance(node, ast.Yield):
        consumer.take(value)
    else:
        iteration.iterate(trace, value, consumer.take, consumer.assigned)


_HANDLERS: dict[type, Callable[[Trace, Any], Any]] = {
    ast.Constant: lambda trace, node: node.value,
    ast.Name: _name,
    ast.NamedExpr: _named,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean_operation,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.Lambda: define,
    ast.Tuple: lambda trace, node: _items(trace, node.elts),
    ast.List: _list,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.JoinedStr: _formatted,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
        lambda trace, node: generators.comprehension(trace, node),
    ),
}
