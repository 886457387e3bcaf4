import math

import numpy as np

from support.samples import Sample, fixed, floats, integers, named, positives

UNARY = "negative positive absolute fabs square cbrt exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh"
ROUNDINGS = "floor ceil trunc rint"
COMPARISONS = "less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor"


def each(names, *arguments, module=np, **options):
    functions = tuple(named(names, module))
    return Sample(list(functions), lambda *operands: tuple(f(*operands) for f in functions), *arguments, **options)


def arrays(a):
    return (
        (np.array(a), np.asarray(a), np.asarray(a, np.float32).shape, np.zeros(a.shape), np.empty(a.shape).shape),
        (np.broadcast_to(a, (2, *a.shape)), np.broadcast_shapes(np.shape(a), (1,)), np.ndim(a)),
        (np.isscalar(a), np.iscomplexobj(a), np.issubdtype(np.result_type(a, 1), np.floating)),
    )


def members(a):
    return a.shape, a.ndim, a.size, a.itemsize, a.dtype.kind == "f", a.T, a.real, a.imag, a.copy(), a.astype(complex)


SAMPLES = [
    each(f"{UNARY} {ROUNDINGS}", floats(5)),
    each("sqrt log log2 log10 log1p arcsin arccos arctanh", floats(4, low=0.1, high=0.9)),
    each("arccosh", positives(3) + 1),
    each("add subtract multiply divide arctan2 hypot copysign maximum minimum", floats(3, 1), floats(4)),
    each("power fmod remainder floor_divide", positives(3, 1), floats(4)),
    each(COMPARISONS, floats(3), floats(3, seed=1), differentiable=False),
    each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", integers(4, low=-9), integers(4)),
    each("invert logical_not", integers(4)),
    each("sqrt cbrt exp exp2 expm1 log log2 log10 log1p erf erfc gamma lgamma fabs floor ceil trunc", 0.6, module=math),
    each("sin cos tan asin acos atan sinh cosh tanh asinh atanh", 0.6, module=math),
    each("acosh", 1.6, module=math),
    Sample(math.fsum, lambda x: math.fsum(x), floats(10), variants=False),
    each("pow atan2 copysign fmod", 1.6, -0.7, module=math),
    Sample(np.where, lambda a, x: np.where(a > 0, a, x), floats(3, 4), floats(4)),
    Sample(
        named("array asarray zeros empty broadcast_to broadcast_shapes shape ndim isscalar iscomplexobj")
        + named("result_type issubdtype"),
        arrays,
        floats(2, 3),
    ),
    Sample(named(".shape .ndim .size .itemsize .dtype .T .real .imag .copy .astype"), members, floats(2, 3)),
    fixed(named(".item .tolist"), lambda x: (x[0].item(), x.tolist()), floats(3)),
]
