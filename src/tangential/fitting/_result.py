"""What `least_squares` returns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

import tangential as tg

from ._chart import name_of
from ._uncertainty import Uncertainty

_MOST_ROWS = 40
_MOST_NAMES = 8
_LAZY = "covariance", "standard_errors", "undetermined"


class LeastSquaresResult(OptimizeResult):
    """SciPy's result. `covariance`, `standard_errors` and `undetermined` are computed when they are first read."""

    def __init__(self, found: Any = (), uncertainty: Uncertainty | None = None) -> None:
        super().__init__(found)
        object.__setattr__(self, "_uncertainty", uncertainty)

    def __missing__(self, name: str) -> Any:
        if name not in _LAZY:
            raise KeyError(name)
        uncertainty, order = self._uncertainty, self._order()
        if name == "covariance":
            self[name] = uncertainty.covariance()[np.ix_(order, order)]
        elif name == "standard_errors":
            self[name] = uncertainty.chart.spread(uncertainty.errors)
        else:
            self[name] = [label for label, at in self._rows() if uncertainty.is_free[at]]
        return self[name]

    def __dir__(self) -> list[str]:
        return list(dict.fromkeys([*self, *_LAZY]))

    def _order(self) -> list[int]:
        return list(dict.fromkeys(self._uncertainty.chart.places.tolist()))

    def _rows(self) -> list[tuple[str, int]]:
        """The name of each parameter, and its position in the chart's vector. A tied one has its first name."""
        chart, rows = self._uncertainty.chart, dict[int, str]()
        for label, at in zip(_labels([chart.zero()]), chart.places.tolist(), strict=True):
            rows.setdefault(at, label)
        return [(label, at) for at, label in rows.items()]

    def __repr__(self) -> str:
        uncertainty, rows = self._uncertainty, self._rows()

        def cells(label: str, at: int) -> tuple[str, ...]:
            value = f"{uncertainty.values[at]:#.6g}" if at < uncertainty.chart.count else ""
            notes = ["not determined"] * bool(uncertainty.is_free[at]) + ["at a bound"] * bool(
                uncertainty.is_at_bound[at]
            )
            return label, value, f"{uncertainty.errors[at]:#.3g}", ", ".join(notes)

        table = [("parameter", "value", "standard error", ""), *(cells(*row) for row in rows[:_MOST_ROWS])]
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in table]
        lines += [f"and {len(rows) - _MOST_ROWS:,} more"] * (len(rows) > _MOST_ROWS)
        if names := self.undetermined:
            more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
            lines += ["", f"The data do not determine {', '.join(names[:_MOST_NAMES])}{more}."]
        if not np.isfinite(uncertainty.scale):
            lines += ["", "There are no more residuals than parameters, so their scatter cannot give the errors."]
        state = "Converged" if self.success else "Did not converge"
        fit = f"The {len(self.fun):,} residuals have a sum of squares of {self.fun @ self.fun:#.5g}."
        return "\n".join([f"{state} after {self.nfev} evaluations: {self.message}", fit, "", *lines])

    __str__ = __repr__


def _labels(held: list[Any]) -> Iterator[str]:
    """One for each number of the flattened tangent."""
    for path in tg.key_paths(held):
        leaf = path.get(held)
        for index in np.ndindex(np.shape(leaf)):
            for part in (".real", ".imag") if np.iscomplexobj(leaf) else ("",):
                yield f"{name_of(path) or 'x'}{list(index) or ''}{part}"
