"""Layers for neural networks. They are ordinary dataclasses and NumPy, as a user's own would be."""

from ._activations import relu, sigmoid, softmax
from ._basic import Dense, Dropout, Embedding, Flatten, LayerNorm, Sequential
from ._images import AveragePool2D, Conv2D, MaxPool2D
from ._recurrent import LSTMCell

__all__ = [
    "AveragePool2D",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "LSTMCell",
    "LayerNorm",
    "MaxPool2D",
    "Sequential",
    "relu",
    "sigmoid",
    "softmax",
]
