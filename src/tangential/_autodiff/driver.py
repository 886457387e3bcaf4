"""Expands every derivative in a program, from the innermost outwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from tangential._autodiff.activity import Activity
from tangential._autodiff.checkpoint import Checkpointer, Thrift
from tangential._autodiff.diagnose import diagnose
from tangential._autodiff.draft import Draft
from tangential._autodiff.forward import Forward
from tangential._autodiff.memory import Memory
from tangential._autodiff.primal import Primal
from tangential._autodiff.replay import Linear
from tangential._autodiff.request import Request
from tangential._autodiff.residuals import Residuals, Stored
from tangential._autodiff.scope import Scope, captured_by, with_callees
from tangential._autodiff.structure import Structure, has_structure
from tangential._autodiff.suspend import split_at_suspend
from tangential._autodiff.tapes import Tapes, loops_to_checkpoint
from tangential._autodiff.transpose import Sweep, Transposed
from tangential._diagnostics import Diagnostic, DifferentiationError, DifferentiationWarning, Location
from tangential._ir.nodes import (
    FALSE,
    INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Failure,
    Function,
    Op,
    Operation,
    Program,
    Region,
    Value,
    constant,
)
from tangential._ir.rewriter import Rewriter
from tangential._optimize.rewriting import Pass

_MARKERS = {Op.PORT, Op.WITH_TANGENT, Op.TANGENT_OF, Op.WITH_SHADOW, Op.ADJOINT, Op.FORBID}
_MARKERS |= {Op.WITH_SLOPES, Op.VARIES, Op.DEGENERATE}
_INTERRUPTED = Failure(RuntimeError, "an earlier call of this pullback did not finish, so it cannot be called again")


@dataclass
class Report:
    errors: list[DifferentiationError] = field(default_factory=list)
    warnings: list[DifferentiationWarning] = field(default_factory=list)
    active_parameters: set[int] = field(default_factory=set)  # the entry's pointers that lead to active memory
    stored: list[Stored] = field(default_factory=list)
    tapes: Tapes = field(default_factory=Tapes)
    watched: list[Location | None] | None = None  # the place of each row of tallies, if the program keeps any

    def _add(self, diagnostic: Diagnostic, subject: str) -> None:
        diagnostic._request = f"differentiated with respect to {subject}"
        if any(_identity(diagnostic) == _identity(other) for other in (*self.errors, *self.warnings)):
            return
        if isinstance(diagnostic, DifferentiationError):
            self.errors.append(diagnostic)
        elif isinstance(diagnostic, DifferentiationWarning) and not (
            self.errors and diagnostic.code == "constant-result"
        ):
            self.warnings.append(diagnostic)


def _identity(diagnostic: Diagnostic) -> object:
    column = diagnostic._location.column if diagnostic._location else None
    return diagnostic.code, diagnostic.message, diagnostic.filename, diagnostic.lineno, column


def differentiate(
    program: Program,
    optimize: Callable[[Program], None],
    quick: bool = False,
    trace_nonfinite: bool = False,
    thrift: int = 0,
) -> Report:
    """Works in place. If the report has errors, the program is of no use.

    `quick` leaves out the guards that make zero times infinity zero. With `trace_nonfinite`, the first tangent or
    cotangent that is not finite raises `FloatingPointError` at its line, even if it would have been discarded later.
    With `thrift`, the loops that have tapes are checkpointed, and the entry takes the budget as one more parameter.
    """
    report = Report()
    if thrift:
        program.entry.body.add_parameter(INT).bounded(0)
    level = None
    while found := _next_derivative(program):
        function, operation = found
        if level is not None and operation.attributes.level < level and not operation.operands:
            level = None
            optimize(program)
            continue
        level = operation.attributes.level
        body, request = function.body, Request(program, function, operation)
        expansion = _Expansion(program, request, report, quick, trace_nonfinite)
        expansion.thrift = (
            Thrift(thrift, (), body.parameters[-1]) if thrift and function is program.entry else Thrift(thrift)
        )
        expansion.run(function)
        program.discard(body, *expansion.drafts)
    for function in program.functions():
        if any(operation.name in _MARKERS for operation in function.body.walk()):
            Eraser().run(function)
    split_at_suspend(program)
    return report


def _next_derivative(program: Program) -> tuple[Function, Operation] | None:
    """One that holds no other, nor another's linear part. The transposes of rules come first, then the deepest."""
    found = [(f, o) for f in program.functions() for o in f.body.skeleton() if o.name is Op.DERIVATIVE]
    found.sort(key=lambda pair: (not pair[1].operands, -pair[1].attributes.level))
    for function, operation in found:
        if not any(inner.name in (Op.DERIVATIVE, Op.RUN_LINEAR) for inner in with_callees(operation.regions[0])):
            return function, operation
    assert not found, "a derivative contains itself"
    return None


