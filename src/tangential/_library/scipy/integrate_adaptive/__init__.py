"""Differential equations and integrals whose derivatives are as accurate as their values.

A solver works in two passes. The first *steers*: it chooses the steps, on constants, and controls the error of the
state together with that of its *probes*, which are derivatives in the parameters. It also locates each place where the
user's function jumps. The second *replays* those choices as plain code, which is differentiated like any other.
"""

from tangential._library.scipy.integrate_adaptive import initial_value as initial_value
from tangential._library.scipy.integrate_adaptive import integrals as integrals
from tangential._library.scipy.integrate_adaptive import odeint as odeint
