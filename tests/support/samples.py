"""The table of samples that drives each library function against NumPy or SciPy, and through both modes."""

import copy
import functools
import importlib.util
import sys
import zlib
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "library" / "samples"


class Sample:
    """A call of `function` on `arguments` that uses `target` as a user would.

    `target` is a function, a pair of a class and a member's name, or a list of those. The result is an array, a number
    or a nest of tuples and lists of them. If `differentiable`, the function is smooth at its float and complex
    arguments. `raises` is the class of the error that it must raise. `tolerance` loosens the comparison in float64.
    Without `variants`, it is not tried on float32, strided, larger and empty arguments. If `repeated`, an eigenvalue
    or singular value is, and second derivatives are NaN.
    """

    def __init__(
        self,
        target,
        function,
        *arguments,
        differentiable=True,
        raises=None,
        tolerance=None,
        variants=True,
        repeated=False,
    ):
        self.targets = target if isinstance(target, list) else [target]
        self.function = function
        self.arguments = arguments
        self.differentiable = differentiable and raises is None
        self.repeated = repeated
        self.raises = raises
        self.tolerance = tolerance
        self.variants = variants and raises is None

    def __repr__(self):
        code = self.function.__code__
        return f"{Path(code.co_filename).name}:{code.co_firstlineno}"


class Excuse:
    """Why `target` may differ from the original on some awkward arguments. A topic lists these as `EXCUSES`.

    `cases` is a test of a call's arguments, or else names with commas between. The name of a mutation or a keyword
    keeps it from being tried. With "dtypes" the results' may differ, and with "inf or nan" those two are alike.
    """

    def __init__(self, target, cases, reason):
        self.targets = target if isinstance(target, list) else [target]
        self.mutations = set() if callable(cases) else {name.strip() for name in cases.split(",")}
        self.applies = cases if callable(cases) else lambda *arguments, **keywords: False
        self.reason = reason


def floats(*shape, low=-2.0, high=2.0, seed=0):
    """Uniform numbers, which depend only on the arguments."""
    return np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]).uniform(low, high, shape)


def positives(*shape, seed=0):
    return floats(*shape, low=0.5, high=2.0, seed=seed)


def complexes(*shape, seed=0):
    return floats(*shape, seed=seed + 100) + 1j * floats(*shape, seed=seed + 200)


def integers(*shape, low=0, high=5, seed=0):
    return np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]).integers(low, high, shape)


def named(names, module=np):
    """Targets by name. One that starts with a dot is a member of arrays."""
    return [(np.ndarray, name[1:]) if name[0] == "." else getattr(module, name) for name in names.split()]


def fixed(target, function, *arguments, **options):
    """A sample whose arguments have the only shapes or values that suit it."""
    return Sample(target, function, *arguments, variants=False, **options)


def topics():
    return sorted(path.stem for path in FOLDER.glob("*.py"))


@functools.cache
def _module_of(topic):
    specification = importlib.util.spec_from_file_location(f"samples_of_{topic}", FOLDER / f"{topic}.py")
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def samples_of(topic):
    return _module_of(topic).SAMPLES


@functools.cache
def excuses():
    return [excuse for topic in topics() for excuse in getattr(_module_of(topic), "EXCUSES", ())]


def table():
    """Each sample, with its topic and its place there."""
    return [(topic, place, sample) for topic in topics() for place, sample in enumerate(samples_of(topic))]


def _is_array(argument):
    return isinstance(argument, np.ndarray) and argument.ndim > 0


def _in_float32(argument, _):
    if isinstance(argument, np.ndarray) and argument.dtype.kind in "fc":
        return argument.astype(np.float32 if argument.dtype.kind == "f" else np.complex64)
    return argument


def strided(array, _=None):
    """In Fortran's order, backwards, and with gaps."""
    memory = np.zeros([2 * extent for extent in array.shape], array.dtype, order="F")
    result = memory[(slice(None, None, -2),) * array.ndim]
    result[...] = array
    return result


def _larger(array, _):
    """Too large for the compiler to specialize on the extents, with numbers in the same range."""
    shape = [extent + 8 if extent > 1 else extent for extent in array.shape]
    if array.dtype.kind not in "fc" or not array.size:
        return np.resize(array, shape)
    generator = np.random.default_rng(zlib.crc32(array.tobytes()))
    real, imaginary = (generator.uniform(np.nanmin(part), np.nanmax(part), shape) for part in (array.real, array.imag))
    return real + 1j * imaginary if array.dtype.kind == "c" else real


def _empty(array, leading):
    return array[tuple(slice(0 if extent == leading else None) for extent in array.shape)].copy()


VARIANTS = {"float32": _in_float32, "strided": strided, "larger": _larger, "empty": _empty}


def variants_of(sample):
    return list(VARIANTS) if sample.variants and any(map(_is_array, sample.arguments)) else []


def arguments_of(sample, variant=None):
    """A fresh copy, since a call may write to them."""
    arguments = copy.deepcopy(sample.arguments)
    if variant is None:
        return arguments
    leading = next(len(argument) for argument in arguments if _is_array(argument))
    return tuple(VARIANTS[variant](argument, leading) if _is_array(argument) else argument for argument in arguments)
