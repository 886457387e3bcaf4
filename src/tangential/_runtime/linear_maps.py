"""A pullback or differential that outlives its call. It owns the call's memory, and runs the rest of its code."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, ValueWithPullback
from tangential._findings import Direction
from tangential._frontend.running.real_objects import Finished, PortView, construct, fields_of
from tangential._frontend.values.queries import keys_of
from tangential._protocols import Fill, moved


def _mapped(ports: Any, function: Callable[[PortView], Any]) -> Any:
    if isinstance(ports, PortView):
        return function(ports)
    if isinstance(ports, tuple):
        return tuple.__new__(type(ports), [_mapped(item, function) for item in tuple.__iter__(ports)])
    is_struct = hasattr(ports, "__dict__") or hasattr(ports, "__dataclass_fields__")
    if not is_struct and not isinstance(ports, list | dict | Fill):
        return ports
    fields = fields_of(ports)
    parts = {key: fields[key] if key == "__annotation__" else _mapped(fields[key], function) for key in keys_of(fields)}
    return construct(type(ports), list(parts.values()) if isinstance(fields, list) else parts)


def _pairs(ports: Any, tangent: Any) -> Iterator[tuple[np.ndarray, Any]]:
    """The tangent has exactly the structure of the ports, but for parts that are None."""
    if tangent is None:
        return
    if isinstance(ports, PortView):
        yield ports.array, tangent
    elif ports is not None:
        these, those = (list(tuple.__iter__(x)) if isinstance(x, tuple) else fields_of(x) for x in (ports, tangent))
        for key in keys_of(these):
            if key != "__annotation__":
                yield from _pairs(these[key], those[key])


def _read(port: PortView) -> Any:
    return port.array.copy() if port.weak is None else port.array.item() if port.weak else port.array[()]


def _zero(port: PortView) -> Any:
    port.array[...] = 0
    return _read(port)


def _fits(array: np.ndarray, tangent: Any) -> bool:
    if type(tangent) is np.ndarray:
        return bool(tangent.shape == array.shape and tangent.dtype == array.dtype)
    return isinstance(tangent, float) and not array.shape


@dataclasses.dataclass
class Trusted:
    """A tangent that needs no check. It has None for a number that is an int on the path taken."""

    tangent: Any


class LinearMap(Finished):
    def __init__(
        self, resume: Callable[[], None], sources: tuple[Any, ...], targets: tuple[Any, ...], bare: bool, name: str
    ) -> None:
        self._resume, self._sources, self._targets, self._bare, self._name = resume, sources, targets, bare, name
        self._lock = threading.Lock()

    def __call__(self, *tangents: Any) -> Any:
        if len(tangents) != len(self._sources):
            raise TypeError(f"this {self._name} takes {len(self._sources)} tangents, but {len(tangents)} were given")
        with self._lock:
            for ports, tangent in zip(self._sources, tangents, strict=True):
                if isinstance(ports, PortView) and _fits(ports.array, tangent):
                    ports.array[...] = tangent
                    continue
                if isinstance(ports, PortView) and isinstance(tangent, list | tuple):
                    tangent = np.asarray(tangent)
                zero = _mapped(ports, _zero)
                whole = tangent.tangent if type(tangent) is Trusted else moved(zero, along=tangent)
                for array, leaf in _pairs(ports, whole):
                    array[...] = leaf
            _mapped(self._targets, lambda port: port.array.fill(0))
            self._resume()
            return self.latest_result()

    def probe(self) -> Any:
        """Its result for a tangent with no pattern, which is the same for all maps of this shape."""
        numbers = np.random.default_rng(0)

        def fill(port: PortView) -> Any:
            parts = port.array.reshape(-1).view(port.array.real.dtype)
            parts[...] = numbers.uniform(0.5, 1.5, parts.shape)
            return _read(port)

        return self(*_mapped(self._sources, fill))

    def latest_result(self) -> Any:
        results = _mapped(self._targets, _read)
        return results[0] if self._bare else results

    def __repr__(self) -> str:
        return f"<{self._name}>"


class Sweeps(Finished):
    """The linear map of a sparse Jacobian, between two vectors. `mode` says which ways it goes."""

    def __init__(self, resume: Any, vectors: tuple[PortView, ...], control: np.ndarray, mode: str, bare: bool) -> None:
        self._resume, self._vectors, self._control = resume, [each.array for each in vectors], control
        self.mode, self.bare = mode, bare
        self.shape, self.dtype = (vectors[1].array.size, vectors[0].array.size), np.result_type(*self._vectors)

    def __call__(self, direction: Direction, vector: np.ndarray) -> np.ndarray | None:
        """The result lasts until the next sweep. It is None if the structure is asked for, and is not known."""
        given, filled = self._vectors[:: -1 if direction is Direction.REVERSE else 1]
        given[...], filled[...], self._control[0] = vector, 0, direction
        self._resume()
        return filled if self._control[0] == direction else None

    def probe(self) -> Any:
        direction = Direction.REVERSE if self.mode == "reverse" else Direction.FORWARD
        size = self.shape[direction is Direction.FORWARD]
        return self(direction, np.random.default_rng(0).uniform(0.5, 1.5, size))


def escaped(
    kind: str, bare: bool, executable: Any, exchange: Any, memory: Any, record: int, parts: tuple[Any, ...]
) -> Any:
    """What the operator of this kind returns."""
    value, inputs, outputs = parts

    def resume() -> None:
        with exchange or contextlib.nullcontext():
            executable.resume(memory, record)

    if exchange is not None:
        exchange.unchanged = None
    if kind.endswith(("jacobian", "hessian")):
        return ValueWithDifferential(value, Sweeps(resume, inputs, outputs[0], outputs[1], bare))
    if kind.endswith("pullback"):
        pullback = LinearMap(resume, (outputs,), inputs, bare, "pullback")
        return pullback if kind == "pullback" else ValueWithPullback(value, pullback)
    differential = LinearMap(resume, inputs, (outputs,), True, "differential")
    return differential if kind == "differential" else ValueWithDifferential(value, differential)
