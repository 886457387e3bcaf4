"""Builds the support code once for each process, or reads it from the cache, and makes its Python objects."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from tangential._backend import symbols
from tangential._backend.native.layout import MEMORY_SIZE, MOST_CHUNKS, OFFSETS, POOL_SIZE
from tangential._backend.target import (
    LOCK,
    Effort,
    current_target,
    load_object_code,
    target_description,
    to_object_code,
)
from tangential._platform.processes import count_cores, register_at_fork

if TYPE_CHECKING:
    from concurrent.futures import Future

# The files and the effort for each part, by the suffix of its names. Better code for the first would save nanoseconds
# on a call, and take three times as long to make.
_PARTS = {
    "": (("system", "control", "pools", "buffers", "objects", "boundary", "calls"), Effort(0, 0)),
    symbols.OPTIMIZED: (("pools", "buffers", "teams"), Effort(1, 1)),
    "_memo": (("memo",), Effort(1, 1)),
    "_draws": (("draws",), Effort(1, 1)),
    **{f"{symbols.VECTORS}{width}": ((), Effort(1, 2)) for width in (128, 256, 512)},
    "_float64": (("products",), Effort(1, 1)),
    "_float32": (("products",), Effort(1, 1)),
}
_ONE_ARGUMENT, _FASTCALL, _KEYWORDS, _STATIC = 0x8, 0x80, 0x2, 0x20
_METHODS = {"view": _FASTCALL, "allocate": _FASTCALL | _KEYWORDS, "wrap": _ONE_ARGUMENT, "source": _ONE_ARGUMENT}
_METHODS |= {"dense": _FASTCALL, "allocate_each": _FASTCALL, "copy_each": _FASTCALL, "fits": _FASTCALL | _STATIC}
_METHODS |= {"instance": _FASTCALL | _STATIC, "unshared": _ONE_ARGUMENT | _STATIC}
_DEALLOCATE_SLOT, _METHODS_SLOT, _NEW_SLOT = 52, 64, 65
# The letter in BLAS, the shift for an element's size, and its type in LLVM.
_PRODUCTS = {"_float64": ("d", 3, "double"), "_float32": ("s", 2, "float")}

_cache: tuple[Callable[[str], bytes | None], Callable[[str, bytes], None]] = (lambda _: None, lambda _, __: None)
_engines: dict[str, Any] = {}
_prepared: dict[str, Future[bytes] | None] = {}
_core: Core | None = None
register_at_fork(after_in_child=_prepared.clear)


def use_cache(read: Callable[[str], bytes | None], write: Callable[[str, bytes], None]) -> None:
    """Keep the compiled support code through these, from now on. They must tell one release from another."""
    global _cache
    _cache = read, write


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _permanent(*words: int) -> int:
    array = symbols.permanent_words(len(words))
    array[:] = list(words)
    return ctypes.addressof(array)


def _permanent_text(text: str) -> int:
    address = ctypes.addressof(symbols.permanent_words(len(text) // 8 + 1))
    ctypes.memmove(address, text.encode(), len(text))
    return address


def _translate(suffix: str) -> str:
    from tangential._backend import tiles, vector_functions  # a warm start does without these
    from tangential._backend.dialect import Local, Symbol, translate

    if suffix.startswith(symbols.VECTORS):
        return vector_functions.definitions(int(suffix.removeprefix(symbols.VECTORS)))
    target, beside = current_target(), ""
    constants: dict[str, Any] = {name.upper(): target.system == name for name in ("windows", "macos", "linux")}
    if suffix in _PRODUCTS:
        letter, shift, element = _PRODUCTS[suffix]
        lanes = (64 if target.has_masks else 32 if target.has_avx2 else 0) >> shift
        constants |= {"real": suffix[1:], "SHIFT": shift, "LANES": lanes}
        constants |= {"GEMM": Symbol(letter + "gemm"), "GEMV": Symbol(letter + "gemv")}
        constants |= {f"TILE_{width}": Local(tiles.symbol(width)) if lanes else 0 for width in tiles.SHAPES}
        beside = tiles.definitions(element, lanes) if lanes else ""
    modules = [importlib.import_module(f"{__package__}.native.{name}") for name in _PARTS[suffix][0]]
    return beside + translate(modules, constants, suffix)


def _key(suffix: str) -> str:
    return f"support{suffix} {target_description()}"


def _compile(suffix: str, text: str) -> bytes:
    object_code = to_object_code(text, _PARTS[suffix][1])
    _cache[1](_key(suffix), object_code)
    return object_code


def prepare(suffixes: Iterable[str] = ("", symbols.OPTIMIZED)) -> None:
    """Starts to compile those of the parts that the cache lacks, so that this goes on beside other work."""
    from tangential._backend import workers

    with LOCK:
        wanted = [each for each in suffixes if each not in (*_engines, *_prepared)]
        missing = [suffix for suffix in wanted if _cache[0](_key(suffix)) is None]
        jobs = [functools.partial(_compile, suffix, _translate(suffix)) for suffix in missing]
        _prepared.update(dict.fromkeys(wanted) | dict(zip(missing, workers.start(jobs), strict=True)))


def _load(suffix: str) -> Any:
    if suffix in _engines:
        return _engines[suffix]
    future = _prepared.pop(suffix, None)
    object_code = future.result() if future else _cache[0](_key(suffix)) or _compile(suffix, _translate(suffix))
    engine = _engines[suffix] = load_object_code(object_code)
    # Destructors and daemon threads still run this code while the interpreter shuts down.
    _python_function("Py_IncRef", None, ctypes.py_object)(engine)
    for name in symbols.names_in(object_code, symbols.SUPPORT):
        if address := engine.get_function_address(symbols.SUPPORT + name):
            llvm.add_symbol(symbols.SUPPORT + name, address)
    return engine


class Core:
    """The support code that every program needs."""

    def __init__(self) -> None:
        self._engine = _load("")
        self.memory_type = self._make_memory_type()
        self._entry = _permanent(*self._method("entry", "enter", _FASTCALL))
        self._new_builtin = _python_function(
            "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        self._state = symbols.address("state")
        _field(self._state, "idle").value = ctypes.addressof(symbols.permanent_words(POOL_SIZE // 8))
        _field(self._state, "memory_type").value = id(self.memory_type)
        key = _field(self._state, "floor_key").value = _python_function("PyThread_tss_alloc", ctypes.c_void_p)()
        if _python_function("PyThread_tss_create", ctypes.c_int, ctypes.c_void_p)(key):
            raise OSError("cannot create thread-local storage")

    def builtin(self, sites: Sequence[Callable[..., Any]], description: int, engine: object) -> Callable[..., Any]:
        return self._new_builtin(self._entry, (tuple(sites), description, engine), None)

    def read_thread_setting(self) -> None:
        setting = os.environ.get("TANGENTIAL_THREADS", "").strip()
        if not setting:
            count = count_cores()
        elif not setting.isdecimal() or (count := int(setting)) < 1:
            raise ValueError(f"TANGENTIAL_THREADS is {setting!r}; leave it unset, or give a whole number from 1 up")
        _field(self._state, "threads").value = min(count, MOST_CHUNKS)

    def statistics(self) -> tuple[int, int]:
        """While nothing runs: how many blocks are in use, and how many bytes are kept for later."""
        live = held = 0
        pool = _field(self._state, "idle").value
        while pool:
            live, held = live + _field(pool, "lent").value, held + _field(pool, "held").value
            pool = _field(pool, "next").value
        return live, held

    def _address(self, name: str) -> int:
        return int(self._engine.get_function_address(symbols.SUPPORT + name))

    def _method(self, name: str, function: str, flags: int) -> tuple[int, int, int, int]:
        """A `PyMethodDef`."""
        return _permanent_text(name), self._address(function), flags, 0

    def _make_memory_type(self) -> type:
        methods = [word for name, flags in _METHODS.items() for word in self._method(name, f"memory_{name}", flags)]
        slots = _permanent(
            *(_NEW_SLOT, self._address("new_memory")),
            *(_DEALLOCATE_SLOT, self._address("delete_memory")),
            *(_METHODS_SLOT, _permanent(*methods, 0, 0, 0, 0)),
            *(0, 0),
        )
        specification = _permanent(_permanent_text("tangential.Memory"), MEMORY_SIZE, 0, slots)
        return _python_function("PyType_FromSpec", ctypes.py_object, ctypes.c_void_p)(specification)


def _field(address: int, name: str) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(address + 8 * OFFSETS[name])


def core() -> Core:
    global _core
    if _core is None:
        with LOCK:
            _core = _core or Core()
    return _core


def parts_for(names: Collection[str]) -> list[str]:
    """The suffixes of the parts that define these functions, beyond the core."""
    return [suffix for suffix in _PARTS if suffix and any(name.endswith(suffix) for name in names)]


def provide_extras(object_code: bytes) -> None:
    """Load the parts that this code calls. Other code does not wait for them."""
    with LOCK:
        for suffix in parts_for(symbols.names_in(object_code, symbols.SUPPORT)):
            _load(suffix)
