import numpy as np
from scipy import special

from support.awkward import EXTREME, INFINITE
from support.samples import Excuse, Sample, floats

POLYNOMIALS = special.legendre(40), special.hermite(3, monic=True), special.chebyu(4), special.genlaguerre(0, 0.5)
CALL = type(special.legendre(1)), "__call__"

SAMPLES = [Sample(CALL, lambda x: [each(x) for each in POLYNOMIALS], floats(5) / 2, tolerance=1e-10, variants=False)]
EXCUSES = [
    Excuse(
        [CALL],
        f"{EXTREME}, {INFINITE}, offset, mixed scales, complex, dtypes, float32, float32 offset",
        "each family has its own loops in SciPy, which overflow in their own ways",
    ),
    Excuse(
        [CALL],
        lambda polynomial, x: polynomial.order == 0 and np.isnan(x).any(),
        "a constant is NaN at NaN in some of SciPy's families, and 1 in others",
    ),
]
