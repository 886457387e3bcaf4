from scipy import fft

from support.samples import Excuse, Sample, floats

NAMES = "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn hfft ihfft"


def transforms(a):
    return (
        (fft.fft(a), fft.ifft(a, 3), fft.rfft(a, axis=0), fft.irfft(a), fft.hfft(a), fft.ihfft(a)),
        (fft.fft2(a), fft.ifft2(a), fft.rfft2(a), fft.irfft2(a)),
        (fft.fftn(a), fft.ifftn(a), fft.rfftn(a), fft.irfftn(a)),
    )


def frequencies(d):
    return fft.fftshift(fft.fftfreq(5, d)), fft.ifftshift(fft.rfftfreq(5, d))


SAMPLES = [
    Sample([getattr(fft, name) for name in NAMES.split()], transforms, floats(3, 4), variants=False),
    Sample([fft.fftfreq, fft.rfftfreq, fft.fftshift, fft.ifftshift], frequencies, 0.3),
]
EXCUSES = [
    Excuse(
        [fft.irfft, fft.hfft, fft.irfft2, fft.irfftn],
        "n, one wide, one by one",
        "SciPy takes a length of 0 for some other, where NumPy raises",
    ),
    Excuse(fft.rfftn, "scalar, rank 0", "a transform of no axes is the identity here"),
]
