"""Python's builtins, `math`, NumPy and SciPy for the compiler, written as ordinary Python."""

import importlib
import pkgutil
import sys


def load() -> None:
    """Register the topics. One named `scipy_special` waits until the user has imported `scipy.special`."""
    for topic in _TOPICS:
        if not topic.startswith("scipy_") or topic.replace("_", ".", 1).partition("_")[0] in sys.modules:
            importlib.import_module(f"{__name__}.{topic}")


_TOPICS = [module.name for module in pkgutil.iter_modules(__path__)]
