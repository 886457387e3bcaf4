import ctypes
import platform
import re
from functools import cache

import llvmlite.binding as llvm
import numpy as np
import pytest

from tangential._backend.vector_math import COEFFICIENTS, NAMES, TANH_SERIES_LIMIT, definition

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

LOOP = """
define void @apply(ptr noalias %from, ptr noalias %to, i64 %count) {{
entry:
  br label %loop
loop:
  %index = phi i64 [0, %entry], [%next, %loop]
  %source = getelementptr {type}, ptr %from, i64 %index
  %target = getelementptr {type}, ptr %to, i64 %index
  %x = load {type}, ptr %source
  %y = call {type} @tg.{name}.f{bits}({type} %x)
  store {type} %y, ptr %target
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""


class Kernel:
    """A loop over one function: fused for this processor, or unfused for the oldest of its family."""

    def __init__(self, name, bits, fused, vectorize):
        cpu, features = (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()) if fused else ("", "")
        machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=3)
        loop = LOOP.format(name=name, bits=bits, type="double" if bits == 64 else "float")
        module = llvm.parse_assembly(definition(name, bits, fused) + loop)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = vectorize
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        self.text = str(module)
        self.engine = llvm.create_mcjit_compiler(module, machine)
        self.engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        self.apply = signature(self.engine.get_function_address("apply"))
        self.dtype = np.dtype(f"float{bits}")

    def __call__(self, x):
        x = np.ascontiguousarray(x, self.dtype)
        y = np.empty_like(x)
        self.apply(x.ctypes.data, y.ctypes.data, x.size)
        return y


kernel = cache(Kernel)
every_variant = pytest.mark.parametrize(
    ("name", "bits", "fused"), [(name, bits, fused) for name in NAMES for bits in (32, 64) for fused in (True, False)]
)


def samples(bits, count=100_000):
    """Every magnitude, the ranges in common use, and the neighbours of each point where a definition changes course."""
    rng = np.random.default_rng(bits)
    info, integer = np.finfo(f"float{bits}"), f"int{bits}"
    ends = np.array([info.max, info.smallest_normal, info.smallest_subnormal], info.dtype)
    edges = [*ends, *np.log(ends), np.log(ends[2]) - np.log(2), 0, 1, 20, TANH_SERIES_LIMIT, 0.5**0.5, 2**0.5]
    edges = np.array([*edges, *(np.log(2) / 4 * np.arange(1, 40))], info.dtype)
    parts = [
        np.frombuffer(rng.bytes(count * bits // 8), info.dtype),
        rng.integers(1, 2**info.nmant, count // 10, integer).view(info.dtype),
        (edges.view(integer)[:, None] + np.arange(-200, 200, dtype=integer)).view(info.dtype).ravel(),
        *(rng.uniform(0, top, count).astype(info.dtype) for top in (1, 3, 25, info.maxexp)),
    ]
    return np.concatenate([*parts, *(-part for part in parts)])


def errors_in_ulp(name, x, y):
    """Compare with NumPy at a greater precision. Results that are not finite must agree exactly."""
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble if x.dtype == np.float64 else np.float64))
        rounded = exact.astype(x.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(y[~finite], rounded[~finite])
    info = np.finfo(x.dtype)
    _, exponent = np.frexp(np.maximum(abs(exact[finite]), info.smallest_normal))
    return np.ldexp(abs(y[finite] - exact[finite]), info.nmant + 1 - exponent)


@every_variant
def test_within_two_ulp(name, bits, fused):
    if bits == 64 and np.finfo(np.longdouble).nmant == 52:
        pytest.skip("long double is no wider than double here")
    x = samples(bits)
    assert errors_in_ulp(name, x, kernel(name, bits, fused, True)(x)).max() < 2


@every_variant
def test_special_values(name, bits, fused):
    inf, nan = np.inf, np.nan
    table = {
        "exp": [(0.0, 1), (-0.0, 1), (inf, inf), (-inf, 0), (1e30, inf), (-1e30, 0), (-800, 0), (nan, nan)],
        "log": [(1, 0.0), (0.0, -inf), (-0.0, -inf), (inf, inf), (-inf, nan), (-1, nan), (-1e-40, nan), (nan, nan)],
        "tanh": [(0.0, 0.0), (-0.0, -0.0), (inf, 1), (-inf, -1), (1e30, 1), (-25, -1), (nan, nan)],
    }
    x, expected = np.array(table[name]).T
    assert list(map(str, kernel(name, bits, fused, True)(x).tolist())) == list(map(str, expected.tolist()))


@every_variant
def test_vector_and_scalar_give_the_same_bits(name, bits, fused):
    vector, scalar = kernel(name, bits, fused, True), kernel(name, bits, fused, False)
    lanes = re.compile(r"fmul <(vscale x )?\d+ x")
    assert not lanes.search(scalar.text)
    if fused or platform.machine() == "x86_64":
        assert lanes.search(vector.text)
    x = samples(bits, 10_000)
    np.testing.assert_array_equal(vector(x), scalar(x))


@pytest.mark.parametrize("fused", [True, False])
def test_definitions_share_a_module(fused):
    text = "".join(definition(name, bits, fused) for name in NAMES for bits in (32, 64))
    llvm.parse_assembly(text).verify()
    assert ("llvm.fma" in text) == fused


def derive(name, count):
    mpmath = pytest.importorskip("mpmath")
    with mpmath.workdps(50):
        log_two, root = mpmath.log(2), mpmath.sqrt(2)
        remainder, interval = {
            "exp": (lambda r: mpmath.hyp1f1(1, 3, r) / 2, [-log_two / 2, log_two / 2]),  # has no 0/0 at r = 0
            "log": (lambda f: (mpmath.log1p(f) - f) / f**2, [1 / root - 1, root - 1]),
            "tanh": (lambda z: (mpmath.tanh(mpmath.sqrt(z)) / mpmath.sqrt(z) - 1) / z, [1e-30, TANH_SERIES_LIMIT**2]),
        }[name]
        return [float(coefficient) for coefficient in reversed(mpmath.chebyfit(remainder, interval, count))]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("name", "bits"), COEFFICIENTS)
def test_coefficients_are_as_documented(name, bits):
    stored = COEFFICIENTS[name, bits]
    np.testing.assert_array_equal(*np.array([stored, derive(name, len(stored))], f"float{bits}"))
