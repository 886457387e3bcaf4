"""Optimizers for any differentiable value. Each is a formula in the algebra of tangents."""

from ._adam import Adam, AdaMax, AdamW, AMSGrad, RAdam
from ._base import Optimizer
from ._classic import SGD, AdaDelta, AdaGrad, RMSProp
from ._clipping import clip_by_norm

__all__ = [
    "SGD",
    "AMSGrad",
    "AdaDelta",
    "AdaGrad",
    "AdaMax",
    "Adam",
    "AdamW",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "clip_by_norm",
]
