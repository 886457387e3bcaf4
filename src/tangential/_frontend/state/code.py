"""Writing Python source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Code:
    """Statements, indented by the blocks that they are in."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._indent = ""

    def add(self, *statements: str) -> None:
        self._lines += [self._indent + statement for statement in statements]

    def unless(self, *mismatches: str) -> None:
        """A guard: this version does not serve the call if any of the conditions holds."""
        self.add(f"if {' or '.join(mismatches)}: return MISS")

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.add(f"{heading}:")
        outer, count = self._indent, len(self._lines)
        self._indent += "    "
        yield
        if len(self._lines) == count:
            self.add("pass")
        self._indent = outer

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __str__(self) -> str:
        return "\n".join([*self._lines, ""])


def tuple_of(expressions: Iterable[str]) -> str:
    return "(" + "".join(f"{expression}, " for expression in expressions) + ")"
