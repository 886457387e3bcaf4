"""Python's builtins, `math`, NumPy, SciPy and pandas for the compiler, written as ordinary Python."""

import functools
import importlib
import pkgutil
import sys

from tangential._intrinsics.registry import FUNCTIONS

# The module that each topic serves.
_SUBJECTS = {
    f"{folder}.{topic.name}": f"scipy.{topic.name.partition('_')[0]}" if folder == "scipy" else folder
    for folder in ("python", "numpy", "scipy", "pandas")
    for topic in pkgutil.iter_modules([f"{__path__[0]}/{folder}"])
}
_SUBJECTS |= {topic: "builtins" for topic, subject in _SUBJECTS.items() if subject == "python"}
# NumPy imports these modules on their first use, as SciPy does all of its own.
_SUBJECTS |= {"numpy.fourier": "numpy.fft", "numpy.generators": "numpy.random", "numpy.series": "numpy.polynomial"}
_SUBJECTS |= {"python.statistics_module": "statistics"}
_LINEAR_ALGEBRA = [f"numpy.{topic}" for topic in ("norms", "elimination", "linalg", "decompositions", "eigenvectors")]


def load(everything: bool = False) -> None:
    """Register the topics. Each waits until its subject has been imported."""
    for topic, subject in _SUBJECTS.items():
        if everything or (subject in sys.modules and topic not in _LINEAR_ALGEBRA):
            _import(topic)


def _import(topic: str) -> None:
    if f"{__name__}.{topic}" not in sys.modules:
        importlib.import_module(f"{__name__}.{topic}")


FUNCTIONS.waiting["numpy.linalg"] = [functools.partial(_import, topic) for topic in _LINEAR_ALGEBRA]
