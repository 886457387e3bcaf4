"""Writes IR by hand, runs it as native code, and compares it with the interpreter."""

import gc
from contextlib import contextmanager

import numpy as np

from support import interpreter
from tangential._backend import load, sharing, threads
from tangential._backend.compiler import compile_program
from tangential._backend.support import core
from tangential._ir.builder import Builder
from tangential._ir.nodes import FLOAT64, INT, POINTER, Attributes, Function, Op, Program, constant
from tangential._ir.verifier import verify

NULL = constant(0, POINTER)


def integer(number):
    return constant(number, INT)


def real(number):
    return constant(number, FLOAT64)


def fill_function(function, fill, *types):
    """`fill(builder, *parameters)` gives the outputs."""
    parameters = [function.body.add_parameter(type) for type in types]
    function.body.outputs = list(fill(Builder(function.body), *parameters) or ())
    return function


def program_of(fill, *types):
    return Program(fill_function(Function("entry"), fill, *types))


def elementwise(name, type):
    def fill(b, x, y, out, n):
        def step(i, _):
            operands = [b.load(each, i, type) for each in (x, y)[: 1 + (name in ("power", "atan2"))]]
            b.store(out, i, b.scalar(name, *operands))
            return []

        b.repeat(n, [], step, independent=True)

    return program_of(fill, POINTER, POINTER, POINTER, INT)


def call(builder, function, operands, *types):
    return builder.emit(Op.CALL, operands, types, Attributes(function=function)).results


def callback(builder, handler, operands, *types):
    """The handler takes the Memory and then the operands."""
    attributes = Attributes(handler=handler, description="handler", writes=True, pure=False)
    return builder.emit(Op.CALLBACK, operands, types, attributes).results


def reserve(builder, pointer, count, element=FLOAT64):
    builder.emit(Op.RESERVE, (pointer, count), (), Attributes(element=element))


def capacity(builder, pointer, element=FLOAT64):
    return builder.emit(Op.CAPACITY, (pointer,), (INT,), Attributes(element=element)).result


def repeat_while(builder, initial, step, limit=None):
    """`step(counter, *carried)` gives whether to go on, and the next values. Returns the trips and the last values."""
    limit = limit or integer(2**63 - 1)
    with builder.inside(builder.open_loop(limit)) as body:
        body.outputs = list(step(body.parameters[0], *[body.add_parameter(value.type) for value in initial]))
    return builder.close_loop(limit, initial, body)


def _handler(site):
    if site.name is Op.CALLBACK:
        return site.attributes.handler

    def fail(_, *details):
        raise site.attributes.failure.exception(site.attributes.failure.template.format(*details))

    return fail


def native(program):
    verify(program)
    object_code, sites = compile_program(program)
    return load(object_code, [_handler(site) for site in sites])


def entry_of(fill, *types):
    return native(program_of(fill, *types)).entry


def share_every_loop(monkeypatch):
    """Among threads, however small the loop is."""
    monkeypatch.setattr(threads, "LEAST_SHARED_WORK", 2**-10)
    monkeypatch.setattr(sharing, "_may_pay", lambda *_: True)


def live_blocks():
    return core().statistics()[0]


@contextmanager
def no_leak():
    gc.collect()
    before = live_blocks()
    yield
    gc.collect()
    assert live_blocks() == before


def agree(program, *argument_lists):
    """Outputs, errors and effects on arguments are the interpreter's, and no block is left. Arrays hold float64."""
    entry, outputs = native(program).entry, program.entry.body.outputs

    def interpreted(arguments):
        results = interpreter.run(program, *arguments)
        return [result.array() if isinstance(result, interpreter.Buffer) else result for result in results]

    def compiled(arguments):
        *results, memory = entry(*arguments)
        return [
            result if output.type is not POINTER else memory.view(result, np.float64).copy() if result else None
            for result, output in zip(results, outputs, strict=True)
        ]

    def outcome(run, arguments, convert):
        arguments = [convert(each) if isinstance(each, np.ndarray) else each for each in arguments]
        try:
            raised, results = None, run(arguments)
        except ValueError as error:
            raised, results = str(error), []
        return raised, results + [each.array() if isinstance(each, interpreter.Buffer) else each for each in arguments]

    for arguments in argument_lists:
        before = live_blocks()
        expected, actual = outcome(interpreted, arguments, interpreter.Buffer), outcome(compiled, arguments, np.copy)
        assert live_blocks() <= before
        assert actual[0] == expected[0]
        for got, wanted in zip(actual[1], expected[1], strict=True):
            if isinstance(wanted, (float, np.ndarray)):
                np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-10, strict=True)
            else:
                assert got == wanted
