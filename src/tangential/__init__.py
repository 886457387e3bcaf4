"""Differentiable programming for ordinary Python."""

import importlib as _importlib

from tangential import _platform

if _obstacle := _platform.obstacle():
    raise ImportError(_obstacle, name=__name__)

# This notes what NumPy and the standard modules hold, before anything patches them.
from tangential._source import patches as _patches  # noqa: F401

# Each name is imported from its module when it is first used. `__init__.pyi` says the same to type checkers.
_NAMES = {
    "_declarations": "ALL ValueWithDifferential ValueWithPullback derivative differentiable transpose",
    "_declarations.helpers": "checkpointed with_derivative without_derivative",
    "_diagnostics": "DifferentiationError DifferentiationWarning",
    "_operators.checking": "check",
    "_operators.differences": "check_gradient",
    "_operators.explaining": "explain",
    "_operators.operators": (
        "compiled differential gradient hessian hessian_vector_product jacobian pullback trace_nonfinite "
        "value_with_differential value_with_gradient value_with_pullback vmap"
    ),
    "_portable": "portable",
    "_protocols": (
        "AdditiveArithmetic Differentiable ElementaryFunctions FloatingPoint KeyPath Matrix NoDerivative "
        "PointwiseMultiplicative Tensor Vector VectorProtocol conforms flatten inner key_paths manifold_paths "
        "move moved norm sum_tied tangent_type zero_tangent_vector zero_tangent_vector_initializer"
    ),
    "fitting": "least_squares minimize",
    "sharding": "summed_value_with_gradient",
    "storage": "load save",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted([*_HOMES, "interop", "layers", "losses", "manifolds", "optimizers"])


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
