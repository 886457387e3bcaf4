"""Source locations, and the errors and warnings that point at them."""

from __future__ import annotations

import linecache
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

LIBRARY = "<library>"  # as the function of a location, for all the library's code that one call leads to


@dataclass(eq=False, slots=True)
class Location:
    """An expression in the user's code, with the call that led there. Columns count UTF-8 bytes, as `ast` does."""

    filename: str
    line: int
    function: str
    column: int = 0
    end_column: int | None = None
    caller: Location | None = None

    def chain(self) -> Iterator[Location]:
        location: Location | None = self
        while location is not None:
            yield location
            location = location.caller

    def place(self) -> str:
        """The same each time that the same calls lead to this expression."""
        return " ".join(f"{each.filename}:{each.line}:{each.column}:{each.end_column}" for each in self.chain())

    def split_line(self) -> tuple[str, str]:
        """The text of the line before the expression, and the expression's own text on that line."""
        encoded = linecache.getline(self.filename, self.line).rstrip().encode()
        before, inside = encoded[: self.column], encoded[self.column : self.end_column]
        return before.decode(errors="replace"), inside.decode(errors="replace")

    def excerpt(self) -> list[str]:
        text = linecache.getline(self.filename, self.line).strip()
        if not text:
            return []
        before, inside = self.split_line()
        return [text.replace("\t", " "), " " * _width(before.lstrip()) + "^" * max(_width(inside), 1)]

    def __str__(self) -> str:
        return f"{self.filename}:{self.line} in {self.function}"


def users_location(location: Location | None) -> Location | None:
    return location.caller if location is not None and location.function == LIBRARY else location


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


class Diagnostic(Exception):
    severity = "error"

    def __init__(self, code: str, message: str, location: Location | None = None, fix: str = "") -> None:
        super().__init__(code, message, location, fix)
        self.code = code
        self.message = message
        self._location = location
        self._fix = fix
        self._request = ""
        self._others: list[Diagnostic] = []  # that the same compilation has found

    @property
    def filename(self) -> str | None:
        return self._location.filename if self._location else None

    @property
    def lineno(self) -> int | None:
        return self._location.line if self._location else None

    def __repr__(self) -> str:
        return f"<{self.severity}[{self.code}] at {self.filename}:{self.lineno}>"

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        if self._location:
            lines.append(f"  {self._location}")
            lines += [f"      {line}" for line in self._location.excerpt()]
            callers = [f"  called from {caller}" for caller in list(self._location.chain())[1:]]
            if self._request and callers:
                callers[-1] += f", {self._request}"
            elif self._request:
                callers.append(f"  {self._request}")
            lines += callers
        if self._fix:
            lines.append(f"help: {self._fix}")
        return "\n".join(lines)


class DifferentiationError(Diagnostic, TypeError):
    """Code that cannot be compiled or differentiated. `code` names its entry in the manual."""

    __module__ = "tangential"


class TangentShapeError(DifferentiationError, ValueError):
    """A tangent of the wrong shape, which elsewhere is a ValueError."""


class DifferentiationWarning(Diagnostic, UserWarning):
    """Code whose derivative is defined, but is probably not the one that was meant."""

    __module__ = "tangential"
    severity = "warning"
