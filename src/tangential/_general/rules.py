"""The user's rules and declarations, and the helpers that change a derivative."""

from __future__ import annotations

import copy
import functools
import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations import Rule, ValueWithPullback, applicable_rules, check_declared, registry
from tangential._declarations.helpers import checkpointed, with_derivative, without_derivative
from tangential._declarations.interfaces import place_of_default
from tangential._declarations.storage import key_of
from tangential._diagnostics import DifferentiationError, TangentShapeError
from tangential._frontend.running import python_rules
from tangential._frontend.running.handlers import name_of
from tangential._general.leaves.charts import Chart, copied
from tangential._general.linearizing import Linearization
from tangential._general.running import foreign, swapping
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import hook
from tangential._general.running.table import leaf, passes
from tangential._general.seeding import contents_of
from tangential._general.selection import Selected
from tangential._general.state.places import Loss, Place, refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.tape import weights
from tangential._protocols import FieldRole, is_mutable
from tangential._protocols.graph import Node

leaf(checkpointed)(passes)


def _written_through() -> Loss:
    message = "a value is written to while a rule or a helper has given it a second name with another derivative"
    return refusal("write-through", message, "write to a copy")


def _link(run: Run, new: Any, old: Any) -> None:
    if isinstance(new, np.ndarray):
        run.shadows.link(new, old, loss := _written_through())
        run.shadows.link(old, new, loss)


class _Memory:
    """An array's, which a view of this hides from the shadows."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


@leaf(without_derivative)
def _without_derivative(run: Run, _: Any, /, x: Any) -> Any:
    if not Reach(run.shadows, [x]).is_active:
        return x
    run.departs = True

    def constant(leaf: Node) -> Any:
        if type(leaf.value) is not np.ndarray:
            return copied(leaf.value)
        run.shadows.link(view := np.asarray(_Memory(leaf.value)), leaf.value, _written_through())
        return view

    with suspended():
        if (chart := Chart(x)).root is None:  # such as a DataFrame
            return copy.deepcopy(x)
        result = chart.rebuilt(constant, functools.partial(_watch, run))
        if run.holds_constants or not run.recording.is_replay:
            first = run.recording.call(without_derivative, lambda: result, may_repeat=True)
            return first if run.holds_constants and Chart(first).ends == chart.ends else result
        return result


def _watch(run: Run, node: Node, new: Any) -> None:
    """The copy of a container must stay as it is, since the original would not follow."""
    if node.children is not None and is_mutable(new):
        run.unwritten.append((new, contents_of(new), _written_through()))


@leaf(with_derivative)
def _with_derivative(run: Run, _: Any, /, x: Any, hook: Callable[[Any], Any]) -> Any:
    if not Reach(run.shadows, [x]).is_active:
        return x
    chart, place, run.departs, run.tape.is_reverse_only = Chart(x), Place.here(), True, True

    def complain(detail: str) -> DifferentiationError:
        message = f"the hook of `with_derivative` does not return a tangent like the one that it is given: {detail}"
        return TangentShapeError("hook-result", message, place.location(), "return the tangent, changed or not")

    def push(_: np.ndarray) -> Any:
        message = "`with_derivative` changes the reverse pass, and has no meaning in forward mode"
        raise Loss("forward-hook", message, "use tg.gradient or tg.pullback, or register a rule", place).error()

    def pull(tangent: np.ndarray) -> list[np.ndarray]:
        return [chart.vector(chart.leaves_of(python_rules.run_hook(complain, hook, chart.tangent(tangent))))]

    with suspended():
        port = run.tape.record(np.zeros(chart.size), [chart.port(run)], push, pull)
        result = chart.attach(run, port, functools.partial(_watch, run))
        for new, old in zip(Chart(result).leaves, chart.leaves, strict=True):
            _link(run, new.value, old.value)
        return result


class _Call:
    """Its values are in the order of the original's parameters."""

    def __init__(self, run: Run, function: Any, signature: inspect.Signature, arguments: Any, keywords: Any) -> None:
        bound = signature.bind(*arguments, **keywords)
        for name in signature.parameters.keys() - bound.arguments.keys():
            if (place := place_of_default(function, name)) is not None:
                defaults = function.__defaults__ if isinstance(place, int) else function.__kwdefaults__
                bound.arguments[name] = defaults[place]
        bound.apply_defaults()
        self.count, self.names, self.values = (
            len(bound.args),
            tuple(bound.kwargs),
            [*bound.args, *bound.kwargs.values()],
        )
        self.active = [at for at, value in enumerate(self.values) if Reach(run.shadows, [value]).is_active]

    def apply(self, function: Any, changes: dict[int, Any]) -> Any:
        values = list((dict(enumerate(self.values)) | changes).values())
        return function(*values[: self.count], **dict(zip(self.names, values[self.count :], strict=True)))

    def positions(self, rule: Rule) -> list[int]:
        return [at % len(self.values) for at in rule.positions(self.values) if at < len(self.values)]


