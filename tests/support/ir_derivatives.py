"""Derivatives of hand-built IR, requested the way the frontend requests them.

A model is `model(builder, x, level) -> list of floats`, where `x` points to SIZE floats that it must not change, and
`level` is that of the derivative around it. Operators make models of models, so they nest.
"""

import numpy as np

from support.interpreter import Buffer, call, run
from tangential._autodiff import differentiate
from tangential._ir.builder import Builder
from tangential._ir.nodes import FLOAT64, INT, POINTER, TOKEN, Attributes, Function, Op, Program, constant
from tangential._ir.verifier import verify

SIZE = 3
GONE = {"derivative", "run_linear", "port", "with_tangent", "tangent_of", "with_shadow", "adjoint", "forbid", "suspend"}


def integer(number):
    return constant(number, INT)


def real(number):
    return constant(number, FLOAT64)


def element(builder, pointer, index):
    return builder.load(pointer, integer(index), FLOAT64)


def mark(builder, name, operands, level):
    return builder.emit(name, operands, [operands[0].type], Attributes(level=level)).result


def port(builder, count, level):
    return builder.emit(Op.PORT, [integer(count)], [POINTER], Attributes(element=FLOAT64, level=level)).result


def callback(builder, handler, operands, types, **attributes):
    attributes = Attributes(handler=handler, description="`foreign`")._replace(**attributes)
    return builder.emit(Op.CALLBACK, operands, types, attributes).results


def linearized(builder, model, x, level, count, before=None):
    """Returns the token, the values, and the ports of the argument and of the results."""
    argument, result = port(builder, SIZE, level), port(builder, count, level)
    if before:
        before(argument)
    with builder.inside(builder.open(Op.DERIVATIVE)) as region:
        region.outputs = model(builder, mark(builder, Op.WITH_SHADOW, [x, argument], level), level)
        for index, value in enumerate(region.outputs):
            builder.store(result, integer(index), mark(builder, Op.TANGENT_OF, [value], level))
    attributes = Attributes(level=level, subject="`x`")
    token, *values = builder.emit(Op.DERIVATIVE, [], [TOKEN] + [FLOAT64] * count, attributes, [region]).results
    return token, values, argument, result


def fill(builder, pointer, numbers):
    for index, number in enumerate(numbers):
        builder.store(pointer, integer(index), real(number))


def pushforward(model, direction, count=1, interleaved=True):
    def derived(builder, x, level):
        before = (lambda argument: fill(builder, argument, direction)) if interleaved else None
        token, _, argument, result = linearized(builder, model, x, level + 1, count, before)
        if not interleaved:
            fill(builder, argument, direction)
        builder.emit(Op.RUN_LINEAR, [token], (), Attributes(transposed=False))
        return [element(builder, result, index) for index in range(count)]

    return derived


def pullback(model, weights=(1.0,)):
    def derived(builder, x, level):
        token, _, argument, result = linearized(builder, model, x, level + 1, len(weights))
        fill(builder, result, weights)
        builder.emit(Op.RUN_LINEAR, [token], (), Attributes(transposed=True))
        return [element(builder, argument, index) for index in range(SIZE)]

    return derived


def jacobian(model, count, modes):
    """The Jacobian's elements in C order, once for each mode, all from one run of the model."""

    def derived(builder, x, level):
        token, _, argument, result = linearized(builder, model, x, level + 1, count)
        matrices = []
        for transposed in modes:
            matrix = builder.allocate(integer(count * SIZE), FLOAT64)

            def line(index, _):
                builder.emit(Op.CLEAR, [argument])
                builder.emit(Op.CLEAR, [result])
                builder.store(result if transposed else argument, index, real(1.0))
                builder.emit(Op.RUN_LINEAR, [token], (), Attributes(transposed=transposed))
                for other in range(SIZE if transposed else count):
                    row, column = (index, integer(other)) if transposed else (integer(other), index)
                    place = builder.add(builder.multiply(row, integer(SIZE)), column)
                    builder.store(matrix, place, element(builder, argument if transposed else result, other))
                return []

            builder.repeat(integer(count if transposed else SIZE), [], line)
            matrices += [element(builder, matrix, index) for index in range(count * SIZE)]
        return matrices

    return derived


def program_of(model):
    entry = Function("main")
    entry.body.outputs = model(Builder(entry.body), entry.body.add_parameter(POINTER), 0)
    return Program(entry)


def expand(program, optimized=False, **options):
    """Differentiates the program, checks what is left, and returns the report."""
    verify(program)
    if optimized:
        from tangential import _optimize

        _optimize.prepare(program)
    report = differentiate(program, _optimize.optimize if optimized else verify, **options)
    if not report.errors:
        verify(program)
        assert not GONE & {operation.name for function in program.functions() for operation in function.body.walk()}
        if optimized:
            _optimize.finish(program)
    return report


def compiled(model, optimized=False, **options):
    program = program_of(model)
    report = expand(program, optimized, **options)
    assert not report.errors, report.errors[0]
    return lambda x: np.array(run(program, Buffer(np.array(x, float))))


def escaping(model, count, x, transposed=True, optimized=False):
    """The linear map as a Python function, after the argument has been overwritten."""

    def entry(builder, x, level):
        token, _, argument, result = linearized(builder, model, x, 1, count)
        builder.emit(Op.SUSPEND, [argument, result])
        builder.emit(Op.RUN_LINEAR, [token], (), Attributes(transposed=transposed))
        return []

    program = program_of(entry)
    assert not expand(program, optimized).errors
    given = Buffer(np.array(x, float))
    argument, result, record = run(program, given)
    given.data = [np.nan] * SIZE
    source, target = (result, argument) if transposed else (argument, result)

    def apply(vector):
        source.data, target.data = [float(number) for number in vector], [0.0] * len(target.data)
        call(program.resume, record)
        return target.array()

    return apply


def differences(function, x, step=1e-6):
    x = np.array(x, float)
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))]).T
