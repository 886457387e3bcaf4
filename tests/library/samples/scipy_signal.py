import numpy as np
from scipy import signal

from support.samples import Sample, complexes, fixed, floats, named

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
]
