"""What stands for LSODA: explicit steps until stability limits them, and implicit ones from then on."""

from __future__ import annotations

from typing import Any

from tangential._intrinsics import Array, at, hidden
from tangential._library.scipy.integrate_adaptive.envelope import Jacobians
from tangential._library.scipy.integrate_adaptive.explicit import Explicit, ExplicitSteering, Rates, Tableau, tableau
from tangential._library.scipy.integrate_adaptive.model import Model, Tolerance
from tangential._library.scipy.integrate_adaptive.radau import ITERATIONS, NODES, Radau, RadauReplay, RadauSteering
from tangential._library.scipy.integrate_adaptive.tables import block, combine, copy_to, zeros

# DOP853 is stable while the step times the fastest rate is below about 6.
_STIFF_PRODUCT = 3.5
# How many steps must look stiff. The Jacobian of a large system is dear, and may be dense.
_LARGEST_CHEAP, _FEW_SIGNS, _MANY_SIGNS = 32, 6, 30


def _as_collocation(explicit: Explicit, implicit: Radau, step: float) -> None:
    """The two methods' polynomials have the same degree, so a step of one can be given as a step of the other."""
    for stage in range(hidden(len(NODES) - 1)):
        shares = block(explicit.shares, stage + 1)
        combine(block(implicit.stages, stage), implicit.nothing, step, shares, explicit.stages, explicit.count)


class SwitchingSteering(RadauSteering):
    def __init__(self, model: Model, count: int) -> None:
        super().__init__(model, count)
        self.explicit = ExplicitSteering(tableau("DOP853", NODES), count * model.size, True)
        pair = self.explicit.pair
        # The last two stages of a step are at the same time.
        self.apart = block(pair.weights, pair.last) - block(pair.weights, pair.last - 1)
        self.doubt, self.signs = _FEW_SIGNS if model.size <= _LARGEST_CHEAP else _MANY_SIGNS, zeros(1)

    def attempt(self, rates: Any, t: float, step: float, rows: Array, following: Array, tolerance: Tolerance) -> float:
        if self.signs[0] >= self.doubt:
            return super().attempt(rates, t, step, rows, following, tolerance)
        explicit, last = self.explicit, self.explicit.pair.last
        copy_to(explicit.rate, self.rate)
        error = explicit.attempt(rates, t, step, rows, following, tolerance)
        if error < 1:
            _as_collocation(explicit, self, step)
            copy_to(self.following_rate, block(explicit.stages, last))
            combine(self.point, self.nothing, 1.0, self.apart, explicit.stages, last)
            change = tolerance.norm(block(explicit.stages, last) - block(explicit.stages, last - 1))
            is_stiff = change > _STIFF_PRODUCT * tolerance.norm(self.point)
            self.signs[0] = max(self.signs[0] + (1.0 if is_stiff else -0.25), 0.0)
        return error

    def replayer(self, size: int) -> RadauReplay:
        return SwitchingReplay(self.jacobians, self.explicit.pair, size)


class SwitchingReplay(RadauReplay):
    def __init__(self, jacobians: Jacobians, pair: Tableau, size: int) -> None:
        super().__init__(jacobians, size)
        self.explicit = Explicit(pair, size, True)

    def repeat(
        self, rates: Rates, t: float, step: float, y: Array, following: Array, choices: Array, is_first: bool
    ) -> None:
        if at(choices, ITERATIONS):
            super().repeat(rates, t, step, y, following, choices, is_first)
        else:
            self.explicit.advance(rates, t, step, y, following, 1 - is_first)
            _as_collocation(self.explicit, self, step)
            self.explicit.accept(step)
