"""Differentiation of the IR, in stages: activity, linearization, the choice of residuals, and transposition."""

from tangential._autodiff.driver import Report, differentiate

__all__ = ["Report", "differentiate"]