@hook
def call_declared(run: Run, function: Any, body: Any, without_rules: Any, /, *arguments: Any, **keywords: Any) -> Any:
    rules = [rule for rule in registry.rules.get(key_of(function), ()) if not rule.builtin]
    declarations = registry.declarations.get(key_of(function), ())
    signature = rules[0].signature if rules else inspect.Signature(declarations[0].parameters.interface.parameters)
    try:
        with suspended():
            call = _Call(run, function, signature, arguments, keywords)
            skipped = getattr(function, "__name__", None) == "__init__"
            check_declared(function, call.values, call.active[skipped and 0 in call.active :], None)
            rules = applicable_rules(function, call.values) if rules else []
    except DifferentiationError as error:
        run.refusal = refusal(error.code, error.message, error._fix)
        rules = []
    except TypeError:  # the rule does not take these arguments
        return foreign.call(run, body, *arguments, **keywords)
    if not rules or rules[0].builtin or rules[0].target is run.transposed:
        return without_rules()(*arguments, **keywords)
    if not call.active:
        is_hidden = Reach(run.shadows, [body]).is_active
        return (functools.partial(foreign.call, run, body) if is_hidden else without_rules())(*arguments, **keywords)
    with swapping.paused():
        return _by_rules(run, call, rules, body)


def _by_rules(run: Run, call: _Call, rules: list[Rule], body: Any) -> Any:
    run.departs, name, chosen, left = True, name_of(rules[0].target), [], set(call.active)
    run.calls["by a rule", name] += 1
    for rule in rules:
        if fresh := left.intersection(call.positions(rule)):
            chosen.append((rule, fresh))
            left -= fresh
    if left or Reach(run.shadows, [body, *(rule.function for rule in rules)]).is_active:
        message = f"`{name}` depends on a differentiated value that no rule of it covers"
        loss = refusal("outside-rule", message, "add it to the rule's `wrt`, or pass it through tg.without_derivative")
        return foreign.denied(run, call.apply(body, {}), (), loss)
    functions = body, *(rule.function for rule in rules)
    foreign.note_writes(run, Reach(run.shadows, [*functions, *call.values, np.random.random, random.random]))
    parts = []
    for rule, fresh in chosen:
        positions = call.positions(rule)
        inputs = Chart(tuple(float(x) if type(x) is int else x for x in map(call.values.__getitem__, positions)))
        if not inputs.is_flat:
            message, fix = "a rule with a manifold for an argument needs code that compiles", "pass its fields instead"
            return foreign.denied(run, call.apply(body, {}), (), refusal("unsupported", message, fix))
        own = Chart(tuple(x if at in fresh else Chart(x).constant() for at, x in zip(positions, inputs.value)))
        parts.append((own.port(run), _Maps(rule, call, body, positions, inputs)))
    outputs = parts[0][1].outputs

    def push(*tangents: np.ndarray) -> Any:
        return sum(maps.push(tangent) for (_, maps), tangent in zip(parts, tangents, strict=True))

    def pull(tangent: np.ndarray) -> list[np.ndarray]:
        return [maps.pull(tangent) for _, maps in parts]

    result = outputs.attach(run, run.tape.record(np.zeros(outputs.size), [port for port, _ in parts], push, pull))
    for new, found in zip(Chart(result).leaves, outputs.leaves, strict=True):
        for old, given in zip(Chart(tuple(call.values)).leaves, parts[0][1].given):
            if np.may_share_memory(found.value, given):
                _link(run, new.value, old.value)
    return result


