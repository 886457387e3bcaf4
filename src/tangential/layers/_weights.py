"""Initial weights."""

import math

import numpy as np
from numpy.typing import DTypeLike

Seed = np.random.Generator | int | None


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a positive integer, but it is {size!r}")


def floating(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"weights need a floating dtype, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def glorot_uniform(shape: tuple[int, ...], rng: Seed, dtype: DTypeLike) -> np.ndarray:
    """Glorot and Bengio's initialization, for a weight whose last two axes are inputs and outputs."""
    limit = math.sqrt(6.0 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return np.random.default_rng(rng).uniform(-limit, limit, shape).astype(floating(dtype))
