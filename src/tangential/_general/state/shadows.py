"""Which node each number is.

A scalar is known by its identity, so containers need no rules. An array's nodes lie in a shadow of its buffer, at the
same places, so views need none. Nodes are held as doubles, real or complex, so that a function which only moves
numbers moves their nodes as well. Anything else that was made from a differentiated value is *tainted*.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tangential._general.state.places import Loss, refusal
from tangential._general.state.tape import Port, Tape

SCALARS = (float, complex, np.inexact)


def root_of(array: Any) -> Any:
    """The outermost array that holds the same memory."""
    root, owner = array, array.base
    while owner is not None:
        if isinstance(owner, np.ndarray):
            root = owner
        inner = owner.obj if type(owner) is memoryview else getattr(owner, "base", None)
        owner = None if inner is owner else inner
    return root


def plain(array: np.ndarray) -> np.ndarray:
    return array if type(array) is np.ndarray else np.ndarray.view(array, np.ndarray)


def is_inexact(value: Any) -> bool:
    return value.dtype.kind in "fc" if isinstance(value, np.ndarray) else isinstance(value, SCALARS)


def renewed(number: Any) -> Any:
    """An equal scalar that nothing else refers to."""
    if isinstance(number, np.generic):
        return np.array(number)[()]
    if type(number) is complex:
        return complex(number.real, number.imag)
    return number * 1.0 if type(number) is float else number


def _unit(array: np.ndarray) -> int:
    return array.itemsize >> (array.dtype.kind == "c")


class Shadow:
    """The nodes of one buffer. Until it is viewed or written, those of a new result are only a range."""

    __slots__ = "low", "nodes", "range", "unit", "watch", "whole"

    def __init__(self, watch: Any, unit: int, range_: slice | None = None) -> None:
        self.watch, self.unit, self.range = watch, unit, range_
        self.nodes: Any = None
        self.low: Any = None  # the address of the first
        self.whole: Any = None

    def view(self, array: np.ndarray, root: np.ndarray) -> np.ndarray | None:
        """None if the array reads the buffer as numbers of another size."""
        if array is root and self.whole is not None and self.whole.shape == array.shape:
            return self.whole
        if self.nodes is None and (span := self.range):
            self.nodes = np.arange(span.start, span.stop, 1.0)
            if array is root and root.dtype.kind == "f":
                self.whole = self.nodes.reshape(root.shape)
                return self.whole  # type: ignore[no-any-return]
        if self.low is None:
            self.low, high = byte_bounds(plain(root))
            self.nodes = np.zeros((high - self.low) // self.unit + 1) if self.nodes is None else self.nodes
        offset, unit = array.__array_interface__["data"][0] - self.low, self.unit
        if _unit(array) != unit or offset % unit or any([step % unit for step in array.strides]):  # noqa: C419
            return None
        dtype, strides = complex if array.dtype.kind == "c" else float, [step * 8 // unit for step in array.strides]
        view = np.ndarray(array.shape, dtype, self.nodes, offset * 8 // unit, strides)
        self.whole = view if array is root else self.whole
        return view


class Shadows:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.scalars: dict[int, Any] = {}  # an int, or a complex number for a pair of nodes
        self.buffers: dict[int, Shadow] = {}
        self.taints: dict[int, Loss] = {}
        self.links: dict[int, list[tuple[Any, Any, Loss]]] = {}
        self.kept: list[Any] = []  # so that no other object gets one of those identities
        self.reals: set[type] = {float, np.float64, int}  # whose arithmetic needs no look at the taints

    def taint(self, value: Any, loss: Loss) -> None:
        self.taints.setdefault(id(value), loss)
        self.kept.append(value)
        if isinstance(value, int):
            self.reals.discard(int)

    def link(self, written: np.ndarray, other: np.ndarray, loss: Loss) -> None:
        """In Python the two would be one array, so a write to the first taints the second."""
        first, second = root_of(written), root_of(other)
        self.links.setdefault(id(first), []).append((weakref.ref(first), weakref.ref(second), loss))

    def loss_of(self, value: Any) -> Loss | None:
        if not self.taints:
            return None
        return self.taints.get(id(root_of(value) if isinstance(value, np.ndarray | np.void) else value))

    def is_active(self, value: Any) -> bool:
        """The value itself, and not what it refers to."""
        if id(value) in self.scalars or self.loss_of(value):
            return True
        if not isinstance(value, np.ndarray | np.void) or (shadow := self.buffers.get(id(root_of(value)))) is None:
            return False
        if value.dtype.kind not in "fc" or shadow.range:
            return value.dtype.kind in "fcV"
        return (nodes := self.of(value)) is not None and bool(np.logical_or.reduce(nodes, None))

    def of(self, value: Any) -> Any:
        """The nodes of a number, or a view of those of an array. None if it is sure to have none."""
        if self.taints and (loss := self.loss_of(value)):
            return _spelled(self.tape.poison(value if is_inexact(value) else np.zeros(np.shape(value)), loss))
        if not isinstance(value, np.ndarray):
            return self.scalars.get(id(value))
        shadow = self.buffers.get(id(root := value if value.base is None else root_of(value)))
        if shadow is None or value.dtype.kind not in "fc" or not value.size:
            return None
        view = shadow.view(value, root)
        return _spelled(self.tape.poison(value, _reinterpreted())) if view is None else view

    def port(self, value: Any) -> Port | None:
        """The nodes that a number or an array has now."""
        if not self.taints:
            if type(value) is not np.ndarray:
                if type(node := self.scalars.get(id(value))) is int:
                    return Port(slice(node, node + 1), ())
            elif (base := value.base) is None or (
                type(base) is np.ndarray and value.size == base.size and value.dtype == base.dtype
            ):
                shadow = self.buffers.get(id(value if base is None else base))
                if shadow and shadow.range and (base is None or value.flags.c_contiguous):
                    return Port(shadow.range, value.shape, value.dtype.kind == "c")
        return None if (nodes := self.of(value)) is None else port_for(nodes)

    def _new_shadow(self, root: np.ndarray, unit: int, range_: slice | None = None) -> Shadow:
        watch = weakref.ref(root, functools.partial(self.buffers.pop, id(root)))
        self.buffers[id(root)] = shadow = Shadow(watch, unit, range_)
        return shadow

    def to_write(self, array: np.ndarray, is_needed: bool = True) -> np.ndarray | None:
        """A view in which to store the array's nodes. Zeros need not be stored where there is no shadow yet."""
        shadow = self.buffers.get(id(root := root_of(array)))
        for written, other, loss in self.links.pop(id(root), ()):
            if written() is root and other() is not None:
                self.taint(other(), loss)
        if not array.size or (shadow is None and not is_needed):
            return None
        shadow = shadow or self._new_shadow(root, _unit(array))
        view, shadow.range = shadow.view(array, root), None
        if view is None:
            self.taint(root, _reinterpreted())
        return view

    def mark(self, value: Any, nodes: Any) -> Any:
        """Gives a number or an array these nodes, and returns it. A scalar that had one already is copied."""
        if isinstance(value, np.ndarray):
            if (target := self.to_write(value)) is not None:
                target[...] = nodes if target.dtype.kind == "c" else np.asarray(nodes).real
            return value
        if id(value) in self.scalars:
            value = renewed(value)
        if node := complex(nodes) if isinstance(value, complex | np.complexfloating) else int(nodes.real):
            self.scalars[id(value)] = node
            self.kept.append(value)
        return value

    def attach(self, value: Any, port: Port) -> Any:
        """`mark`, for the new nodes of a step's result."""
        nodes: Any = port.nodes
        if not isinstance(value, np.ndarray):
            return self.mark(value, complex(nodes.start, nodes.start + 1) if port.is_complex else nodes.start)
        if value.base is not None or not value.flags.c_contiguous or id(value) in self.buffers:
            return self.mark(value, _spelled(port))
        if value.size:
            self._new_shadow(value, _unit(value), nodes)
        return value

    def gather(self, array: np.ndarray, numbers: Any) -> np.ndarray:
        """`mark`, for a new vector of these floats."""
        nodes = [self.scalars.get(id(number), 0) for number in numbers]
        if any(nodes):
            shadow = self._new_shadow(array, 8)
            shadow.nodes = shadow.whole = np.array(nodes, float)
        return array

    def derive(self, value: Any, inputs: list[Port], push: Any, pull: Any) -> Any:
        return self.attach(value, self.tape.record(value, inputs, push, pull))

    def derive_scalar(self, value: Any, first: int, slope: float, second: int = 0, other_slope: float = 0.0) -> Any:
        """For a real number that has just been made."""
        tape = self.tape
        self.scalars[id(value)] = node = tape.count
        tape.count = node + 1
        tape.steps.append((node, first, slope, second, other_slope))
        self.kept.append(value)
        return value

    def poison(self, value: Any, loss: Loss) -> Any:
        return self.attach(value, self.tape.poison(value, loss))


def port_for(nodes: Any) -> Port:
    if type(nodes) is int:
        return Port(slice(nodes, nodes + 1), ())
    nodes = np.asarray(nodes)
    if nodes.dtype.kind == "c":
        return Port(nodes.ravel().view(float).astype(np.intp), nodes.shape, True)
    return Port(nodes.astype(np.intp, "C").reshape(-1), nodes.shape)


def _spelled(port: Port) -> np.ndarray:
    span: Any = port.nodes
    nodes = np.arange(span.start, span.stop, 1.0)
    return (nodes.view(complex) if port.is_complex else nodes).reshape(port.shape)


def _reinterpreted() -> Loss:
    message = "the bytes of a differentiated array are read as numbers of another type"
    return refusal("opaque-call", message, "convert it with `astype`, and not with `view`")
