import numpy as np
from scipy import special

from support.samples import Excuse, Sample, floats, integers, positives

SPHERICAL = tuple(getattr(special, f"spherical_{kind}n") for kind in "jyik")
FRACTIONS = floats(5, low=0.05, high=0.95)


def each(names, *arguments, **options):
    functions = tuple(getattr(special, name) for name in names.split())
    return Sample(list(functions), lambda *operands: tuple(f(*operands) for f in functions), *arguments, **options)


def with_order(names, order, x, **options):
    functions = tuple(getattr(special, name) for name in names.split())
    return Sample(list(functions), lambda x: tuple(f(order, x) for f in functions), x, **options)


def log_sums(a, b):
    return (
        (special.logsumexp(a), special.logsumexp(a, axis=1), special.logsumexp(a, 0, keepdims=True)),
        (special.logsumexp(a, 1, b * b), special.logsumexp(a, 1, b, return_sign=True)),
    )


def without_reports(x):
    with special.errstate(all="ignore"):
        return special.k0(x)


def spherical(n, x):
    return [(function(n, x), function(n, x, derivative=True)) for function in SPHERICAL]


def regular_at_zero(x):
    orders = np.arange(4)
    return special.spherical_jn(orders, x), special.spherical_in(orders, x), special.spherical_jn(orders, x, True)


SAMPLES = [
    each("erf erfc erfcx erfi dawsn ndtr log_ndtr expit log_expit exprel expm1 exp2 exp10 cbrt", floats(5)),
    each("log_ndtr expit log_expit exprel", np.array([-400.0, -30.0, 0.0, 0.01, 30.0]), variants=False),
    each("erfinv erfcinv ndtri logit entr ellipk ellipe log1p", FRACTIONS),
    each("ellipk ellipe rgamma", np.array([0.0, -1.0, -2.5, 0.9]), variants=False),
    each("gamma gammaln loggamma digamma rgamma gammasgn exp1 expi factorial", positives(4)),
    each("j0 j1 i0 i1", np.array([0.0, -1.5, 7.0])),
    each("y0 y1 i0e i1e k0 k1 k0e k1e", positives(3)),
    each("jv yv iv kv ive kve", np.array([[1.5], [2.0], [-0.3]]), positives(3), variants=False),
    with_order("jv yv iv kv ive kve", 1.5, positives(3)),
    with_order("yn kn zeta polygamma", 2, positives(3), variants=False),
    each("beta betaln xlogy xlog1py rel_entr kl_div huber boxcox", positives(3, 1), positives(4)),
    each(
        "xlogy xlog1py rel_entr boxcox",
        np.array([0.0, 0.0, 2.0]),
        np.array([0.0, 2.0, 0.0]),
        differentiable=False,
        variants=False,
    ),
    each("binom comb", positives(4) + 4, positives(4, seed=1)),
    each("comb", integers(6), integers(6, seed=1)),
    each(
        "gammainc gammaincc",
        np.array([[0.3], [1.0], [3.0], [40.0]]),
        np.array([0.2, 1.5, 4.5, 38.0, 45.0]),
        variants=False,
    ),
    each(
        "betainc", np.array([[[0.4]], [[3.0]], [[30.0]]]), np.array([[0.7], [2.0], [25.0]]), FRACTIONS, variants=False
    ),
    Sample(
        [special.multigammaln, special.polygamma],
        lambda x: (special.multigammaln(x + 1, 3), special.polygamma(0, x)),
        positives(3),
        variants=False,
    ),
    Sample(special._ufuncs._zeta, lambda s, q: special._ufuncs._zeta(s, q), positives(3) + 1, positives(3, seed=1)),
    each("zeta", np.array([-4.5, -0.2, 0.5, 3.0]), variants=False),
    Sample(special._ufuncs._riemann_zeta, lambda s: special._ufuncs._riemann_zeta(s), positives(3) + 1),
    Sample(special.errstate, without_reports, positives(3)),
    Sample(special.logsumexp, log_sums, floats(3, 4), floats(4), variants=False),
    Sample(special.logsumexp, lambda a: special.logsumexp(a, 1), floats(3, 4)),
    Sample(
        special.logsumexp,
        lambda a: special.logsumexp(a, 1),
        np.array([[-np.inf, -np.inf], [900.0, -np.inf]]),
        differentiable=False,
        variants=False,
    ),
    Sample(
        [special.softmax, special.log_softmax],
        lambda a: (special.softmax(a), special.softmax(a, 1), special.log_softmax(a, 0)),
        floats(3, 4),
    ),
    each("stdtr", np.array([[0.6], [4.0], [900.0]]), np.array([-6.0, -0.4, 0.0, 1.1, 2.5]), variants=False),
    each("stdtrit gammaincinv gammainccinv", positives(3, 1), FRACTIONS),
    each(
        "betaincc betaincinv betainccinv", np.array([[0.6], [3.0]]), np.array([[2.0], [0.8]]), FRACTIONS, variants=False
    ),
    Sample(
        list(SPHERICAL), spherical, np.array([[0], [1], [4]]), np.array([-5.0, -1.3, 0.9, 2.5, 7.0]), variants=False
    ),
    Sample(list(SPHERICAL), lambda x: spherical(2, x), positives(4), variants=False),
    Sample(list(SPHERICAL[::2]), regular_at_zero, 0.0),
]
if hasattr(special, "softplus"):
    SAMPLES.append(each("softplus", floats(3)))

EXCUSES = [
    Excuse(list(SPHERICAL[::2]), "tiny", "a term of SciPy's derivative underflows before it is divided by x"),
    Excuse(special.spherical_jn, "negative integers", "at 0, SciPy's derivative does not check the order"),
    Excuse(list(SPHERICAL), "inf or nan", "SciPy subtracts one infinity from another"),
    Excuse(special.multigammaln, "count 0, count -1, count below", "a dimension is positive"),
    Excuse(special.logsumexp, "empty, empty rows, empty square", "SciPy fails on an empty matrix with no axis"),
    Excuse([special.softmax, special.log_softmax], "int8, uint8, bool", "SciPy wraps round, and gives float16"),
    Excuse(special.betainc, "float32 tiny", "SciPy gives 1 where the product of the two shapes underflows"),
    Excuse(special.stdtrit, "float32 tiny", "SciPy's search in float32 stops far short of a quantile that overflows"),
    Excuse(special.factorial, "int8, uint8", "SciPy 1.18 overflows in float32, though it returns float64"),
]
