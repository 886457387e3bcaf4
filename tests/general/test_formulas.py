"""What the compiler's library lacks, against central differences of the real thing."""

import statistics

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, linalg, optimize, signal, special, stats
from scipy.spatial.transform import Rotation

import tangential as tg
from support.samples import floats
from support.tiers import assert_right, named

SPECIAL = named(
    lambertw=lambda x: (special.lambertw(x), special.lambertw(-x[0] / 2, -1), special.lambertw(x + 1j)),
    wrightomega=special.wrightomega,
    poch=lambda x: special.poch(x[1], x),
    small=lambda x: (special.cosm1(x), special.powm1(x[0], x[1]), special.sindg(x), special.cosdg(x), special.tandg(x)),
    boxcox=lambda x: (special.boxcox1p(x, x[0]), special.inv_boxcox(x, x[0]), special.inv_boxcox1p(x, x[0])),
    owens_t=lambda x: special.owens_t(x[0], x),
    wofz=lambda x: (special.wofz(x + 1j * x[0]), 1e3 * special.wofz(30 * x[2] + 1j * x)),
    voigt=lambda x: (special.voigt_profile(x, x[0], x[1]), special.voigt_profile(x, 0.0, x[1])),
    hypergeometric=lambda x: (special.hyp0f1(2, x), special.hyp1f1(1, 3, x), special.hyp2f1(1, 2, 3, -x)),
    hyperu=lambda x: special.hyperu(1.5, 0.3, x),
    pairs=lambda x: (special.airy(x), special.sici(x), special.fresnel(x)),
    integrals=lambda x: (special.expn([0, 1, 3], x), special.spence(x)),
    elliptic=lambda x: (special.ellipkinc(3 * x, x[0]), special.ellipeinc(3 * x, x[0]), special.ellipj(3 * x, x[0])),
    hankel=lambda x: (special.hankel1(1, x), special.hankel2(0, x + 0.2j)),
    spherical=lambda x: [getattr(special, f"spherical_{kind}n")([0, 1, 2], 3 * x) for kind in "jyik"],
    chi_square=lambda x: [f(x[2], x[0]) for f in (special.chdtr, special.chdtrc, special.chdtri)],
    poisson=lambda x: (special.pdtr(2, x), special.pdtrc(2, x)),
    fisher=lambda x: (special.fdtr(*x), special.fdtrc(*x), special.betaincc(x[1], x[2], x[0])),
    student=lambda x: (special.stdtr(x[2], x - 1), special.stdtr(x[2], 0.0), special.stdtrit(x[2], x[0])),
    gamma_quantiles=lambda x: (special.gammaincinv(x, x[0]), special.gammainccinv(x, x[0]), special.ndtri_exp(-x)),
    beta_quantiles=lambda x: [f(x[1], x[2], x[0]) for f in (special.betaincinv, special.betainccinv)],
    beta=lambda x: (stats.beta.pdf(x[0], x[1], x[2]), stats.beta.ppf(x[0], x[1], x[2])),
    binomial=lambda x: [f([0, 2, 5], 5, x[0]) for f in (stats.binom.pmf, stats.binom.cdf, stats.binom.sf)],
    negative=lambda x: [f([0, 2], x[2], x[0]) for f in (stats.nbinom.pmf, stats.nbinom.cdf, stats.nbinom.sf)],
    noncentral=lambda x: [f(x, x[2], x[1]) for f in (stats.ncx2.cdf, stats.ncx2.sf, stats.ncx2.pdf)],
    statistics=lambda x: [f(list(x)) for f in (statistics.mean, statistics.stdev, statistics.pvariance)],
    of_a_generator=lambda x: (statistics.variance(a * a for a in x), statistics.pstdev(iter(x))),
)


@pytest.mark.parametrize(**SPECIAL)
def test_special_functions(function):
    assert_right(function, [0.3, 0.9, 1.7])


def definite(a):
    return a @ a.conj().T + np.eye(len(a))


