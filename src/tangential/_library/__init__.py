"""Python's builtins, `math`, NumPy and SciPy for the compiler, written as ordinary Python."""

import functools
import importlib
import pkgutil
import sys

from tangential._frontend.intrinsics import FUNCTIONS

_TOPICS = [module.name for module in pkgutil.iter_modules(__path__)]
# NumPy imports these modules on their first use, as SciPy does all of its own.
_SUBJECTS = {"fourier": "numpy.fft", "generators": "numpy.random", "series": "numpy.polynomial"}
_SUBJECTS |= {"pandas_series": "pandas"}
_SUBJECTS |= {topic: ".".join(topic.split("_")[:2]) for topic in _TOPICS if topic.startswith("scipy_")}
_LINEAR_ALGEBRA = ("norms", "elimination", "linalg", "decompositions", "eigenvectors")


def load(everything: bool = False) -> None:
    """Register the topics. One whose subject is a module waits until that has been imported."""
    for topic in _TOPICS:
        if everything or (topic not in _LINEAR_ALGEBRA and _SUBJECTS.get(topic, "numpy") in sys.modules):
            _import(topic)


def _import(topic: str) -> None:
    importlib.import_module(f"{__name__}.{topic}")


FUNCTIONS.waiting["numpy.linalg"] = [functools.partial(_import, topic) for topic in _LINEAR_ALGEBRA]
