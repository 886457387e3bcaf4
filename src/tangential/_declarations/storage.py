"""Where rules and declarations are kept."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from types import MethodType
from typing import TYPE_CHECKING

from tangential._protocols.lifetimes import Leases

if TYPE_CHECKING:
    from .declared import Declaration
    from .rules import Rule


class Registry:
    """Entries are filed under `key_of` their target. Each is freed with its target."""

    def __init__(self) -> None:
        self.version = 0
        self.rules: Leases[tuple[Rule, ...]] = Leases(lambda rules: rules[0].target)
        self.declarations: Leases[tuple[Declaration, ...]] = Leases(lambda declared: declared[0].function)
        self.lock = threading.RLock()


registry = Registry()


def key_of(target: object) -> Hashable:
    """Identity, since a callable need not be hashable. A bound method is a new object at each access."""
    return (id(target.__self__), id(target.__func__)) if type(target) is MethodType else id(target)
