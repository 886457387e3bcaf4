"""Where the path taken is a special case, the derivative is the limit of those around it."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg

import tangential as tg
from support.limits import assert_close, assert_right, differences
from tangential.manifolds import Sphere

V = np.array([0.0, 1.0, 0.0])


def turned(w):
    angle = np.linalg.norm(w)
    if angle < 1e-12:
        return V[0]
    axis = w / angle
    return (V * np.cos(angle) + np.cross(axis, V) * np.sin(angle) + axis * (axis @ V) * (1 - np.cos(angle)))[0]


def relative(x):
    return 1.0 if x == 0.0 else math.expm1(x) / x


def cancelling(x):
    return 0.5 if abs(x) < 1e-7 else (math.exp(x) - 1 - x) / x**2


def slerp(q, target=np.array([0.6, 0.8])):
    q = q / np.linalg.norm(q)
    cosine = q @ target
    if cosine > 1 - 1e-14:
        return target[0]
    angle = math.acos(cosine)
    return ((math.sin(0.7 * angle) * q + math.sin(0.3 * angle) * target) / math.sin(angle))[0]


def log_mean(t):
    return t[0] if math.isclose(t[0], t[1]) else (t[0] - t[1]) / math.log(t[0] / t[1])


def skipping_zeros(weights):
    total = 0.0
    for k, weight in enumerate(weights):
        if weight:
            total += weight * (k + 1)
    return total


def masked(x):
    safe = np.where(x == 0, 1.0, x)
    return np.sum(np.where(x == 0, 1.0, np.expm1(safe) / safe) * np.arange(len(x)))


def floored(w):
    angle = np.linalg.norm(w)
    return np.sin(angle) * w[1] / max(angle, 1e-15)


def padded(w):
    angle = np.linalg.norm(w)
    return np.sin(angle) * w[1] / (angle + 1e-15)


def polar(point):
    return math.hypot(*point) * math.cos(math.atan2(point[1], point[0]))


def full_segment(diameter):
    radius = diameter / 2
    return radius**2 * math.acos((radius - diameter) / radius) + math.sqrt(2 * radius * diameter - diameter**2)


def forgiving(x):
    try:
        return math.expm1(x) / x
    except ZeroDivisionError:
        return 1.0


CASES = {
    "an error that is caught": (forgiving, 0.0, 0.5),
    "a NaN that is replaced": (lambda x: np.nan_to_num(np.expm1(x) / x, nan=1.0).sum(), np.zeros(1), 0.5),
    "copysign": (lambda x: math.copysign(min(abs(x), 1.0), x), 0.0, 1.0),
    "operands that never leave their poles": (full_segment, 2.0, math.pi),
    "small angle": (turned, np.zeros(3), [0.0, 0.0, -1.0]),
    "small angle, not quite zero": (turned, np.full(3, 1e-14), [0.0, 0.0, -1.0]),
    "equality": (relative, 0.0, 0.5),
    "equality, missed by rounding": (lambda x: relative(x - 0.3), 0.1 + 0.2, 0.5),
    "a formula that cancels": (cancelling, 0.0, 1 / 6),
    "inside a guard": (cancelling, 5e-8, 1 / 6),
    "a guard near one": (slerp, np.array([0.6, 0.8]), [0.7 * 0.64, -0.7 * 0.48]),
    "isclose": (log_mean, np.array([300.0, 300.0]), [0.5, 0.5]),
    "truth": (skipping_zeros, np.array([1.0, 0.0, 2.0]), [1.0, 2.0, 3.0]),
    "a mask": (masked, np.zeros(40), np.arange(40) / 2),
    "max": (floored, np.zeros(3), [0.0, 1.0, 0.0]),
    "a small addition": (padded, np.zeros(3), [0.0, 1.0, 0.0]),
    "a reciprocal": (lambda x: x * abs(x) * np.sin(abs(x)) * (1 / (abs(x) + 1e-15) ** 2), 0.0, 1.0),
    "a jump nearby": (lambda x: relative(x) + math.floor(x + 0.9999), 0.0, 0.5),
    "polar coordinates": (polar, np.zeros(2), [1.0, 0.0]),
    "the square of a root": (lambda x: np.sqrt(x) ** 2, 0.0, 1.0),
    "the cube of a root": (lambda x: np.cbrt(x) ** 3, 0.0, 1.0),
    "the square of an angle": (lambda x: math.acos(x) ** 2, 1.0, -2.0),
    "a sign": (lambda x: np.sign(x) * np.log1p(abs(x)), 0.0, 1.0),
    "a guard beside a kink": (lambda w: turned(w) + 3 * np.abs(w).sum(), np.zeros(3), [0.0, 0.0, -1.0]),
    "a guard beside a small size": (lambda p: relative(p[0]) * 1e-26 / p[1], np.array([0.0, 1e-26]), [0.5, -1e26]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_removable_singularity(name):
    function, point, expected = CASES[name]
    np.testing.assert_allclose(tg.gradient(function)(point), expected, rtol=1e-7, atol=1e-7)


def matern(lag):
    r = math.sqrt(5) * abs(lag)
    return (1 + r + r * r / 3) * math.exp(-r)


A = np.array([[1.0, 2.0], [0.0, 3.0], [4.0, 1.0]])
CURVATURES = {
    "singular values": (lambda x: np.sum(np.linalg.svdvals(x.reshape(2, 2)) ** 2), np.zeros(4), 2 * np.eye(4)),
    "a smooth function of abs": (matern, 0.0, -5 / 3),
    "a squared norm": (lambda x: np.linalg.norm(A @ x - A @ np.ones(2)) ** 2, np.ones(2), 2 * A.T @ A),
    "a squared modulus": (lambda x: abs(complex(x[0], x[1])) ** 2, np.zeros(2), 2 * np.eye(2)),
    "a guard": (relative, 0.0, 1 / 3),
    "a guard that rounding misses": (lambda x: relative(x - 0.3), 0.1 + 0.2, 1 / 3),
    "a formula that cancels": (cancelling, 0.0, 1 / 12),
    "a small angle": (turned, np.zeros(3), [[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]]),
    "two halves": (lambda x: max(x, 0.0) ** 2 + np.minimum(x, 0.0) ** 2, 0.0, 2.0),
}


@pytest.mark.parametrize("name", CURVATURES)
def test_the_curvature_at_a_removable_singularity(name):
    function, point, expected = CURVATURES[name]
    assert_close(tg.hessian(function)(point), expected, 1e-6)


def test_a_gradient_of_a_gradient():
    assert_close(tg.gradient(tg.gradient(matern))(0.0), -5 / 3)


def test_single_precision():
    gradient = tg.gradient(masked)(np.zeros(40, np.float32))
    assert gradient.dtype == np.float32
    assert_close(gradient, np.arange(40) / 2, 1e-3)


KINKS = {
    "a branch": (lambda x: 3 * x if x > 0 else x, 0.0, 1.0),
    "a branch, the other way": (lambda x: 3 * x if x >= 0 else x, 0.0, 3.0),
    "where": (lambda x: np.sum(np.where(x > 0, x, 0.0)) + np.sum(x) * np.sum(x), np.zeros(50), np.zeros(50)),
    "abs": (abs, 0.0, 0.0),
    "a norm behind a guard": (lambda x: 0.0 if x @ x == 0 else np.linalg.norm(x), np.zeros(3), np.zeros(3)),
    "a step": (lambda x: x + (1.0 if x > 0.5 else 0.0), 0.5, 1.0),
    "a staircase": (lambda x: np.floor(x * 1e4) / 1e4 + x, 0.3, 1.0),
    "a jump at one point": (lambda x: np.mean(x[x != 0]), np.array([1.0, 0.0, 3.0]), [0.5, 0.0, 0.5]),
    "an infinite slope": (np.sqrt, 0.0, math.inf),
    "a size in small units": (lambda x: 1e9 * x if x < 2e-9 else 2 + math.tanh(1e9 * x - 2), 1e-9, 1e9),
    "a kink nearby": (lambda x: abs(x - 1.00001) + (0.0 if x == 1 else (x - 1) ** 3 / (x - 1)), 1.0, -1.0),
}


@pytest.mark.parametrize("name", KINKS)
def test_what_keeps_its_convention(name):
    function, point, expected = KINKS[name]
    np.testing.assert_array_equal(tg.gradient(function)(point), expected)


# Repeated eigenvalues and singular values.


def square_root(a):
    values, vectors = np.linalg.eigh(a + a.T)
    return ((vectors * np.sqrt(values)) @ vectors.T)[0, 1]


def leading(a):
    u, s, vt = np.linalg.svd(a)
    return (s[0] * np.outer(u[:, 0], vt[0]))[0, 1]


def polar_factor(a):
    u, _, vt = np.linalg.svd(a)
    return (u @ vt)[0, 1]


def ring(coupling):
    """Its symmetry repeats the eigenvalues whatever the coupling."""
    links = np.roll(np.eye(6), 1, 0)
    energies, states = scipy.linalg.eigh(coupling * (links + links.T))
    return ((states * np.exp(-energies)) @ states.T)[0, 1]


def propagator(field):
    energies, states = np.linalg.eigh(np.array([[field[0], 1j * field[1]], [-1j * field[1], -field[0]]]))
    unitary = (states * np.exp(-1j * energies)) @ states.conj().T
    return unitary[0, 0].imag + unitary[0, 1].real


def general_exponential(a):
    values, vectors = np.linalg.eig(a)
    return ((vectors * np.exp(values)) @ np.linalg.inv(vectors))[0, 1].real


TURN = scipy.linalg.expm(np.array([[0.0, -0.3, 0.5], [0.3, 0.0, -0.7], [-0.5, 0.7, 0.0]]))


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (square_root, np.eye(2) / 2),
        (square_root, np.eye(3) + 1e-14 * np.arange(9).reshape(3, 3)),
        (leading, np.outer([1.0, 0.0, 0.0, 0.0], [2.0, 1.0, 0.0, 0.0])),
        (polar_factor, TURN),
        (ring, 0.7),
        (propagator, np.zeros(2)),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_matrix_function_at_repeated_values(function, point):
    assert_right(function, point)


def test_a_function_of_a_general_matrix_at_the_identity():
    assert_right(general_exponential, np.eye(2), [[0, math.e], [0, 0]])


def test_the_eigenvalues_of_a_defective_matrix():
    jordan = np.array([[1.0, 1.0], [0.0, 1.0]])
    assert_right(lambda a: np.exp(np.linalg.eigvals(a)).sum().real, jordan, scipy.linalg.expm(jordan).T)


def test_a_double_root():
    def squares(coefficients):
        return np.sum(np.roots(coefficients) ** 2).real  # (b / a) ** 2 - 2 * c / a

    assert_right(squares, np.array([1.0, -2.0, 1.0]), [-6.0, -4.0, -2.0])


def test_the_stiffness_of_an_unstretched_solid():
    def energy(f):
        return np.sum(np.linalg.eigvalsh(f.T @ f) ** 2)

    eye = np.eye(2)
    assert_close(
        tg.hessian(energy)(eye), 8 * np.einsum("ik,jl->ijkl", eye, eye) + 4 * np.einsum("il,jk->ijkl", eye, eye)
    )


def test_a_function_that_checks_its_arguments():
    def symmetric(a):
        assert np.allclose(a, a.T)
        return square_root(a)

    def mixed(p):
        assert abs(p[1] + p[2] - 1) < 1e-9
        return relative(p[0]) * p[1]

    assert_close(tg.gradient(symmetric)(np.eye(2) / 2), [[0, 0.5], [0.5, 0]])
    assert_close(tg.gradient(mixed)(np.array([0.0, 0.4, 0.6])), [0.2, 1, 0])


def test_a_narrow_domain():
    def bounded(x):
        assert abs(x) < 1e-3
        return 1.0 if x == 0 else (math.exp(x) - 1) / x

    assert_close(tg.gradient(bounded)(0.0), 0.5, 1e-6)


def test_an_arbitrary_vector_has_no_derivative():
    assert np.isnan(tg.gradient(lambda a: np.linalg.eigh(a + a.T)[1][0, 1])(np.eye(2))).any()


# Each kind of argument and operator.


@dataclass
class Pose(tg.Differentiable):
    turn: np.ndarray
    rates: list[float]
    name: str = "pose"


def test_a_struct():
    def energy(pose):
        return turned(pose.turn) + sum(relative(rate) for rate in pose.rates)

    (value, name), gradient = tg.value_with_gradient(lambda pose: (energy(pose), pose.name), has_aux=True)(
        Pose(np.zeros(3), [0.0] * 70)
    )
    assert (value, name) == (70.0, "pose")
    assert_close(gradient.turn, [0, 0, -1])
    assert_close(gradient.rates, [0.5] * 70)


def test_one_array_for_two_parameters():
    same = np.array([1.0, 2.0, 3.0])
    assert_close(tg.gradient(lambda a, b: turned(a - b))(same, same), [0, 0, -1])
    assert_close(tg.gradient(lambda a, b: turned(a - b), wrt=tg.ALL)(same, same), [[0, 0, -1], [0, 0, 1]])


def test_a_complex_argument():
    assert_close(tg.gradient(lambda z: (1.0 if z == 0 else (np.exp(z) - 1) / z).real)(0j), 0.5)


def test_a_manifold():
    pole = np.array([0.0, 0.0, 1.0])
    tangent = tg.gradient(lambda sphere: turned(np.cross(sphere.point, pole) + (sphere.point - pole)[::-1]))(
        Sphere(pole)
    )
    assert_close(tg.flatten(tangent)[0], [-1, 0, 0])


def test_linear_maps_stay_right_after_their_argument_changes():
    point = np.zeros(3)
    pullback, (value, differential) = tg.pullback(turned)(point), tg.value_with_differential(turned)(point)
    point += 1
    assert value == 0.0
    for weight in (2.0, -1.0):
        assert_close(pullback(weight), [0, 0, -weight])
        assert_close(differential(np.array([5.0, 6.0, weight])), -weight)


def test_a_pullback_at_repeated_values():
    assert_close(tg.pullback(square_root)(np.eye(2) / 2)(2.0), [[0, 1], [1, 0]])


def test_a_jacobian():
    def both(w):
        return np.array([turned(w), relative(w[0]), w[1]])

    assert_close(tg.jacobian(both)(np.zeros(3)), differences(both, np.zeros(3)))


def test_a_value_that_rests_on_a_derivative():
    value, gradient = tg.value_with_gradient(lambda k: k * tg.gradient(relative)(0.0))(3.0)
    assert_close((value, gradient), (1.5, 0.5))


def test_compiled_code_that_has_used_a_wrong_derivative_is_refused():
    def descend(x):
        x -= 0.1 * tg.gradient(turned)(x)

    step = tg.compiled(descend)
    step(np.ones(3))
    with pytest.raises(tg.DifferentiationError, match="singular-point") as caught:
        step(np.zeros(3))
    assert caught.value.lineno == turned.__code__.co_firstlineno + 2


def test_values_that_repeat_beside_others_that_nearly_do():
    def staying(rates):
        table = np.zeros((4, 4))
        table[np.triu_indices(4, 1)] = rates
        table = (table + table.T) / 4
        np.fill_diagonal(table, -table.sum(1))
        values, vectors = np.linalg.eigh(table / -table.diagonal().mean())
        chances = vectors * np.exp(0.3 * values) @ vectors.T
        return np.log(chances).sum() + chances[0, 1]

    point = np.array([1, 1, 1, 1, 1.001, 1])
    expected = [(staying(point + step) - staying(point - step)) / 2e-5 for step in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(tg.gradient(staying)(point), expected, 1e-5)


@pytest.mark.parametrize("tier", ["compiled", "general"])
def test_a_matrix_that_is_zero_but_for_rounding(tier, monkeypatch):
    def occupation(mass):
        hopping = 1 + np.exp(2j * np.pi / 3) + np.exp(4j * np.pi / 3)
        energies, states = np.linalg.eigh(np.array([[mass, hopping], [hopping.conjugate(), -mass]]))
        return np.sum(abs(states[0]) ** 2 / (1 + np.exp(2 * energies)))

    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    assert tg.gradient(occupation)(0.0) == pytest.approx(-0.5)


@pytest.mark.parametrize("unit", [1e-15, 1e-20])
def test_a_matrix_in_small_units_is_no_noise(unit):
    def weight(x, unit):
        return np.linalg.eigh(unit * np.array([[x, 0.3], [0.3, 2.0]]))[1][0, 0] ** 2

    assert tg.gradient(weight, 0)(1.0, unit) == pytest.approx((weight(1.0001, 1) - weight(0.9999, 1)) / 2e-4, 1e-6)


TIMES = np.linspace(0.0, 2.0, 5)
HIDDEN_POLES = {
    "springs in series": lambda k: 1 / np.sum(1 / k),
    "a time constant": lambda k: np.exp(-TIMES / (1 / k[0])).sum(),
    "a negative power": lambda k: k[1] / (1 + 0.7 * k[0] ** -1),
    "reciprocals": lambda k: np.reciprocal(np.reciprocal(k[0]) + k[1]),
    "a given power": lambda k: (k[0] ** -TIMES[2] + k[1]) ** -TIMES[2],
    "an angle": lambda k: np.sin(2 * np.arctan(k[1] / k[0])),
}


@pytest.mark.parametrize("name", HIDDEN_POLES)
@pytest.mark.parametrize("has_effects", [False, True])
@np.errstate(divide="ignore")
def test_an_infinity_that_is_inverted_again(name, has_effects):
    function, calls = HIDDEN_POLES[name], np.zeros(1)

    def counted(k):
        calls[0] += 1
        return function(k)

    point = np.array([0.0, 1.5])
    expected = [(function(point + step) - function(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert tg.gradient(counted if has_effects else function)(point) == pytest.approx(expected, 1e-6)


def test_the_modes_of_a_chain_that_a_penalty_holds():
    def tip(stiffness, is_held=False):
        matrix = np.zeros((6, 6))
        for spring in range(5):
            matrix[spring : spring + 2, spring : spring + 2] += stiffness[spring] * np.array([[1.0, -1], [-1, 1]])
        matrix[0, 0] += 1e20
        return np.linalg.eigh(matrix[1:, 1:] if is_held else matrix)[1][-1, 0] ** 2

    assert_close(tg.gradient(tip, wrt=0)(np.ones(5)), differences(lambda x: tip(x, True), np.ones(5)))


def test_values_that_repeat_beside_a_far_larger_one():
    def response(coupling):
        values, vectors = np.linalg.eigh(np.array([[1, coupling, 0], [coupling, 1, 0], [0, 0, 1e7]]))
        return np.sum(vectors[0] * vectors[1] / (values + 0.3))

    assert tg.gradient(response)(0.0) == pytest.approx(-1 / 1.3**2)