def tilted(a):
    return a + 0.5j * a[::-1]


B, E = floats(3, 2), np.eye(3) + 0.1 * floats(3, 3, seed=2)
MATRICES = named(
    sylvester=lambda a: linalg.solve_sylvester(a, a[:2, :2] + 4, a[:, 1:]),
    complex_sylvester=lambda a: linalg.solve_sylvester(tilted(a), a[:2, :2] + 4j, a[:, 1:] + 0j),
    lyapunov=lambda a: linalg.solve_continuous_lyapunov(a - 5 * np.eye(3), a.T),
    discrete_lyapunov=lambda a: linalg.solve_discrete_lyapunov(a / 5, a.T),
    riccati=lambda a: linalg.solve_continuous_are(a, B * a[0, 0], definite(a), definite(a[:2])),
    general_riccati=lambda a: linalg.solve_continuous_are(a, B, definite(a), np.eye(2), E + a / 9, a[:, 1:] / 9),
    discrete_riccati=lambda a: linalg.solve_discrete_are(a, B * a[0, 0], definite(a), definite(a[:2])),
    general_discrete=lambda a: linalg.solve_discrete_are(a, B, definite(a), np.eye(2), E + a / 9, a[:, 1:] / 9),
    sqrtm=lambda a: (linalg.sqrtm(a + 5 * np.eye(3)), linalg.sqrtm(tilted(a))),
    logm=lambda a: (linalg.logm(a + 5 * np.eye(3)), linalg.logm(tilted(a))),
    power=lambda a: linalg.fractional_matrix_power(a + 5 * np.eye(3), a[0, 0]),
    eig=lambda a: linalg.eig(a - a.T + a / 3),
    complex_eig=lambda a: linalg.eig(tilted(a)),
    pencil=lambda a: (linalg.eig(definite(a), definite(a.T)), linalg.eig(a, definite(a), right=False)),
    lstsq=lambda a: linalg.lstsq(a[:, :2], a[2])[:2],
    lu=linalg.lu,
    pinvh=lambda a: (linalg.pinvh(tilted(a)), linalg.pinvh(a, lower=False), linalg.pinvh(a[:2].T @ a[:2])),
    toeplitz=lambda a: (linalg.solve_toeplitz(a[0] + [4, 0, 0], a), linalg.solve_toeplitz(tuple(tilted(a)[:2]), a[2])),
    hermitian_bands=lambda a: linalg.solveh_banded(np.array([tilted(a)[0], 9 + a[1]]), a),
    lower_bands=lambda a: linalg.solveh_banded(a + np.c_[[9, 0, 0]], a[0], lower=True, overwrite_ab=True),
    factored_bands=lambda a: [linalg.cho_solve_banded((a[:2] + 4, is_lower), a[2]) for is_lower in (False, True)],
    nonnegative=lambda a: [optimize.nnls(np.vstack([a, E]), sign * floats(6)) for sign in (1, -1)],
    pinv=lambda a: linalg.pinv(a[:2]),
    euler=lambda a: Rotation.from_euler("xyz", a / 2).as_rotvec(),
    composed=lambda a: (Rotation.from_rotvec(a[0]) * Rotation.from_mrp(a[1]).inv()).apply(a),
    matrix=lambda a: Rotation.from_matrix(Rotation.from_quat(a.ravel()[:4]).as_matrix()).as_euler("ZYX"),
    angle=lambda a: (Rotation.from_rotvec(a).magnitude(), Rotation.from_rotvec(a).mean().as_matrix()),
    aligned=lambda a: Rotation.align_vectors(a, E)[0].as_quat(),
)


@pytest.mark.parametrize(**MATRICES)
def test_matrices(function):
    assert_right(function, floats(3, 3))


