"""What the earlier folders of the frontend need of the later ones. `entry.py` supplies it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol


class Interpreter(NamedTuple):
    """An interpreter is recursive, and this is the only way back in. Each is a function with the trace filled in."""

    call: Callable[..., Any]  # `calls.call`
    call_library: Callable[..., Any]  # `calls.call_library`
    call_back: Callable[..., Any]  # `callbacks.call_back`
    consume: Callable[..., Any]  # `generators.consume`
    special_method: Callable[..., Any]  # `objects.special_method`
    method_of: Callable[..., Any]  # `opaque.method_of`
    as_sequence: Callable[..., Any]  # `iteration.as_sequence`
    unpack: Callable[..., Any]  # `iteration.unpack`
    call_with_rules: Callable[..., Any]  # `applying.call`
    differentiate: Callable[..., Any]  # `derivatives.call`


class Journal(Protocol):
    """Keeps what has been written to the caller's objects, in case the call raises."""

    records: dict[int, Any]  # of the objects that have been noted

    def commit(self, except_for: Iterable[Any] = ()) -> None:
        """Before anything that may fail."""

    def before_loop(self) -> Any: ...

    def begin_iteration(self, before: Any) -> set[Any]: ...
