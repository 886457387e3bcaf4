import numpy as np

from support.samples import Excuse, Sample, complexes, fixed, floats, named


def with_gaps(a):
    return np.where(a > 1.0, np.nan, a)


def sums(a):
    return np.nansum(a), np.nansum(a, 0, keepdims=True), np.nanprod(a, 1), np.nancumsum(a, 1), np.nancumprod(a, 0)


def moments(a):
    return np.nanmean(a), np.nanmean(a, 1), np.nanvar(a, 1), np.nanstd(a, ddof=1), np.nanstd(a, 1, ddof=1)


def orders(a):
    return np.nanmax(a, 1), np.nanmin(a), np.nanmedian(a, 1), np.nanquantile(a, 0.3), np.nanpercentile(a, [10, 60], 1)


def cleaned(x):
    return np.nan_to_num(x), np.nan_to_num(x[1]), np.nan_to_num(x, False, 1.0, 2.0, -2.0)


MOMENTS, ORDERS = named("nanmean nanvar nanstd"), named("nanmax nanmin nanmedian nanquantile nanpercentile")
SPARSE = np.array([[np.nan, np.nan, np.nan], [1.0, np.nan, np.nan], [np.nan, 2.0, 5.0]])
SAMPLES = [
    Sample(named("nansum nanprod nancumsum nancumprod"), lambda a: sums(with_gaps(a)), floats(3, 7)),
    Sample(MOMENTS, lambda a: moments(with_gaps(a)), floats(3, 7)),
    Sample(ORDERS, lambda a: orders(with_gaps(a)), floats(3, 7)),
    fixed(MOMENTS + ORDERS, lambda a: (moments(a), orders(a)), SPARSE, differentiable=False),
    fixed(
        named("nanargmax nanargmin"), lambda a: (np.nanargmax(a), np.nanargmin(a[1:], 1)), SPARSE, differentiable=False
    ),
    Sample(np.nanargmax, lambda a: np.nanargmax(a, 1), SPARSE, raises=ValueError),
    fixed(np.nan_to_num, cleaned, np.array([0.5, np.nan, np.inf, -np.inf]), differentiable=False),
    Sample(np.nan_to_num, lambda x, z: (np.nan_to_num(np.log(x)), np.nan_to_num(z)), floats(5), complexes(2)),
    Sample(np.nanvar, lambda k: np.nanvar(k), np.array([1, 4, 2])),
]
EXCUSES = [Excuse(np.nanpercentile, "dtypes", "NumPy's depends on whether the first lane is all NaN")]
