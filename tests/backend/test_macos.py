"""What can be known of macOS without one: its object code needs only what the system has, and LLVM can load it."""

import importlib
import marshal
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import tangential as tg
from tangential._backend import compiler, support, symbols, target
from tangential._runtime import pipeline

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
PROGRAMS = sorted(path.stem for path in BENCHMARKS.glob("programs/[a-z]*.py"))
MODELS = sorted(f"models.{path.stem}" for path in BENCHMARKS.glob("models/[a-z]*.py"))
SHARE = 1 if os.environ.get("TANGENTIAL_FULL_TABLE") else 6
APPLE = target.Target("arm64-apple-darwin23.0.0", "apple-m1", "")
# These are found in the same way on every system.
ELSEWHERE = re.compile(r"_?Py|state$|[sd]gem[mv]$|special_|kernel_")


@cache
def exports_of_macos():
    stub = Path(pytest.importorskip("ziglang").__file__).parent / "lib" / "libc" / "darwin" / "libSystem.tbd"
    sections = re.findall(r"- targets: +\[([^]]*)\]((?:\s+[\w-]*symbols: +\[[^]]*\])+)", stub.read_text("ascii"))
    return {name for targets, text in sections if "arm64" in targets for name in re.findall(r"_[\w$]+", text)}


def for_apple(monkeypatch):
    target.current_target()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.delenv("TANGENTIAL_CPU", raising=False)
    monkeypatch.setattr(target, "_host", lambda: APPLE)


def assert_loadable(objects):
    lief = pytest.importorskip("lief")
    defined, needed = set(), set()
    for object_code in objects:
        binary = lief.parse(object_code)
        assert binary.header.cpu_type == lief.MachO.Header.CPU_TYPE.ARM64
        missing = {each.name for each in binary.symbols if each.type == lief.MachO.Symbol.TYPE.UNDEFINED}
        defined |= {each.name for each in binary.symbols} - missing
        needed |= missing
        # A direct call reaches 128 MB, and the loader makes no stub for one that would not.
        branches = (each for each in binary.relocations if each.type == int(lief.MachO.ARM64_RELOCATION.BRANCH26))
        assert not {each.symbol.name for each in branches if each.has_symbol} & missing
    names = {name[1:] for name in needed - defined if not name.startswith(f"_{symbols.SUPPORT}")}
    assert needed
    names = {name.removeprefix(symbols.LINKED).removeprefix(symbols.SCALAR) for name in names}
    assert {f"_{name}" for name in names if not ELSEWHERE.match(name)} - exports_of_macos() == set()


def test_the_list_of_exports_is_that_of_macos():
    assert {"_pthread_get_stacksize_np", "___sincos_stret", "_memcpy"} <= exports_of_macos()
    assert not {"_pthread_getattr_np", "_sincos"} & exports_of_macos()


@pytest.mark.parametrize("part", support._PARTS)
def test_the_support_code(part, monkeypatch):
    for_apple(monkeypatch)
    text = support._translate(part)
    # Apple passes these arguments on the stack, and the dialect would pass them in registers.
    assert not re.search(r"linked\.\w*(printf|Format|BuildValue|ParseTuple|Pack|CallFunction|CallMethod)", text)
    assert_loadable([target.to_object_code(text, support._PARTS[part][1])])


class Captured(BaseException):
    pass


@pytest.mark.parametrize("name", [*PROGRAMS, *MODELS[::SHARE]])
def test_a_benchmark(name, monkeypatch, tmp_path):
    exports_of_macos()
    module = importlib.import_module(name)

    def capture(program):
        raise Captured(program)

    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pipeline, "compile_program", capture)
    monkeypatch.setattr(support, "prepare", lambda *_: None)
    with pytest.raises(Captured) as caught:
        tg.gradient(lambda *arguments: module.objective(*arguments))(*module.arguments())
    for_apple(monkeypatch)
    assert_loadable(marshal.loads(compiler.compile_program(*caught.value.args).object_code))


AS_MACH_O = """
import ctypes, llvmlite.binding as llvm, numpy as np, scipy.special, tangential as tg
from tangential._backend import executable, support, symbols, target

support.core()
host = target._host()
apple = host._replace(triple=host.triple.partition("-")[0] + "-apple-darwin23.0.0")
compile_, load = target.to_object_code, executable.load_object_code

def as_mach_o(*arguments):
    with target.LOCK:
        target._host = lambda: apple
        try:
            return compile_(*arguments)
        finally:
            target._host = lambda: host

@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
def fill(start, pattern, size):
    ctypes.memmove(start, ctypes.string_at(pattern, 16) * (size // 16 + 1), size)

def load_mach_o(*objects):
    assert all(each.startswith(bytes.fromhex("cffaedfe")) for each in objects)
    # On macOS, LLVM drops the underscore itself.
    for prefix, find in (symbols.LINKED, symbols.address), (symbols.SUPPORT, None):
        for name in symbols.names_in(b"".join(objects), prefix):
            llvm.add_symbol(f"_{prefix}{name}", find(name) if find else llvm.address_of_symbol(prefix + name))
    for name in ("memset", "memcpy", "bzero", "pow"):
        llvm.add_symbol(f"_{name}", symbols.address(name))
    llvm.add_symbol("___bzero", symbols.address("bzero"))
    llvm.add_symbol("_memset_pattern16", ctypes.cast(fill, ctypes.c_void_p).value)
    return load(*objects)

from tangential._backend import compiler
support.prepare = lambda *_: None
compiler.to_object_code, executable.load_object_code = as_mach_o, load_mach_o
executable.ENTRY_SYMBOL = "_" + executable.ENTRY_SYMBOL

def f(x):
    return np.sum(x**2.5) + np.sum(np.outer(x, x) @ x) + scipy.special.gammaln(x[3])

x = np.linspace(1, 2, 40)
expected = 2.5 * x**1.5 + x @ x + 2 * x * x.sum() + scipy.special.digamma(x[3]) * (x == x[3])
np.testing.assert_allclose(tg.gradient(f)(x), expected, 1e-13)
print("right")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a calling convention like Apple's, and not macOS itself")
def test_mach_o_for_this_processor_loads_and_runs(tmp_path):
    (tmp_path / "script.py").write_text(AS_MACH_O, "ascii")
    environment = os.environ | {"TANGENTIAL_CACHE_DIR": str(tmp_path)}
    run = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True)
    assert run.stdout == "right\n", run.stderr