def test_a_rotation_through_no_angle():
    jacobian = tg.jacobian(lambda angles: Rotation.from_rotvec(angles).apply([1.0, 2.0, 3.0]))(np.zeros(3))
    np.testing.assert_allclose(jacobian, [[0, 3, -2], [-3, 0, 1], [2, -1, 0]], atol=1e-9)


KNOTS, BETWEEN = np.arange(6.0), np.array([0.3, 2.6, 4.1])
SOLVERS = named(
    cubic=lambda x: [interpolate.CubicSpline(KNOTS + x / 9, x)(BETWEEN + x[0] / 9, order) for order in (0, 1)],
    pchip=lambda x: interpolate.PchipInterpolator(KNOTS, x)(BETWEEN),
    basis=lambda x: [interpolate.BSpline(np.arange(9.0), x, 2)(3 + x[:2] / 3, order) for order in (0, 1)],
    grid=lambda x: interpolate.RegularGridInterpolator(([-3, 3], [-3, 0, 3]), x.reshape(2, 3))(x.reshape(3, 2)),
    linear=lambda x: (np.interp(BETWEEN + x[0] / 9, KNOTS + x / 9, x), interpolate.interp1d(KNOTS, x)(BETWEEN)),
    quad=lambda x: integrate.quad(lambda t, a: np.exp(a * np.sin(9 * t)), x[0], x[1], args=(x[2],))[0],
    kinked=lambda x: integrate.quad(lambda t: max(t - x[0], 0.0) ** 2, -3, 3, epsabs=1e-13)[0],
    flat=lambda x: integrate.quad(lambda t: 1 + (x[0] - floats(6)[0]) * np.cos(100 * t), 0, 1)[0],
    area=lambda x: interpolate.CubicSpline(KNOTS, x).integrate(0.5, 3 + x[0] / 9),
    scalar_root=lambda x: optimize.root_scalar(lambda t: t**3 + t - x[0], bracket=[-5, 5], xtol=1e-14).root,
    odeint=lambda x: integrate.odeint(lambda y, t: -y * x[0] ** 2, x[:2], [0, 0.3], rtol=1e-11, atol=1e-11),
    stiff=lambda x: integrate.odeint(lambda y, t: 1e6 * (x[0] * t - y), 0.0, [0, 0.3], atol=1e-11),
    lsoda=lambda x: integrate.solve_ivp(lambda t, y: -y * x[0], (0, 1), x[:2], "LSODA", [1], rtol=1e-12, atol=0).y,
    both_ways=lambda x: signal.filtfilt(x[:3], [2, x[3] / 4], np.cos(np.arange(20)) + x[4]),
    state=lambda x: signal.lfilter(x[:3], [2, x[3] / 4], x[4:5], zi=x[:2]),
    fit=lambda x: (stats.norm.fit(x), stats.pearsonr(x, KNOTS)[0] + x[0]),
    kernels=lambda x: ((estimate := stats.gaussian_kde(x, weights=1 + x * x))(BETWEEN), estimate.logpdf(x[0] + 40)),
    kernels_in_a_plane=lambda x: stats.gaussian_kde(x.reshape(2, 3) ** 2, x[0] ** 2).pdf(x[:2]),
    half_line=lambda x: integrate.quad(lambda t: np.exp(-t * t * x[0] ** 2), x[1], np.inf)[0],
    whole_line=lambda x: integrate.quad(lambda t: np.exp(-((t - x[1]) ** 2) * x[0] ** 2), -np.inf, np.inf)[0],
    double=lambda x: integrate.dblquad(lambda s, t: np.cos(x[0] * s * t), 0, x[1], 0, 1)[0],
    bracketed=lambda x: optimize.brentq(lambda t: t**3 + t - x[0], -5, 5, xtol=1e-14),
    system=lambda x: optimize.fsolve(lambda t: t**3 + t + t[::-1] / 3 - x[:2], np.zeros(2), xtol=1e-13),
    ode=lambda x: integrate.solve_ivp(lambda t, y: -y * y * x[0] ** 2, (0, 1), [1.0], "DOP853", rtol=1e-10).y[0, -1],
    design=lambda x: signal.freqz(*signal.butter(3, 0.3 + x[0] / 20), worN=4)[1],
)


