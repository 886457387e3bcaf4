from numpy import fft

from support.samples import Sample, complexes, floats

SAMPLES = [
    Sample(
        [fft.fft, fft.ifft],
        lambda x, z: (fft.fft(x), fft.ifft(z, 7, 0, "ortho"), fft.fft(z, 2, norm="forward")),
        floats(6),
        complexes(4, 3),
    ),
    Sample(
        fft.rfft, lambda x, a: (fft.rfft(x), fft.rfft(a, axis=0), fft.rfft(x, 9, norm="ortho")), floats(6), floats(5, 2)
    ),
    Sample(fft.irfft, lambda z: (fft.irfft(z), fft.irfft(z, 7, 0), fft.irfft(z, 2, norm="forward")), complexes(4, 3)),
    Sample(
        [fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2],
        lambda a: (fft.ifft2(fft.fft2(a) ** 2), fft.irfft2(fft.rfft2(a) ** 2, a.shape)),
        floats(4, 5),
    ),
    Sample(
        [fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn],
        lambda a: (fft.fftn(a, (3, 2), (2, 0)), fft.ifftn(a), fft.rfftn(a), fft.irfftn(a)),
        floats(2, 3, 4),
    ),
    Sample([fft.hfft, fft.ihfft], lambda z, x: (fft.hfft(z), fft.ihfft(x)), complexes(4), floats(5)),
    Sample(
        [fft.fftfreq, fft.rfftfreq], lambda d, n: (fft.fftfreq(n, d), fft.fftfreq(n + 1), fft.rfftfreq(n, d=d)), 0.3, 6
    ),
    Sample(
        [fft.fftshift, fft.ifftshift],
        lambda a: (fft.fftshift(a), fft.ifftshift(a), fft.fftshift(a, axes=1)),
        floats(4, 5),
    ),
    Sample(fft.fft, lambda x: fft.fft(x, 0), floats(3), raises=ValueError),
]
