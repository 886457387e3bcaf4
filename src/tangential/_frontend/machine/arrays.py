"""Making, reading and writing arrays. Small ones are unrolled, and large ones are built by an operation that fuses."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tangential._frontend.machine import failures, flow, scalars
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import ELEMENT_TYPES, settled
from tangential._frontend.values.queries import is_small, known_size
from tangential._frontend.values.stand_ins import DETACHED, READ_ONLY, SEALED, Array, Scalar
from tangential._ir.builder import add_counter
from tangential._ir.nodes import INT, LARGEST_EXTENT, ONE, POINTER, TRUE, ZERO, Attributes, Failure, Op, Value, constant

Shape = tuple[Value, ...]
Element = Callable[[Sequence[Value]], Any]
TWO = constant(2, INT)
_MOST_UNROLLED = 3000
_LONGEST_IMPLIED = 16


def supported(trace: Trace, dtype: np.dtype) -> np.dtype:
    if dtype not in ELEMENT_TYPES:
        trace.refuse(f"arrays of dtype {dtype} are not supported", "use float64, float32, complex, an int or bool")
    return dtype


def size_of(trace: Trace, shape: Sequence[Value]) -> Value:
    size: Value = ONE
    for extent in shape:
        size = trace.builder.multiply(size, extent)
    return size


def steps_of(trace: Trace, array: Array) -> Shape:
    if array.steps is not None:
        return array.steps
    return tuple(size_of(trace, array.shape[axis + 1 :]) for axis in range(array.ndim))


def as_extent(trace: Trace, value: Value) -> Value:
    builder = trace.builder
    failures.check(trace, builder.scalar("less_equal", ZERO, value), ValueError, "negative dimensions are not allowed")
    return builder.scalar("maximum", value, ZERO)


def _checked_size(trace: Trace, shape: Sequence[Value]) -> Value:
    builder = trace.builder
    size: Value = ONE
    for extent in shape:
        fits = builder.invert(builder.scalar("multiply_overflows", size, extent))
        if not trace.here.unchecked:
            builder.check(fits, Failure(MemoryError, "the array is too big"))
        size = builder.multiply(size, extent)
    return size


def allocate(trace: Trace, shape: Shape, dtype: np.dtype, zeroed: bool = False) -> Array:
    count = _checked_size(trace, (*shape, TWO) if dtype.kind == "c" else shape)
    return Array(trace.builder.allocate(count, ELEMENT_TYPES[dtype], zeroed), ZERO, shape, None, dtype)


def from_values(trace: Trace, shape: Shape, dtype: np.dtype, values: list[Value]) -> Array:
    array = allocate(trace, shape, dtype)
    for position, value in enumerate(values):
        trace.builder.store(array.pointer, constant(position, INT), value)
    trace.buffers.note_contents(array.pointer, values)
    return array


def _position(trace: Trace, array: Array, indices: Sequence[Value]) -> Value:
    builder = trace.builder
    if array.steps is not None:
        if trace.here.unchecked and array.offset is ZERO and array.ndim > 1 and transposed(trace, array).steps is None:
            return _position(trace, transposed(trace, array), indices[::-1])
        total = array.offset
        for index, step in zip(indices, array.steps, strict=True):
            total = builder.add(total, builder.multiply(index, step))
        return total
    if array.offset is ZERO and trace.here.unchecked and not is_small(array.shape) and array.dtype.kind != "c":
        return builder.emit(Op.OFFSET, (*indices, *array.shape), (INT,)).result
    return builder.add(array.offset, builder.linear_index(indices, array.shape))


def _places(trace: Trace, array: Array, indices: Sequence[Value]) -> list[Value]:
    position = _position(trace, array, indices)
    if array.dtype.kind != "c":
        return [position]
    doubled = trace.builder.multiply(position, TWO)
    return [doubled, trace.builder.add(doubled, ONE)]


def load(trace: Trace, array: Array, indices: Sequence[Value]) -> Scalar:
    contents, type_ = trace.buffers.known_contents(array.pointer), ELEMENT_TYPES[array.dtype]
    parts = []
    for place in _places(trace, array, indices):
        is_known = place.constant is not None and 0 <= place.constant < len(contents)
        parts.append(contents[place.constant] if is_known else trace.builder.load(array.pointer, place, type_))
    if array.flags & DETACHED and type_.is_float:
        parts = [trace.builder.scalar("detach", part) for part in parts]
    return Scalar(parts[0], array.dtype, False, *parts[1:])


def store(trace: Trace, array: Array, indices: Sequence[Value], number: Any) -> None:
    parts = scalars.cast(trace, number, array.dtype).parts
    for place, part in zip(_places(trace, array, indices), parts, strict=True):
        trace.builder.store(array.pointer, place, part)


def accumulate(trace: Trace, array: Array, indices: Sequence[Value], number: Any) -> None:
    parts = scalars.cast(trace, number, array.dtype).parts
    for place, part in zip(_places(trace, array, indices), parts, strict=True):
        trace.builder.accumulate(array.pointer, place, part)


def prepare_to_write(trace: Trace, array: Array) -> None:
    if array.flags & READ_ONLY:
        failures.fail(trace, ValueError, "assignment destination is read-only")
    if array.flags & SEALED:
        message = "this writes to an array that compiled code holds only a copy of"
        trace.refuse(message, "write to its `.copy()`", "write-through")
    if array.flags & DETACHED:
        message = "this writes to a differentiated array through the result of `without_derivative`"
        error = trace.error("write-through", message, "write to its `.copy()`")
        trace.builder.emit(Op.FORBID, (array.pointer,), (), Attributes(diagnostic=error))
    trace.kept.change(array.pointer)
    trace.buffers.note_write(array.pointer)


def every_index(shape: Shape) -> Iterator[tuple[Value, ...]]:
    return itertools.product(*([constant(i, INT) for i in range(extent.constant)] for extent in shape))


def elements_of(trace: Trace, array: Array) -> list[Scalar]:
    return [load(trace, array, indices) for indices in every_index(array.shape)]


def for_each(trace: Trace, shape: Shape, visit: Element, independent: bool = True) -> None:
    """Visit every index. `visit` cannot fail, and changes no object."""

    def nest(indices: tuple[Value, ...]) -> tuple[()]:
        if len(indices) == len(shape):
            visit(indices)
        else:
            trace.builder.repeat(shape[len(indices)], (), lambda index, _: nest((*indices, index)), independent)
        return ()

    with trace.at(unchecked=True):
        if is_small(shape):
            for indices in every_index(shape):
                visit(indices)
        else:
            nest(())


def generate(trace: Trace, shape: Shape, dtype: np.dtype, element: Element) -> Array:
    """A new array of `element(indices)`, which only reads."""
    builder = trace.builder

    def parts(indices: Sequence[Value]) -> tuple[Value, ...]:
        with trace.at(unchecked=True):
            ending = flow.run(trace, functools.partial(element, indices))
        return scalars.cast(trace, ending.result if ending.falls else 0, dtype).parts

    if is_small(shape):
        values: list[Value] = []
        start, size = builder.count, known_size(shape) or 0
        for indices in every_index(shape):
            first = not values
            values += parts(indices)
            if first and size > 4 and (builder.count - start) * size > _MOST_UNROLLED:
                break
        else:
            return from_values(trace, shape, dtype, values)
    if dtype.kind == "c":
        array = allocate(trace, shape, dtype)

        def write(indices: Sequence[Value]) -> None:
            real, imaginary = parts(indices)
            store(trace, array, indices, Scalar(real, dtype, False, imaginary))

        for_each(trace, shape, write)
        return array
    _checked_size(trace, shape)
    with builder.inside(builder.open(Op.BUILD)) as region:
        region.outputs = list(parts([add_counter(region, extent) for extent in shape]))
    operation = builder.emit(Op.BUILD, shape, (POINTER,), Attributes(element=ELEMENT_TYPES[dtype]), (region,))
    return Array(operation.result, ZERO, shape, None, dtype)


def copy_of(trace: Trace, array: Array, dtype: np.dtype | None = None, fortran: bool = False) -> Array:
    if fortran:
        return transposed(trace, copy_of(trace, transposed(trace, array), dtype))
    return generate(trace, array.shape, dtype or array.dtype, lambda indices: load(trace, array, indices))


def attached(trace: Trace, array: Array) -> Array:
    """For an operation that reads the buffer directly."""
    return copy_of(trace, array) if array.flags & DETACHED else array


def scalar_if_rank_zero(trace: Trace, array: Any) -> Any:
    return settled(load(trace, array, ())) if isinstance(array, Array) and not array.shape else array


# Broadcasting.


def shape_of(value: Any) -> Shape:
    return value.shape if isinstance(value, Array) else ()


def _may_be_one(extent: Value) -> bool:
    return extent.low <= 1 <= extent.high


def _require(trace: Trace, condition: Value, template: str, *shapes: Shape) -> None:
    if condition is not TRUE:
        spelled = ["(" + ",".join(["{}"] * len(shape)) + "," * (len(shape) == 1) + ")" for shape in shapes]
        failures.check(trace, condition, ValueError, template.format(*spelled), *itertools.chain(*shapes))


def _compile_in(trace: Trace, extent: Value, fixed: Value) -> None:
    """An input that always has to fit a short array can have no other extent, so that may as well be a constant."""
    site, example = trace.inputs.integers.get(extent, (None, None))
    if type(site) is tuple and example == fixed.constant and fixed.high <= _LONGEST_IMPLIED:
        region = trace.builder.region
        while region.parent and region.kind is not Op.IF:
            region = region.parent
        trace.plan.revise(Decision.SPECIALIZED, [] if region.parent else [site])


def _stretches(trace: Trace, extent: Value, to: Value) -> Value:
    builder = trace.builder
    _compile_in(trace, extent, to)
    return builder.scalar("or", builder.scalar("equal", extent, to), builder.scalar("equal", extent, ONE))


def _depth(value: Value) -> int:
    return -1 if value.region is None else value.region.depth


def broadcast_shapes(trace: Trace, shapes: Sequence[Shape]) -> Shape:
    builder, result = trace.builder, shapes[0]
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        extents = []
        for a, b in itertools.zip_longest(result[::-1], shape[::-1], fillvalue=ONE):
            if a is b or a is ONE or b is ONE:
                extents.append(b if a is ONE else a)
                continue
            # The extent that is known best stands for both.
            a, b = sorted((a, b), key=lambda extent: (_may_be_one(extent), _depth(extent)))
            if _may_be_one(a):
                a = builder.select(builder.scalar("equal", a, ONE), b, a).bounded(0, LARGEST_EXTENT)
            template = "operands could not be broadcast together with shapes {} {}"
            _require(trace, _stretches(trace, b, a), template, result, shape)
            extents.append(a)
        result = tuple(extents[::-1])
    return result


def require_broadcast(trace: Trace, shape: Shape, to: Shape) -> None:
    for extent, target in itertools.zip_longest(shape[::-1], to[::-1], fillvalue=ONE):
        template = "could not broadcast input array from shape {} into shape {}"
        _require(trace, _stretches(trace, extent, target), template, shape, to)


def require_same_shape(trace: Trace, left: Shape, right: Shape, template: str) -> None:
    same = TRUE if len(left) == len(right) else trace.builder.invert(TRUE)
    for a, b in zip(left, right, strict=False):
        same = trace.builder.scalar("and", same, trace.builder.scalar("equal", a, b))
    _require(trace, same, template, left, right)


def _moves(trace: Trace, extent: Value, target: Value) -> Value:
    """One if an index along this extent follows the target's, or zero if it is stretched."""
    return ONE if extent is target else trace.builder.convert(trace.builder.scalar("not_equal", extent, ONE), INT)


