"""Differentiation of the IR, in stages: activity, linearization, the choice of residuals, and transposition."""

from tangential._autodiff.driver import Report, differentiate
from tangential._autodiff.residuals import Stored
from tangential._autodiff.tapes import MOST_THRIFT, Tapes

__all__ = ["MOST_THRIFT", "Report", "Stored", "Tapes", "differentiate"]
