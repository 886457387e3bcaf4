"""`scipy.fft`, where it agrees with `np.fft`."""

import scipy.fft

from tangential._intrinsics import implements
from tangential._library.numpy import fourier

for _name, _function in fourier.TRANSFORMS.items():
    implements(getattr(scipy.fft, _name))(_function)
for _name in ("hfft", "ihfft", "fftfreq", "rfftfreq", "fftshift", "ifftshift"):
    implements(getattr(scipy.fft, _name))(getattr(fourier, _name))