def load_broadcast(trace: Trace, value: Any, indices: Sequence[Value], shape: Shape) -> Any:
    if not isinstance(value, Array):
        return value
    if value.shape == shape:
        return load(trace, value, indices)
    aligned = zip(value.shape[::-1], shape[::-1], indices[::-1], strict=False)
    own = [trace.builder.multiply(index, _moves(trace, extent, target)) for extent, target, index in aligned]
    return load(trace, value, [ZERO] * (value.ndim - len(own)) + own[::-1])


def broadcast_to(trace: Trace, array: Array, shape: Shape) -> Array:
    if array.ndim > len(shape):
        failures.fail(trace, ValueError, "input operand has more dimensions than allowed by the axis remapping")
    require_broadcast(trace, array.shape, shape)
    added = len(shape) - array.ndim
    aligned = zip(array.shape, shape[added:], steps_of(trace, array), strict=True)
    steps = [trace.builder.multiply(step, _moves(trace, extent, target)) for extent, target, step in aligned]
    result = Array(array.pointer, array.offset, shape, (*[ZERO] * added, *steps), array.dtype, array.flags | READ_ONLY)
    return result.as_new_view()


def map_elements(
    trace: Trace, operands: Sequence[Any], dtype: np.dtype, kernel: Callable[..., Any], fortran: bool = False
) -> Any:
    """`kernel` of the operands' elements, broadcast. A result of rank 0 is a scalar."""
    if Array not in map(type, operands):
        return settled(scalars.cast(trace, kernel(*operands), dtype))
    shape = broadcast_shapes(trace, [shape_of(operand) for operand in operands])

    def element(indices: Sequence[Value]) -> Any:
        return kernel(*[load_broadcast(trace, operand, indices, shape) for operand in operands])

    if fortran:
        return transposed(trace, generate(trace, shape[::-1], dtype, lambda indices: element(indices[::-1])))
    return generate(trace, shape, dtype, element) if shape else settled(scalars.cast(trace, element(()), dtype))


