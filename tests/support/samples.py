"""The table of samples that drives each library function against NumPy or SciPy, and through both modes."""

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
    Without `variants`, it is not tried on float32, strided, larger and empty arguments.
    """

    def __init__(self, target, function, *arguments, differentiable=True, raises=None, tolerance=None, variants=True):
        self.targets = target if isinstance(target, list) else [target]
        self.function = function
        self.arguments = arguments
        self.differentiable = differentiable and raises is None
        self.raises = raises
        self.tolerance = tolerance
        self.variants = variants and raises is None

    def __repr__(self):
        code = self.function.__code__
        return f"{Path(code.co_filename).name}:{code.co_firstlineno}"


def floats(*shape, low=-2.0, high=2.0, seed=0):
    """Uniform numbers, which depend only on the arguments."""
    return np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]).uniform(low, high, shape)


def positives(*shape, seed=0):
    return floats(*shape, low=0.5, high=2.0, seed=seed)


def complexes(*shape, seed=0):
    return floats(*shape, seed=seed + 100) + 1j * floats(*shape, seed=seed + 200)


def integers(*shape, low=0, high=5, seed=0):
    return np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]).integers(low, high, shape)


def topics():
    return sorted(path.stem for path in FOLDER.glob("*.py"))


@functools.cache
def samples_of(topic):
    specification = importlib.util.spec_from_file_location(f"samples_of_{topic}", FOLDER / f"{topic}.py")
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module.SAMPLES