class _Maps:
    """Both directions of one rule at one call. The direction that the rule lacks is the transpose of the other."""

    def __init__(self, rule: Rule, call: _Call, body: Any, positions: list[int], inputs: Chart) -> None:
        self.rule, self.inputs, self.place = rule, inputs, Place.here()
        points = inputs.constant()
        fixed = {at: Chart(x).constant() for at, x in enumerate(call.values)} | dict(
            zip(positions, points, strict=True)
        )

        def evaluate(*arguments: Any, **keywords: Any) -> Any:
            """On copies, which the result may hold where the function's would hold the arguments themselves."""
            pairs = zip((*arguments, *keywords.values()), call.values, strict=True)
            self.given = [leaf.value for leaf in Chart(tuple(x for x, old in pairs if type(old) is not int)).leaves]
            return (body if rule.kind == "transpose" else rule.function)(*arguments, **keywords)

        checked = functools.partial(python_rules.run_unwritten, evaluate)
        pair = call.apply(functools.partial(checked, rule.target, positions, self.place.location()), fixed)
        self.maps: dict[bool, Any] = {}  # by whether they pull back
        if rule.kind == "transpose":
            others = [x for at, x in fixed.items() if at not in positions]
            self.maps[True] = python_rules.KeptMap(rule, functools.partial(rule.function, *others), list(points))

            def linear(*tangents: Any) -> Any:
                return call.apply(body, fixed | dict(zip(positions, tangents, strict=True)))

            self.maps[False], value = python_rules.KeptMap(rule, linear, [pair]), pair
        elif type(pair) in python_rules.PAIRS:
            value, pulls = float(pair[0]) if type(pair[0]) is int else pair[0], type(pair) is ValueWithPullback
            self.maps[pulls] = python_rules.KeptMap(rule, pair[1], list(points) if pulls else [value])
        else:
            raise python_rules.not_a_pair(rule, type(pair).__name__)
        self.outputs = Chart(value)

    def push(self, vector: np.ndarray) -> np.ndarray:
        if False not in self.maps:
            return self._traced.pull_back(vector)
        return self.outputs.vector(self.outputs.leaves_of(self.maps[False](*self.inputs.tangent(vector))))

    def pull(self, vector: np.ndarray) -> np.ndarray:
        if True not in self.maps:
            return self._traced.pull_back(vector)
        tangents = self.maps[True](self.outputs.tangent(vector))
        return self.inputs.vector(self.inputs.leaves_of(tangents if len(self.inputs.value) > 1 else (tangents,)))

    @functools.cached_property
    def _traced(self) -> Linearization:
        ((pulls, kept),) = self.maps.items()
        source, target = (self.outputs, self.inputs) if pulls else (self.inputs, self.outputs)
        given = source.tangent(weights(source.size))
        given = (given,) if pulls else tuple(given)
        kept(*given)  # which checks its shapes

        def finish(tangent: Any) -> tuple[Any, Chart]:
            return tangent, Chart(tangent, FieldRole.FLOAT)

        with kept.snapshot.revisited():
            call = Selected(tuple(range(len(given))), functools.partial(kept.linear_map), given, {})
            run = Run(transposed=self.rule.target)
            run.goes_forward = True
            traced = Linearization(call, finish, run)
        try:
            if not traced.doubts and not traced.doubts.choices and traced.output.size == target.size:
                traced.probe()
                if np.allclose(traced.push_forward(traced.point), traced.numbers, 1e-4, equal_nan=True):
                    return traced
        except DifferentiationError:
            pass
        needed = "differential" if pulls else "pullback"
        message = f"this needs a {needed} rule for `{name_of(self.rule.target)}`, whose map cannot be transposed"
        raise Loss("missing-rule", message, f"add a rule that returns a {needed}", self.place).error()
