"""Raising from compiled code with the user's lines in the traceback."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tangential._diagnostics import Diagnostic, Location, users_location
from tangential._source.stacks import raise_at


@dataclass(slots=True)
class Site:
    """What native code calls for a failed check, whose `action` is a `Failure`, or for a callback, with its handler."""

    action: Any
    location: Location | None

    def __call__(self, memory: Any, *operands: Any) -> Any:
        action = self.action
        if not callable(action):
            raise_at(self.location, action.exception(action.template.format(*operands)))
        try:
            return action(memory, *operands)
        except Exception as error:
            raised = error
        if isinstance(raised, Diagnostic) and raised._location is None:
            raised._location = users_location(self.location)
        traceback = raised.__traceback__
        while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("tangential._"):
            traceback = traceback.tb_next
        raise_at(self.location, raised.with_traceback(traceback))
