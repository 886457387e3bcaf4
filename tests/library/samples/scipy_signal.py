import numpy as np
from scipy import signal

from support.awkward import INFINITE, NOT_FINITE
from support.samples import Excuse, Sample, complexes, fixed, floats, named

SLIDING = named("convolve correlate fftconvolve", signal)
SPECTRA = named("welch periodogram", signal)
FILTERS = named("lfilter filtfilt sosfilt sosfiltfilt", signal)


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


def with_state(x, b, a, state):
    return signal.lfilter(b, np.r_[2.0, a], x, zi=state), signal.lfilter(b, [2.0], x.T, 0, state.T[:, :1])


def both_ways(x, b, a):
    a = np.r_[2.0, a]
    padded = (signal.filtfilt(b, a, x.T, 0, kind, 2) for kind in ("even", "constant", None))
    return signal.filtfilt(b, a, x), *padded


def smoothed(x):
    return (
        signal.savgol_filter(x, 5, 2),
        signal.savgol_filter(x.T, 4, 3, 1, 0.5, 0),
        signal.savgol_filter(x, 3, 1, mode="wrap"),
    )


def in_sections(x, b, a):
    sos = np.concatenate([b, np.ones((len(b), 1), b.dtype), a], axis=1)
    return signal.sosfilt(sos, x), signal.sosfilt(sos[0], x, 0), signal.sosfiltfilt(sos, x)


def spectra(x, rate, weights):
    return (
        signal.welch(x, rate, nperseg=6),
        signal.welch(x.T, rate, weights, noverlap=3, nfft=7, detrend="linear", scaling="spectrum", axis=0),
        signal.welch(x, window=("tukey", 0.5), nperseg=5, detrend=False, return_onesided=False, average="median"),
    )


def periodograms(x, rate):
    return (
        signal.periodogram(x, rate),
        signal.periodogram(x, rate, "hamming", 5, "linear"),
        signal.periodogram(x.T, window="hann", nfft=12, scaling="spectrum", axis=0),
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
    fixed(signal.lfilter, with_state, floats(4, 6), floats(3), floats(2) / 4, floats(4, 2)),
    fixed(signal.savgol_filter, smoothed, floats(2, 9)),
    fixed(signal.filtfilt, both_ways, floats(2, 12), floats(3), floats(2) / 4),
    fixed([signal.sosfilt, signal.sosfiltfilt], in_sections, floats(2, 18), floats(2, 3), floats(2, 2) / 4),
    fixed(
        [signal.correlate, signal.convolve],
        lambda x, y: (signal.correlate(x, y, "same", "direct"), signal.convolve(y, x, "same", "fft")),
        floats(6),
        floats(4),
    ),
    fixed(signal.welch, spectra, floats(2, 17), 2.5, floats(5, low=0.2)),
    fixed(signal.welch, lambda x: signal.welch(x, nperseg=4), complexes(11)),
    fixed(signal.periodogram, periodograms, floats(2, 9), 2.5),
    fixed(signal.periodogram, lambda x: signal.periodogram(x), floats(8)),
    Sample(signal.hilbert, lambda x: (signal.hilbert(x), signal.hilbert(x, 5), signal.hilbert(x, 8, 0)), floats(3, 6)),
]
EXCUSES = [
    Excuse(SPECTRA, "empty, empty rows, empty square", "an empty signal raises here"),
    Excuse(SPECTRA, lambda x, fs=1.0, *_, **__: np.any(np.isinf(fs)), "SciPy divides by zero at an infinite rate"),
    Excuse(signal.periodogram, "count 0, count below", "a signal that is cut to nothing raises here"),
    Excuse(signal.welch, "int8, uint8", "SciPy squares a window in its own dtype, which wraps round"),
    Excuse([*SLIDING, signal.convolve2d], "empty, empty rows, empty square", "an empty operand raises here"),
    Excuse(SLIDING, NOT_FINITE, "how far a NaN spreads depends on the method that SciPy picks, and on its padding"),
    Excuse(FILTERS, f"{INFINITE}, inf or nan", "the order of SciPy's sums decides where an infinity becomes NaN"),
    Excuse([*FILTERS, signal.savgol_filter], "empty, empty rows, empty square", "SciPy fails by accident"),
    Excuse(signal.lfilter, lambda b, a, *_, **__: np.size(a) == 1 and not np.any(a), "a denominator of 0 raises here"),
    Excuse(signal.savgol_filter, NOT_FINITE, "whether the fit at the ends raises depends on the version of SciPy"),
    Excuse(signal.savgol_filter, "complex", "SciPy drops imaginary parts, with a warning"),
    Excuse(signal.filtfilt, "bool", "SciPy negates the coefficients, which bools do not allow"),
    Excuse(FILTERS[1::2], "mixed scales, offset", "an unstable filter magnifies the rounding of its steady state"),
]
