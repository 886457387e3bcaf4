"""A program as LLVM IR, assembly or object code."""

from __future__ import annotations

import functools
import marshal
from typing import NamedTuple

from tangential._backend import support, workers
from tangential._backend.executable import ENTRY_SYMBOL, RESUME_SYMBOL
from tangential._backend.module import Module
from tangential._backend.splitting import writer_for
from tangential._backend.symbols import VECTORS
from tangential._backend.target import Effort, current_target, to_assembly, to_object_code, to_optimized_text
from tangential._ir.nodes import Op, Operation, Program

_OWN_VECTOR_FUNCTIONS = frozenset({"sin", "cos", "power"})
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


def prepare_support(program: Program) -> None:
    """That for products and vector functions takes about as long to compile as a program takes to differentiate."""
    operations = [each for function in program.functions() for each in function.body.skeleton()]
    parts = {f"_{each.attributes.element.name}" for each in operations if each.name is Op.MATMUL}
    loops = (each.regions[0] for each in operations if each.name is Op.LOOP or each.name is Op.BUILD)
    names = (each.name for body in loops for each in body.operations)
    if current_target().has_fma and not _OWN_VECTOR_FUNCTIONS.isdisjoint(names):
        parts.add(f"{VECTORS}{current_target().vector_width}")
    support.prepare(parts)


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
    plan = module.plan
    if not any(plan.effects[function.body].iterations for function in plan.functions):
        # Code with no loop is over in microseconds, and full effort takes LLVM twice as long.
        return Effort(passes=1, code_generation=1)
    return Effort(passes=2, code_generation=2, straight_line_vectors=True)