@pytest.mark.parametrize(**SOLVERS)
def test_interpolants_and_solvers(function):
    assert_right(function, floats(6))


def frame(x):
    return pd.DataFrame({"key": list("abacbaab"), "x": x, "y": np.where(np.arange(8) == 2, np.nan, x[::-1] ** 2)})


def assigned(x):
    table = frame(x)
    table["z"] = table.x * table.y
    table.loc[table.key == "a", "x"] = x[0] ** 2
    table.iloc[1, 2] = x[3]
    return table[["x", "y", "z"]].fillna(x[1])


def enlarged(x):
    series = pd.Series(dtype=float)
    series["a"], series["b"] = x[0], x[1] ** 2
    return series


STATISTICS = ["sum", "mean", "var", "std", "max", "min"]
FRAMES = named(
    number_first=lambda x: (x[0] * frame(x).x, x[1] / frame(x).x, x - frame(x).x, np.negative(frame(x).x)),
    aligned=lambda x: pd.Series(x[:4], list("abcd")) * pd.Series(x[4:], list("dbea")),
    reductions=lambda x: [getattr(frame(x)[["x", "y"]], name)() for name in (*STATISTICS, "median", "prod")],
    assigned=assigned,
    groups=lambda x: frame(x).groupby("key").agg([*STATISTICS, "sem", "median", "prod", "first", "last"]),
    transforms=lambda x: [frame(x).groupby("key").transform(name) for name in ("mean", "cumsum", "cumprod", "shift")],
    by_a_function=lambda x: frame(x).groupby("key").x.apply(lambda part: (part**2).sum()),
    aggregated=lambda x: frame(x).groupby("key").x.agg(lambda part: part.max() - part.min()),
    enlarged=enlarged,
    described=lambda x: frame(x).assign(count=range(8)).describe(),
    named=lambda x: frame(x).groupby("key").agg(middle=("x", "mean"), top=("y", "max")),
    correlations=lambda x: frame(x)[["x", "y"]].corr(),
    windows=lambda x: [getattr(frame(x).y.rolling(3, min_periods=2), name)() for name in STATISTICS],
    moments=lambda x: (
        frame(x).y.skew(),
        frame(x).x.kurt(),
        frame(x)[["x", "y"]].skew(),
        frame(x).y.rolling(5, 4).kurt(),
    ),
    group_shapes=lambda x: (frame(x).groupby("key").x.skew(), frame(x).groupby("key").quantile([0.3, 0.8])),
    quantiles=lambda x: (frame(x).y.rolling(4, 2).median(), frame(x).y.rolling(4, 2).quantile(0.3, "lower")),
    pairs=lambda x: [getattr(frame(x).x.rolling(4, 3), name)(frame(x).y) for name in ("cov", "corr")],
    applied=lambda x: [frame(x).y.rolling(3, 2).apply(lambda w: np.nansum(w**2) * x[0], raw) for raw in (True, False)],
    ranked=lambda x: frame(x).y.rank() * x,
    volatility=lambda x: [frame(x).y.ewm(span=3, adjust=adjust).std() for adjust in (True, False)],
    comovement=lambda x: (frame(x).y.ewm(span=3).cov(frame(x).x), frame(x).y.ewm(2, ignore_na=True).var(bias=True)),
    expanding=lambda x: frame(x)[["x", "y"]].expanding().mean(),
    exponential=lambda x: [frame(x).y.ewm(span=3, adjust=adjust).mean() for adjust in (True, False)],
    changes=lambda x: (frame(x).x.diff(), frame(x).x.pct_change(), frame(x).y.cumsum(), frame(x).y.shift(2)),
    filled=lambda x: (frame(x).y.ffill(), frame(x).y.interpolate(), frame(x).dropna().x),
    mapped=lambda x: (frame(x).x.map(lambda a: a * x[0]), frame(x).apply(lambda row: row.x * row.y, axis=1)),
    rows=lambda x: ([row.x**2 for row in frame(x).itertuples()], [row["x"] for _, row in frame(x).iterrows()]),
    reordered=lambda x: (frame(x).sort_values("x").y, pd.concat([frame(x), frame(2 * x)]).x, frame(x).x.nlargest(2)),
    merged=lambda x: frame(x).merge(pd.DataFrame({"key": ["b", "a"], "w": x[:2]})).w,
    pivoted=lambda x: frame(x).assign(half=[0] * 4 + [1] * 4).pivot_table("x", "key", "half"),
    resampled=lambda x: pd.Series(x, pd.date_range("2020-01-01", periods=8)).resample("3D").mean(),
    records=lambda x: pd.DataFrame([{"a": a, "b": 2 * a} for a in x]).to_numpy(),
    ufuncs=lambda x: (np.exp(frame(x).x).clip(0.5, 2), frame(x).x @ x, frame(x).x.where(x > 0, x[0])),
)


