"""Operands of the functions that SciPy defines for real numbers alone."""

from typing import Any

import numpy as np

from tangential._intrinsics import Array, refuse


def real(x: Array, dtype: Any = np.float64) -> Array:
    """As an array, in its own dtype if that is None. SciPy treats a complex one in many ways, so that is left to it."""
    if np.iscomplexobj(x):
        refuse("this function is differentiable for real numbers only", "pass the real part")
    return np.asarray(x, dtype)
