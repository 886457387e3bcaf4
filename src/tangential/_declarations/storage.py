"""Where rules and declarations are kept."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from types import MethodType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .declared import Declaration
    from .rules import Rule


class Registry:
    """Entries are filed under `key_of` their target. Each holds its target, so that no identity is reused."""

    def __init__(self) -> None:
        self.version = 0
        self.rules: dict[Hashable, tuple[Rule, ...]] = {}
        self.declarations: dict[Hashable, tuple[Declaration, ...]] = {}
        self.lock = threading.RLock()


registry = Registry()


def key_of(target: object) -> Hashable:
    """Identity, since a callable need not be hashable. A bound method is a new object at each access."""
    return (id(target.__self__), id(target.__func__)) if type(target) is MethodType else id(target)
