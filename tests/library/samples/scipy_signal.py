import numpy as np
from scipy import signal

from support.awkward import INFINITE, NOT_FINITE
from support.samples import Excuse, Sample, complexes, fixed, floats, named

SLIDING = named("convolve correlate fftconvolve", signal)


def slid(a, b):
    return [
        (signal.convolve(a, b, mode), signal.correlate(a, b, mode), signal.fftconvolve(a, b, mode))
        for mode in ("full", "same", "valid")
    ]


def planar(a, b):
    return (
        (signal.convolve2d(a, b), signal.convolve2d(a, b, "same", "wrap"), signal.convolve2d(a, b, "valid")),
        (signal.convolve2d(a, b, "same", "symm"), signal.convolve2d(a, b, "same", fillvalue=1.0)),
    )


SAMPLES = [
    fixed(SLIDING, slid, floats(4), complexes(7)),
    fixed(SLIDING, slid, floats(4, 5), floats(2, 3)),
    fixed(signal.convolve, lambda x, y: signal.convolve(x, y, "same"), floats(6), floats(4)),
    fixed(signal.convolve2d, planar, floats(4, 5), floats(2, 3)),
    Sample(
        signal.lfilter,
        lambda x, b, a: (signal.lfilter(b, np.r_[2.0, a], x), signal.lfilter([1], [1, -0.5], x, 0)),
        floats(4, 6),
        floats(3),
        floats(2) / 4,
    ),
    fixed(
        [signal.correlate, signal.convolve],
        lambda x, y: (signal.correlate(x, y, "same", "direct"), signal.convolve(y, x, "same", "fft")),
        floats(6),
        floats(4),
    ),
]
EXCUSES = [
    Excuse([*SLIDING, signal.convolve2d], "empty, empty rows, empty square", "an empty operand raises here"),
    Excuse(SLIDING, NOT_FINITE, "how far a NaN spreads depends on the method that SciPy picks, and on its padding"),
    Excuse(signal.lfilter, INFINITE, "SciPy pads the coefficients with zeros, which turn an infinity into NaN"),
    Excuse(signal.lfilter, "inf or nan", "the same zeros turn an overflow into NaN"),
]