def assign(trace: Trace, target: Array, source: Any, is_fresh: bool = False) -> None:
    """`target[...] = source`. Unless `is_fresh`, the source may overlap the target, and is read first."""
    prepare_to_write(trace, target)
    fortran = prefers_fortran([target])
    if isinstance(source, Array):
        require_broadcast(trace, source.shape, target.shape)
        if not is_fresh and not trace.buffers.are_distinct(source.pointer, target.pointer):
            source = copy_of(trace, source, fortran=fortran)
    else:
        source = scalars.cast(trace, source, target.dtype)
    shape, turn = target.shape, -1 if fortran else 1
    if isinstance(source, Array) and source.ndim == target.ndim:
        # They are equal by now. Over the source's own, the loop can be seen to read all of it.
        pairs = zip(source.shape, shape, strict=True)
        shape = tuple(extent if _may_be_one(own) or extent.constant is not None else own for own, extent in pairs)

    def write(indices: Sequence[Value]) -> None:
        store(trace, target, indices[::turn], load_broadcast(trace, source, indices[::turn], shape))

    for_each(trace, shape[::turn], write)


def view(trace: Trace, array: Array, offset: Value, shape: Shape, steps: Shape, flags: int = 0) -> Array:
    """A view, which is marked as dense if its steps show that it is."""
    result = Array(array.pointer, offset, shape, None, array.dtype, array.flags | flags)
    for extent, step, dense in zip(shape, steps, steps_of(trace, result), strict=True):
        if step is not dense and extent is not ONE and not _is_same_product(step, dense):
            result.steps = steps
    return result.as_new_view()


