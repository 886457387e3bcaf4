"""A call that can go to another process, with what the compiler needs there: source text and derivative rules."""

import functools
import io
import linecache
import marshal
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from ._declarations import Rule, registry
from ._declarations.storage import key_of

_loading = threading.Lock()
_originals: "weakref.WeakValueDictionary[str, _Portable]" = weakref.WeakValueDictionary()


def portable(function: Callable[..., Any], /, *args: Any) -> Callable[..., Any]:
    """Like `functools.partial`, but when pickled it takes along a script's or notebook's code, source and rules.

    Globals and `args` travel as they are when it is first pickled.
    """
    return _Portable(function, args)


class _Portable:
    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __repr__(self) -> str:
        return f"portable({getattr(self.function, '__name__', type(self.function).__name__)})"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*self.args, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packed, self._packed

    @functools.cached_property
    def _packed(self) -> tuple[str, bytes, bytes]:
        # Code goes apart from data, so that a worker which has the code already need not compile it again.
        data = _DataPickler()
        data.dump((self.function, self.args))
        token = uuid.uuid4().hex
        _originals[token] = self
        return token, _pack_code(list(data.definitions)), data.file.getvalue()


class _Packed:
    """Unpacks only when it is called, since a scheduler may unpickle it just to look."""

    def __init__(self, token: str, code: bytes, data: bytes) -> None:
        self.token, self.code, self.data = token, code, data

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # In the process that it came from, cloudpickle would overwrite the methods of the user's classes.
        if (original := _originals.get(self.token)) is not None:
            return original(*args, **kwargs)
        with _loading:
            definitions = _unpack_code(self.code)
        function, bound = _DataUnpickler(self.data, definitions).load()
        return function(*bound, *args, **kwargs)


class _DataPickler(cloudpickle.Pickler):
    """Writes a number in place of each class and function."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        self.definitions: dict[Any, int] = {}
        super().__init__(self.file)

    def persistent_id(self, x: Any) -> int | None:
        return self.definitions.setdefault(x, len(self.definitions)) if isinstance(x, type | FunctionType) else None


class _DataUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, definitions: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.definitions = definitions

    def persistent_load(self, number: int) -> Any:
        return self.definitions[number]


class _CodePickler(cloudpickle.Pickler):
    """Notes the callables that it meets, and the files of the code that it copies."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        self.callables: dict[int, Any] = {}
        self.filenames: set[str] = set()
        super().__init__(self.file)

    def persistent_id(self, x: Any) -> None:
        if callable(x):
            self.callables[id(x)] = x

    def reducer_override(self, x: Any) -> Any:
        if not isinstance(x, CodeType):
            return super().reducer_override(x)
        # cloudpickle would drop the name of the file. Version 2 of marshal gives the same bytes each time, but it
        # has no slices, so the constants are pickled.
        self.filenames.add(x.co_filename)
        return _code_with, (marshal.dumps(x.replace(co_consts=()), 2), x.co_consts)


def _code_with(bare: bytes, constants: tuple[Any, ...]) -> CodeType:
    code: CodeType = marshal.loads(bare)
    return code.replace(co_consts=constants)


def _pack_code(definitions: list[Any]) -> bytes:
    # Without its rule, a worker would differentiate a function's body, and could give another number with no error.
    candidates = [rule for group in registry.rules.copy().values() for rule in group if not rule.builtin]
    rules = [rule for rule in candidates if _is_importable(rule.target)]
    while True:
        pickler = _CodePickler()
        pickler.dump((definitions, rules))
        reached = [rule for rule in candidates if rule not in rules and id(rule.target) in pickler.callables]
        if not reached:
            break
        rules += reached
    sources = {filename: linecache.getlines(filename) for filename in sorted(pickler.filenames)}
    return pickle.dumps((sources, pickler.file.getvalue()))


def _is_importable(target: Any) -> bool:
    """Whether code that a worker imports, and that is therefore not seen here, could call `target`."""
    try:
        pickle.dumps(target)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return False
    return getattr(target, "__module__", None) != "__main__"


# Only the latest: cloudpickle updates a class in place, so an earlier result would have newer methods.
@functools.lru_cache(maxsize=1)
def _unpack_code(code: bytes) -> list[Any]:
    sources, pickled = pickle.loads(code)
    for filename, lines in sources.items():
        if lines:
            linecache.cache[filename] = (sum(map(len, lines)), None, lines, filename)
    definitions: list[Any]
    rules: list[Rule]
    definitions, rules = pickle.loads(pickled)
    _adopt(rules)
    return definitions


def _adopt(rules: list[Rule]) -> None:
    """Put these in place of the user's rules here for the same functions, which importing the script may have made."""
    with registry.lock:
        for key in {key_of(rule.target) for rule in rules}:
            builtin = [rule for rule in registry.rules.get(key, ()) if rule.builtin]
            registry.rules[key] = (*builtin, *(rule for rule in rules if key_of(rule.target) == key))
            registry.version += 1
