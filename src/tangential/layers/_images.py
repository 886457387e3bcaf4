"""Layers for batches of images, with the axes (batch, height, width, channels)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

import tangential as tg

from ._activations import Activation, identity
from ._weights import Seed, check_sizes, glorot_uniform


@dataclass(init=False)
class Conv2D(tg.Differentiable):
    """Cross-correlation with `weight`, of shape (height, width, inputs, outputs). `padding` is zeros on each side."""

    weight: np.ndarray
    bias: np.ndarray
    activation: Activation
    stride: int
    padding: int

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int | tuple[int, int],
        activation: Activation = identity,
        *,
        stride: int = 1,
        padding: int = 0,
        rng: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        height, width = size if isinstance(size, tuple) else (size, size)
        check_sizes(inputs=inputs, outputs=outputs, size=min(height, width), stride=stride)
        if not isinstance(padding, int | np.integer) or padding < 0:
            raise ValueError(f"padding must be a number of pixels, 0 or more, but it is {padding!r}")
        self.weight = glorot_uniform((height, width, inputs, outputs), rng, dtype)
        self.bias = np.zeros(outputs, dtype)
        self.activation = activation
        self.stride = stride
        self.padding = padding

    def __call__(self, images: np.ndarray) -> np.ndarray:
        height, width, inputs, outputs = self.weight.shape
        patches = _patches(images, height, width, self.stride, self.padding)
        batch, rows, columns, _, channels = patches.shape
        if channels != inputs:
            raise ValueError(f"the images have {channels} channels, but the layer takes {inputs}")
        size = height * width * inputs
        products = patches.reshape(batch * rows * columns, size) @ self.weight.reshape(size, outputs)
        return self.activation(products.reshape(batch, rows, columns, outputs) + self.bias)


@dataclass(init=False)
class _Pool(tg.Differentiable):
    size: int
    stride: int

    def __init__(self, size: int = 2, stride: int | None = None) -> None:
        self.size = size
        self.stride = size if stride is None else stride
        check_sizes(size=self.size, stride=self.stride)


@dataclass(init=False)
class MaxPool2D(_Pool):
    """The largest value in each square window. The windows tile the image unless `stride` is given."""

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.max(_patches(images, self.size, self.size, self.stride, 0), axis=3)


@dataclass(init=False)
class AveragePool2D(_Pool):
    """The mean of each square window. The windows tile the image unless `stride` is given."""

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.mean(_patches(images, self.size, self.size, self.stride, 0), axis=3)


def _patches(images: np.ndarray, height: int, width: int, stride: int, padding: int) -> np.ndarray:
    """Every window, with the axes (batch, row, column, place in the window, channel)."""
    if images.ndim != 4:
        raise ValueError(f"images need the axes (batch, height, width, channels), but their shape is {images.shape}")
    batch, tall, wide, channels = images.shape
    rows = (tall + 2 * padding - height) // stride + 1
    columns = (wide + 2 * padding - width) // stride + 1
    if rows < 1 or columns < 1:
        raise ValueError(f"a window of {height} by {width} does not fit in an image of {tall} by {wide}")
    padded = np.zeros((batch, tall + 2 * padding, wide + 2 * padding, channels), images.dtype)
    padded[:, padding : padding + tall, padding : padding + wide] = images
    patches = np.zeros((batch, rows, columns, height * width, channels), images.dtype)
    for top in range(height):
        for left in range(width):
            bottom, right = top + (rows - 1) * stride + 1, left + (columns - 1) * stride + 1
            patches[:, :, :, top * width + left] = padded[:, top:bottom:stride, left:right:stride]
    return patches
