"""A draft is a derivative's region with tangents beside the values. Both parts are then copied out of it by role.

It has operations of its own for the reverse pass, which meets a shadow's uses before its allocation. `reset` zeroes
a shadow that is kept for the next run. A cell stands for a shadow as that is passed around: `open_cell` makes the
shadow when it is first needed, and `close_cell` frees it. `take_over` moves a cotangent from one shadow to another.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from tangential._diagnostics import DifferentiationError
from tangential._ir.nodes import Function, Operation, Region, Value


class Role(IntEnum):
    PRIMAL = 1
    TANGENT = 2  # a linear number, or an operation on such numbers
    SHADOW = 3  # a pointer to tangents, or an operation that makes or moves one


@dataclass
class Draft:
    region: Region
    roles: dict[Value | Operation, Role] = field(default_factory=dict)
    output_roles: dict[Function, list[Role]] = field(default_factory=dict)
    reloadable: set[Operation] = field(default_factory=set)
    coefficients: set[Value] = field(default_factory=set)  # primal values that only the linear part uses
    varied: set[Value] = field(default_factory=set)  # primal values that depend on the point
    first_writes: set[Operation] = field(default_factory=set)  # stores that overwrite no tangent
    linear_factor: dict[Operation, int] = field(default_factory=dict)  # of a matmul: the position of its pointer
    adjoint_ports: dict[Operation, list[Value]] = field(default_factory=dict)
    leave_residue: set[Operation] = field(default_factory=set)  # reads of shadows that no `reset` reaches
    untaped: list[Region] = field(default_factory=list)  # loop bodies whose linear part is left out
    reruns: set[Region] = field(default_factory=set)  # loop bodies whose primal part runs in the reverse pass
    origins: dict[Region, Operation] = field(default_factory=dict)  # of a loop's body: the loop that it comes from
    errors: list[DifferentiationError] = field(default_factory=list)

    def role(self, item: Value | Operation, default: Role = Role.PRIMAL) -> Role:
        return self.roles.get(item, default)
