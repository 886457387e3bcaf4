"""Where a running call is in the user's code, and the errors that wait there until a derivative needs them."""

from __future__ import annotations

import itertools
import sys
from types import CodeType, FrameType
from typing import NamedTuple

from tangential._diagnostics import DifferentiationError, Location
from tangential._source.origins import is_foreign

_ENTRY = "tangential._general.linearizing"


def is_entry(frame: FrameType) -> bool:
    """Whether it is the one that calls the function being differentiated."""
    return frame.f_globals.get("__name__") == _ENTRY


class Frame(NamedTuple):
    code: CodeType
    instruction: int
    module: str


class Place(NamedTuple):
    """The frames of a run, from the innermost. It is cheap to take, and is looked into only for an error."""

    frames: tuple[Frame, ...]

    @classmethod
    def here(cls) -> Place:
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and (module := str(frame.f_globals.get("__name__"))) != _ENTRY:
            if not module.startswith("tangential._"):
                frames.append(Frame(frame.f_code, frame.f_lasti, module))
            frame = frame.f_back
        return cls(tuple(frames))

    def _in_libraries(self) -> list[Frame]:
        return list(itertools.takewhile(lambda frame: is_foreign(frame.module), self.frames))

    def library_function(self) -> str | None:
        """The function of NumPy, SciPy or the like that the user's code has called, if the place is inside one."""
        inside = self._in_libraries()
        return inside[-1].code.co_qualname if inside else None

    def location(self) -> Location | None:
        """The last line before a library's."""
        location = None
        for code, instruction, _ in reversed(self.frames[len(self._in_libraries()) :] or self.frames):
            line, last_line, column, end = next(itertools.islice(code.co_positions(), instruction // 2, None))
            span = column or 0, end if last_line == line else None
            location = Location(code.co_filename, line or code.co_firstlineno, code.co_name, *span, location)
        return location


class Loss(NamedTuple):
    """Why some numbers have no derivative."""

    code: str
    message: str
    fix: str
    place: Place

    def error(self) -> DifferentiationError:
        inside = self.place.library_function()
        message = f"{self.message} (inside `{inside}`)" if inside else self.message
        return DifferentiationError(self.code, message, self.place.location(), self.fix)


def refusal(code: str, message: str, fix: str) -> Loss:
    return Loss(code, message, fix, Place.here())