def permuted(trace: Trace, array: Array, axes: Sequence[int]) -> Array:
    shape, steps = (tuple(each[axis] for axis in axes) for each in (array.shape, steps_of(trace, array)))
    return view(trace, array, array.offset, shape, steps)


def transposed(trace: Trace, array: Array) -> Array:
    return permuted(trace, array, range(array.ndim)[::-1])


def in_order(trace: Trace, array: Array, axes: list[int]) -> Array:
    """The array or its copy, which is dense with these axes from the outermost."""
    turned = permuted(trace, array, axes)
    return array if turned.steps is None else permuted(trace, copy_of(trace, turned), np.argsort(axes).tolist())


def prefers_fortran(operands: Sequence[Any]) -> bool:
    """Whether NumPy would lay out a result of these in Fortran's order, which decides if `ravel` then gives a view."""
    found = False
    for array in (operand for operand in operands if isinstance(operand, Array)):
        pairs = zip(array.shape, array.steps or array.shape, strict=True)
        steps = [step for extent, step in pairs if extent is not ONE and step is not ZERO]
        if len(steps) > 1:
            if array.steps is None or not all(itertools.starmap(_is_shorter, itertools.pairwise(steps))):
                return False
            found = True
    return found


def _is_shorter(left: Value, right: Value) -> bool:
    """Of two steps. A factor that is not known is taken to be an extent, and larger than any that is."""
    unknown = [Counter(factor for factor in _factors(step) if factor.constant is None) for step in (left, right)]
    if unknown[0] != unknown[1]:
        return unknown[0] < unknown[1]
    first, second = (math.prod(abs(factor.constant or 1) for factor in _factors(step)) for step in (left, right))
    return bool(first < second)


def _factors(value: Value) -> list[Value]:
    if value.operation is not None and value.made_by(Op.MULTIPLY):
        return [factor for operand in value.operation.operands for factor in _factors(operand)]
    return [value]


def _is_same_product(left: Value, right: Value) -> bool:
    return sorted(map(id, _factors(left))) == sorted(map(id, _factors(right)))


def complex_part(trace: Trace, array: Array, part: int) -> Array:
    builder = trace.builder
    offset = builder.add(builder.multiply(array.offset, TWO), constant(part, INT))
    steps = tuple(builder.multiply(step, TWO) for step in steps_of(trace, array))
    return Array(array.pointer, offset, array.shape, steps, np.finfo(array.dtype).dtype, array.flags).as_new_view()
