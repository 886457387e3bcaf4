"""LLVM itself: the processor that code is made for, the passes, and loading an object into this process."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from tangential._backend import symbols
from tangential._platform.libraries import vector_library_version
from tangential._platform.processes import count_cores, register_at_fork

CORES = min(count_cores(), 8)  # that compile at once
LOCK = threading.RLock()  # for LLVM's global state. Modules are compiled outside it, each in a context of its own.
_SLOTS = [threading.Lock() for _ in range(CORES + 1)]  # one is held for each of those

# A fork waits for LLVM to be idle, or the child would inherit locks that no thread is left to release.
# llvmlite's own lock is also taken outside ours, whenever one of its objects dies. The last one here is taken first.
for _lock in (llvm.ffi.lib._lock._lock, *_SLOTS, LOCK):
    register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

# The loader reserves an object's memory in advance, but forgets the addresses that its call stubs need, and aborts
# if they do not fit. It rounds writable data up to a page, so one such byte leaves room for 500 of them.
_ROOM_FOR_STUBS = "@tangential.room = global i8 0\n"


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def system(self) -> str:
        return "windows" if "windows" in self.triple else "macos" if "apple" in self.triple else "linux"

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or "+fma" in self.features.split(",") or self.cpu in ("x86-64-v3", "x86-64-v4")

    @property
    def has_masks(self) -> bool:
        return "+avx512vl" in self.features.split(",") or self.cpu == "x86-64-v4"

    @property
    def has_avx2(self) -> bool:
        return self.has_fma and ("+avx2" in self.features.split(",") or self.cpu in ("x86-64-v3", "x86-64-v4"))

    @property
    def vector_width(self) -> int:
        return 512 if self.has_masks else 256 if self.has_avx2 else 128

    def machine(self, level: int = 2) -> Any:
        # The large code model, a JIT's default, spends an instruction and a register on every constant's address.
        # But the loader makes no stubs for Mach-O, and without it a call to a distant library would go astray.
        model = {"reloc": "pic", "codemodel": "large" if self.system == "macos" else "small"}
        # Gathers and scatters are seldom faster than scalar code, and with some microcode they are many times slower.
        features = ",".join(filter(None, [self.features, "+prefer-no-gather,+prefer-no-scatter" * self.is_x86]))
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, features, opt=level, **model)


@cache
def _host() -> Target:
    with LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # A test for overlap that covers a whole nest always fails where the loop works on two rows of one array.
        llvm.set_option("tangential", "-hoist-runtime-checks=false")
        # LLVM 22 can pad a vector's lanes with identity operations, and sometimes aborts when it schedules them.
        llvm.set_option("tangential", "-slp-copyable-elements=false")
        symbols.link_c_library()
        # The loader reads a negative addend in COFF as a huge one, and aborts. It can load ELF on Windows too.
        triple = llvm.get_process_triple() + "-elf" * (llvm.get_object_format() == "COFF")
        return Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def current_target() -> Target:
    host, cpu = _host(), os.environ.get("TANGENTIAL_CPU")
    if not cpu:
        return host
    # LLVM aborts the process at a name that it does not know.
    choices = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4") if host.is_x86 else ("generic",)
    if cpu not in choices:
        raise ValueError(f"TANGENTIAL_CPU is {cpu!r}; leave it unset, or choose among {', '.join(choices)}")
    return Target(host.triple, cpu, "")


def target_description() -> str:
    target = current_target()
    # The C library's version decides which vector functions there are.
    library = vector_library_version()
    return f"{target.triple} {target.cpu} {target.features} {library} {llvmlite.__version__} {llvm.llvm_version_info}"


class Effort(NamedTuple):
    """`passes` is a level of LLVM's standard pipeline, or 0 for little more than putting variables in registers."""

    passes: int
    code_generation: int
    straight_line_vectors: bool = False


@contextmanager
def _optimized(text: str, effort: Effort) -> Iterator[tuple[Any, Any]]:
    target, slot = current_target(), next((each for each in _SLOTS if each.acquire(blocking=False)), None)
    with ExitStack() as stack:
        stack.callback(slot.release) if slot else stack.enter_context(_SLOTS[0])
        context = stack.enter_context(closing(llvm.create_context()))
        machine = stack.enter_context(closing(target.machine(effort.code_generation)))
        heading = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        with closing(llvm.parse_assembly(heading + _ROOM_FOR_STUBS + text, context)) as module:
            module.verify()
            _run_passes(module, machine, effort)
            yield module, machine


def _unlocked(name: str, *arguments: Any) -> Any:
    """llvmlite lets one thread into LLVM at a time, which is needed only where they share a context."""
    return getattr(llvm.ffi.lib, f"LLVMPY_{name}")._cfn(*arguments)


def _run_passes(module: Any, machine: Any, effort: Effort) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=effort.passes)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = True
    options.slp_vectorization = effort.straight_line_vectors
    with closing(llvm.create_pass_builder(machine, options)) as builder:
        if effort.passes:
            manager = builder.getModulePassManager()
        else:
            manager = llvm.create_new_module_pass_manager()
            manager.add_always_inliner_pass()
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
        with closing(manager):
            _unlocked("RunNewModulePassManager", manager, module, builder)


def to_optimized_text(text: str, effort: Effort) -> str:
    with _optimized(text, effort) as (module, _):
        return str(module)


def to_assembly(text: str, effort: Effort) -> str:
    with _optimized(text, effort) as (module, machine):
        return str(machine.emit_assembly(module))


def to_object_code(text: str, effort: Effort) -> bytes:
    with _optimized(text, effort) as (module, machine), llvm.ffi.OutputString() as problem:
        if not (buffer := _unlocked("TargetMachineEmitToMemory", machine, module, True, problem)):
            raise RuntimeError(str(problem))
        object_code = ctypes.string_at(_unlocked("GetBufferStart", buffer), _unlocked("GetBufferSize", buffer))
        _unlocked("DisposeMemoryBuffer", buffer)
        return object_code


def load_object_code(*objects: bytes) -> Any:
    """An engine, which frees the code when it dies."""
    for object_code in objects:
        symbols.link(object_code)
    with LOCK:
        placeholder = llvm.parse_assembly("")
        # llvmlite's memory manager keeps an object's sections together, as the small code model requires.
        engine = llvm.create_mcjit_compiler(placeholder, _host().machine(), use_lmm=True)
        engine.remove_module(placeholder)
        for object_code in objects:
            engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        engine.finalize_object()
        return engine
