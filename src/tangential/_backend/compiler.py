"""A program as LLVM IR, assembly or object code."""

from __future__ import annotations

import functools
import marshal
from typing import NamedTuple

from tangential._backend import support, workers
from tangential._backend.executable import ENTRY_SYMBOL, RESUME_SYMBOL
from tangential._backend.module import Module
from tangential._backend.splitting import writer_for
from tangential._backend.target import Effort, current_target, to_assembly, to_object_code, to_optimized_text
from tangential._ir.nodes import Op, Operation, Program

_LEAST_EFFORT = Effort(passes=0, code_generation=0)


class Compiled(NamedTuple):
    """`object_code` is a marshalled list of object files. `sites` are the checks and callbacks, by their numbers."""

    object_code: bytes
    sites: list[Operation]


def compile_program(program: Program) -> Compiled:
    module = _write(program)
    efforts = {True: _effort(module), False: _LEAST_EFFORT}
    futures = workers.start(functools.partial(to_object_code, text, efforts[is_hot]) for text, is_hot in module.units())
    support.prepare(support.parts_for(module.declared()))
    objects = workers.results(futures)
    return Compiled(marshal.dumps(objects), list(module.sites))


def prepare_products(program: Program) -> None:
    """Their support code takes about as long to compile as a program takes to differentiate."""
    products = (each for function in program.functions() for each in function.body.walk() if each.name is Op.MATMUL)
    support.prepare({f"_{each.attributes.element.name}" for each in products})


def llvm_text(program: Program, optimized: bool = False) -> str:
    module = _write(program)
    return to_optimized_text(module.text(), _effort(module)) if optimized else module.text()


def assembly(program: Program) -> str:
    module = _write(program)
    return to_assembly(module.text(), _effort(module))


def _write(program: Program) -> Module:
    module = Module(program, current_target())
    writer_for(module, program.entry).export(ENTRY_SYMBOL)
    if program.resume:
        writer_for(module, program.resume).export(RESUME_SYMBOL)
    for function in module.plan.called:
        writer_for(module, function).define()
    return module


def _effort(module: Module) -> Effort:
    """LLVM's second level mostly repeats what our optimizer has done, and gives no faster code.

    Code with no loop is over in microseconds, so it is not worth the search for vectors in straight lines.
    """
    has_loops = any(module.plan.effects[function.body].iterations for function in module.plan.functions)
    return Effort(passes=1, code_generation=1, straight_line_vectors=has_loops)
