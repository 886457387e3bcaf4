from scipy import fft

from support.awkward import INFINITE
from support.samples import Excuse, Sample, complexes, fixed, floats

NAMES = "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn hfft ihfft"
REAL = ("{}", "i{}", "{}n", "i{}n")


def transforms(a):
    return (
        (fft.fft(a), fft.ifft(a, 3), fft.rfft(a, axis=0), fft.irfft(a), fft.hfft(a), fft.ihfft(a)),
        (fft.fft2(a), fft.ifft2(a), fft.rfft2(a), fft.irfft2(a)),
        (fft.fftn(a), fft.ifftn(a), fft.rfftn(a), fft.irfftn(a)),
    )


def frequencies(d):
    return fft.fftshift(fft.fftfreq(5, d)), fft.ifftshift(fft.rfftfreq(5, d))


def real_transforms(name):
    one, inverse, many, inverse_of_many = targets = [getattr(fft, each.format(name)) for each in REAL]

    def of_each_type(a):
        return [(one(a, kind), inverse(a, kind, axis=0, norm="ortho")) for kind in (1, 2, 3, 4)]

    def with_options(a):
        others = one(a.real, 3, 6, norm="forward", orthogonalize=True), inverse(a.real, n=2, orthogonalize=False)
        return many(a, norm="ortho"), inverse_of_many(a, 1, axes=[0]), others

    return fixed(targets[:2], of_each_type, floats(5, 4)), fixed(targets, with_options, complexes(3, 4))


SAMPLES = [
    Sample([getattr(fft, name) for name in NAMES.split()], transforms, floats(3, 4), variants=False),
    Sample([fft.fftfreq, fft.rfftfreq, fft.fftshift, fft.ifftshift], frequencies, 0.3),
    *real_transforms("dct"),
    *real_transforms("dst"),
]
EXCUSES = [
    Excuse(
        [getattr(fft, each.format(name)) for each in REAL for name in ("dct", "dst")],
        INFINITE,
        "the order of the sums decides where an infinity becomes NaN",
    ),
    Excuse(
        [fft.irfft, fft.hfft, fft.irfft2, fft.irfftn],
        "n, one wide, one by one",
        "SciPy takes a length of 0 for some other, where NumPy raises",
    ),
    Excuse(fft.rfftn, "scalar, rank 0", "a transform of no axes is the identity here"),
]