class Eraser(Rewriter):
    """Removes what only has a meaning inside a derivative."""

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name is Op.PORT:
            return [self.builder.allocate(self.value(operation.operands[0]), operation.attributes.element, True)]
        if operation.name in (Op.TANGENT_OF, Op.VARIES):
            return [constant(0, operation.result.type)]
        if operation.name in _MARKERS:
            return self.values(operation.operands[: len(operation.results)])
        return self.copy(operation)


class _Expansion(Pass):
    """Copies a function, with one derivative's primal in place of its region and its linear part where that is run."""

    def __init__(self, program: Program, request: Request, report: Report, quick: bool, trace_nonfinite: bool) -> None:
        super().__init__()
        self.request, self.report = request, report
        self.options = (False, False) if request.steers else (quick, trace_nonfinite)
        self.subject = request.operation.attributes.subject or "its argument"
        self.activity = Activity(Memory(request, Scope(request.region)))
        self.linear: Linear | None = None
        self.running: Value | None = None
        self.drafts: list[Region] = []
        self.failed, self.thrift = False, Thrift()
        for diagnostic in () if request.steers else diagnose(self.activity):
            self.failed |= isinstance(diagnostic, DifferentiationError)
            report._add(diagnostic, self.subject)
        aliases = request.aliases
        active = {aliases.of(pointer) for group in self.activity.shadowed for pointer in group.members}
        for position, parameter in enumerate(program.entry.body.parameters):
            if parameter.type is POINTER and not active.isdisjoint(aliases.reachable([parameter])):
                report.active_parameters.add(position)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        request = self.request
        if operation is request.operation:
            return [FALSE, *self._expand()]
        if operation.name is Op.RUN_LINEAR and operation in request.runs:
            if operation.attributes.structural:
                return [self._count_paths()]
            self._run(operation.attributes.transposed)
            return ()
        if operation.name is Op.PORT and operation.result in request.ports:
            return [self.builder.allocate(self.value(operation.operands[0]), operation.attributes.element, True)]
        return self.copy(operation)

    def _expand(self) -> list[Value]:
        request, builder = self.request, self.builder
        if self.failed or (request.level == 1 and not request.runs):
            eraser = Eraser(builder)
            eraser.mapping = self.mapping
            return eraser.inline(request.region)
        captured = {value: self.value(value) for value in captured_by(request.region)}
        draft = self._draft(captured)
        for error in draft.errors:
            self.report._add(error, self.subject)
        residuals = Residuals(draft, request)
        primal = Primal(residuals, builder, request.transposed)
        linear = Linear(residuals, primal, request.level, self.subject, *self.options)
        if request.interleaved:
            return Forward(linear, builder, interleaved=True).emit()
        outputs, self.linear = primal.emit(), linear
        self.report.stored += residuals.describe()
        self.report.tapes.add(residuals.taped_nests(), request.operation.location)
        keeps_shadows = any(
            o.name in (Op.RESET, Op.CLOSE_CELL) and o in residuals.transposed for o in residuals.scope.operations
        )
        if request.suspended and keeps_shadows:
            self.running = builder.allocate(ONE, INT, zeroed=True)
        return outputs

    def _draft(self, captured: dict[Value, Value]) -> Draft:
        """A first one shows which loops have tapes."""
        writer, (level, _, budget) = Checkpointer(self.activity, self.builder, captured, Thrift()), self.thrift
        if level and not self.request.forward:
            self.drafts.append(writer.draft.region)
            loops = loops_to_checkpoint(Residuals(writer.draft, self.request).taped_nests(), level)
            writer = Checkpointer(self.activity, self.builder, captured, Thrift(level, loops, self.value(budget)))
            self.report.tapes.can_shrink |= writer.has_shrunk
            self.report.tapes.obstacle = self.report.tapes.obstacle or writer.obstacle
        elif level and not self.request.interleaved:
            self.report.tapes.obstacle = "its derivative is run forwards later, as a differential's or a Jacobian's is"
        self.drafts.append(writer.draft.region)
        return writer.draft

    def _count_paths(self) -> Value:
        if self.linear is None or not has_structure(self.linear):
            return FALSE
        Structure(replace(self.linear, trace_nonfinite=False), self.builder).emit()
        return TRUE

    def _run(self, transposed: bool) -> None:
        builder, linear = self.builder, self.linear
        if linear is None:
            return
        if not transposed:
            Forward(linear, builder).emit()
            return
        if self.running:
            # A run that raised has left cotangents in the shadows.
            builder.check(builder.scalar("equal", builder.load(self.running, ZERO, INT), ZERO), _INTERRUPTED)
            builder.store(self.running, ZERO, ONE)
        if self.request.repeated and linear.residuals.draft.leave_residue:
            Sweep(linear, builder).emit()
        Transposed(linear, builder).emit()
        if self.running:
            builder.store(self.running, ZERO, ZERO)