@pytest.mark.parametrize(**FRAMES)
def test_frames(function):
    assert_right(function, floats(8))


def covariance(x):
    return [[1 + x[0] ** 2, x[1] / 9], [x[1] / 9, 3.0]]


DRAWS = named(
    located=lambda random, x: [getattr(random, name)(x[0], x[1], 3) for name in ("normal", "laplace", "uniform")],
    more=lambda random, x: [getattr(random, name)(x, x[1]) for name in ("logistic", "gumbel", "lognormal")],
    shaped=lambda random, x: [getattr(random, name)(x[1]) for name in ("exponential", "rayleigh", "weibull", "pareto")],
    scaled_gamma=lambda random, x: random.gamma(2.0, x[0], 3),
    correlated=lambda random, x: random.multivariate_normal(x, covariance(x), 3),
)


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(**DRAWS)
def test_draws_follow_their_parameters(function, kind):
    assert_right(lambda x: (function(random := kind(3), x), random.random()), [0.4, 1.3])


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda random, x: random.gamma(x[0], x[1], 20_000), [3.0, 2.0]),
        (lambda random, x: random.beta(x[0], x[1], 20_000), [3 / 25, -2 / 25]),
        (lambda random, x: random.chisquare(x[0] * x[1], 20_000), [3.0, 2.0]),
        (lambda random, x: random.standard_t(x[0] * x[1] * 2, 20_000) ** 2, [-0.12, -0.08]),
    ],
)
def test_draws_by_rejection_give_the_slope_of_their_mean(draw, expected):
    gradient = tg.gradient(lambda x: draw(np.random.default_rng(0), x).mean())(np.array([2.0, 3.0]))
    np.testing.assert_allclose(gradient, expected, rtol=0.08)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: special.hyp2f1(x, 2, 3, 0.5), "`hyp2f1` in its parameters"),
        (lambda x: integrate.quad(lambda t: 1.0 * (t < x), 0, 1)[0], "a jump that moves"),
        (lambda x: optimize.minimize_scalar(lambda t: (t - x) ** 2).x, "minimize_scalar"),
        (lambda x: abs(linalg.eig([[1.0, 1.0], [x - 0.4, 1.0]])[0][0]), "`eig` for this matrix"),
    ],
)
def test_what_is_not_known_is_refused(function, words):
    with pytest.raises(tg.DifferentiationError, match=words):
        tg.gradient(function)(0.4)


def test_the_writes_of_a_right_hand_side_are_made_once():
    def function(rate, times):
        return integrate.odeint(lambda y, t: times.append(t) or -rate * y, [1.0], [0, 2])[-1, 0]

    ours, theirs = [], []
    assert tg.gradient(function)(0.7, ours) == pytest.approx(-2 * function(0.7, theirs), 1e-6)
    assert ours == theirs
