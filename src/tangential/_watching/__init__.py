"""Makes a program count its doubts: the points at which the derivative along its path may be wrong."""

from tangential._watching.fine_rounding import keep_fine_slopes
from tangential._watching.tallies import watch

__all__ = ["keep_fine_slopes", "watch"]
