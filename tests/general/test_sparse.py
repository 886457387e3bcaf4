"""Sparse matrices, and solvers that are differentiated by their equations."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse import linalg

import tangential as tg
from support.samples import floats
from support.tiers import assert_right, named


def scattered(x):
    return sparse.coo_array((x, ([0, 2, 1, 2, 0, 1], [1, 2, 0, 2, 2, 1])), (3, 4))


def banded(x):
    return sparse.diags([x[:2], x[2:5] + 5, x[4:]], [-1, 0, 1])


def assembled(x):
    matrix = sparse.lil_array((2, 2))
    matrix[0, 1] = x[0]
    matrix[0, 1] += x[1] * x[2]
    return matrix.tocsr() @ x[:2]


FORMATS = "coo", "csr", "csc", "bsr", "dia", "lil", "dok"


def each_format(function, kind=sparse.coo_array):
    return lambda x: [function(kind(scattered(x)).asformat(name), x) for name in FORMATS]


def blocks(x):
    return sparse.kron(banded(x), x[:4].reshape(2, 2), "bsr")


def edited(x):
    rows, lists = scattered(x).tocsr(), sparse.lil_matrix((3, 3))
    rows[0, 1] *= x[0]
    rows.data[-1] = 0
    rows.eliminate_zeros()
    lists[np.ix_([0, 2], [1, 2])] += x[:4].reshape(2, 2)
    lists.setdiag(x[3:])
    return rows, lists, lists[1:], lists[[0, 2], [1, 1]], lists.copy()


SPARSE = named(
    formats=lambda x: [scattered(x).asformat(first).asformat(second) for first in FORMATS for second in FORMATS],
    products=each_format(lambda a, x: (a @ x[:4], a.T @ x.reshape(3, 2), x[:3] @ a, a @ a.T, a.T @ banded(x))),
    matrices=each_format(lambda a, x: (a * x[:4], a * a.T, a.multiply(a) / x[0], (a * a.T) ** 2), sparse.coo_matrix),
    arithmetic=each_format(lambda a, x: (x[0] * a - a * a, a + x[:4], abs(a).power(1.5), a * x[:4], -a / x[1])),
    summaries=each_format(lambda a, x: (a.sum(), a.sum(0), a.mean(1), a.diagonal(1), a.trace(), a.reshape(2, 6))),
    complex=each_format(lambda a, x: ((a * (1 + 2j * x[0])) @ (x[:4] * 1j + x[2:]), (a * 1j + a).conj() @ a.T * 1j)),
    extremes=lambda x: (scattered(x).tocsr().maximum(scattered(x[::-1])), scattered(x).max(1), linalg.norm(banded(x))),
    diagonals=lambda x: (banded(x) @ x[:3], banded(x) @ banded(x**2), banded(x) + banded(x**2), sparse.tril(banded(x))),
    slices=lambda x: [scattered(x).tocsr()[at] for at in (np.s_[1:, :2], np.s_[[2, 0]], np.s_[:, [2, 1]], (2, 2))],
    samples=lambda x: (scattered(x).tocsc()[[2, 2, 0], [2, 2, 0]], scattered(x).tocsr()[::2], scattered(x).tocsr()[2]),
    blocks=lambda x: (blocks(x) @ x, blocks(x) @ blocks(x), blocks(x) - blocks(x**2).T, blocks(x).diagonal(-1)),
    joined=lambda x: (
        sparse.kronsum(banded(x), banded(x)).tobsr((3, 3)),
        sparse.hstack([scattered(x).tocsr()] * 2),
        sparse.block_array([[banded(x), scattered(x)], [scattered(x).T, None]]),
        sparse.block_diag([banded(x), x.reshape(2, 3)]),
        sparse.csr_array(x.reshape(2, 3)),
    ),
    assembled=assembled,
    edited=edited,
    cancelled=lambda x: (scattered(x - floats(6)) + scattered(x - floats(6))) @ np.arange(4.0),
    scaled_by_zeros=lambda x: (sparse.diags(x[:3] - floats(6)[:3]) @ scattered(x).tocsr()) @ np.arange(4.0),
)


@pytest.mark.parametrize(**SPARSE)
def test_sparse_matrices(function):
    assert_right(function, floats(6))


def test_single_precision():
    def total(x):
        return linalg.spsolve(banded(x).astype(x.dtype).tocsc(), scattered(x).tocsr()[:, 1:] @ x[:3]).sum()

    single = tg.gradient(total)(floats(6).astype(np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, tg.gradient(total)(floats(6)), 1e-4)


SIZE = 30
WAVE = np.cos(np.arange(SIZE))


def stiffness(x, skew=0.0):
    links = np.exp(0.3 * np.resize(x, SIZE - 1) * WAVE[1:])
    return sparse.diags([-links, 2 * np.append(links, 1) + 2 + x[0] / 3, -links * (1 + skew)], [-1, 0, 1]).tocsr()


def as_operator(matrix):
    return linalg.LinearOperator(matrix.shape, lambda v: matrix @ v, lambda v: matrix.conj().T @ v, dtype=matrix.dtype)


def tall(x):
    return sparse.vstack([stiffness(x, 0.3), sparse.eye(5, SIZE) * x[1]]).tocsr()


def modes(a, **settings):
    values, vectors = linalg.eigsh(a, 3, v0=np.ones(SIZE, a.dtype), **settings)
    return values, np.abs(vectors) ** 2, (vectors[0] * vectors[1].conj()).real


def with_incomplete_factors(x):
    matrix = stiffness(x, 0.5).tocsc()
    helper = linalg.LinearOperator(matrix.shape, linalg.spilu(matrix, 0.2).solve)
    return linalg.gmres(matrix, WAVE, rtol=1e-13, M=helper, callback=abs, callback_type="pr_norm")[0]


TIGHT = {"atol": 1e-14, "btol": 1e-14}
SOLVERS = named(
    direct=lambda x: [linalg.spsolve(stiffness(x, 0.5).asformat(name), x[0] * WAVE) for name in ("csr", "csc")],
    columns=lambda x: (linalg.spsolve(banded(x).tocsr(), x.reshape(3, 2)), linalg.inv(banded(x).tocsc())),
    factors=lambda x: [linalg.splu(banded(x).tocsc() + 1j * banded(x**2).T).solve(x[:3] + 0j, each) for each in "NTH"],
    factorized=lambda x: linalg.factorized(banded(x).tocsc())(x[:3]),
    triangular=lambda x: linalg.spsolve_triangular(sparse.tril(banded(x), format="csr"), x[:3]),
    cg=lambda x: linalg.cg(stiffness(x), WAVE * x[1], rtol=1e-13, M=sparse.diags(1 / stiffness(x).diagonal()))[0],
    warm=lambda x: linalg.cg(stiffness(x), WAVE, linalg.spsolve(stiffness(floats(6)), WAVE), rtol=1e-13)[0],
    no_source=lambda x: linalg.cg(stiffness(x), WAVE * (x[0] - floats(6)[0]), rtol=1e-13)[0],
    cut_short=lambda x: linalg.cg(stiffness(x), WAVE, maxiter=3)[0],
    operator=lambda x: linalg.cg(linalg.LinearOperator((SIZE, SIZE), lambda v: stiffness(x) @ v), WAVE, rtol=1e-13)[0],
    dense=lambda x: linalg.bicgstab(stiffness(x, 0.5).toarray(), WAVE, rtol=1e-13)[0],
    gmres=lambda x: linalg.gmres(as_operator(stiffness(x, 0.5) * (1 + 1j * x[0])), WAVE * x[1], rtol=1e-13)[0],
    preconditioned=with_incomplete_factors,
    minres=lambda x: linalg.minres(stiffness(x), WAVE, shift=x[2] / 10, rtol=1e-14)[0],
    lsqr=lambda x: linalg.lsqr(tall(x), np.resize(WAVE, SIZE + 5) * x[2], **TIGHT)[0],
    wide=lambda x: linalg.lsqr(as_operator(tall(x).T), WAVE, x0=np.resize(x, SIZE + 5), **TIGHT)[0],
    damped=lambda x: [linalg.lsmr(a, np.ones(a.shape[0]), x[3], maxiter=999, **TIGHT)[0] for a in (tall(x), tall(x).T)],
    eigsh=lambda x: modes(stiffness(x)),
    with_mass=lambda x: modes(stiffness(x), M=sparse.diags(2 + np.sin(np.resize(x, SIZE))).tocsc(), sigma=0),
    of_an_operator=lambda x: modes(as_operator(stiffness(x))),
    hermitian=lambda x: np.sort(modes(stiffness(x) + 1j * (stiffness(x, 0.5) - stiffness(x, 0.5).T))[0]),
    in_small_units=lambda x: modes(1e-15 * stiffness(x), sigma=0)[1],
    slightly_damped=lambda x: linalg.lsqr(tall(x), np.ones(SIZE + 5), 1e-9, 1e-14, 1e-14)[0],
    from_a_start=lambda x: linalg.cg(stiffness(x), WAVE, x[0] * WAVE, rtol=1e-13)[0],
    only_values=lambda x: linalg.eigsh(stiffness(x), 2, which="SA", v0=WAVE, return_eigenvectors=False),
)


@pytest.mark.parametrize(**SOLVERS)
def test_solvers(function):
    assert_right(function, floats(6), rounding=1e-11)


@pytest.mark.parametrize(
    ("solve", "spread"),
    [
        (lambda f, u: optimize.newton_krylov(f, u, f_tol=1e-12, callback=lambda *_: None), 0),
        (lambda f, u: optimize.newton_krylov(f, u, f_tol=1e-12), 1),
        (lambda f, u: optimize.root(f, u, method="krylov", tol=1e-12).x, 0),
        (lambda f, u: optimize.fsolve(f, u.ravel(), xtol=1e-13), 0),
    ],
)
def test_large_systems_of_equations(solve, spread):
    def solution(x):
        def equations(u):
            return 5 * u - np.roll(u, 1) - 2 * np.roll(u, -1) + x[0] * np.tanh(u) + spread * u.mean() - source(u)

        def source(u):
            return np.resize(x, u.shape)

        return solve(equations, np.zeros((16, 16)))

    assert_right(solution, floats(6), 1e-5)


def test_a_direct_solve_factorizes_once(monkeypatch):
    from scipy.sparse.linalg._dsolve import _superlu

    calls, factorize = [], _superlu.gstrf
    monkeypatch.setattr(_superlu, "gstrf", lambda *given, **named: calls.append(1) or factorize(*given, **named))
    tg.gradient(lambda x: linalg.spsolve(stiffness(x), WAVE).sum())(floats(6))
    assert calls == [1]


def test_nothing_becomes_dense():
    size = 200_000

    def total(c):
        matrix = sparse.diags([np.full(size - 1, -1.0), 3 + c, np.full(size - 1, -1.0)], [-1, 0, 1]).tocsr()
        return linalg.cg(matrix @ matrix, np.ones(size), rtol=1e-10)[0].sum()

    assert tg.gradient(total)(np.zeros(size))[size // 2] == pytest.approx(-2.0)


def one_step(residual):
    return optimize.root(residual, np.zeros(1), method="df-sane", options={"maxfev": 1}).x[0]


@pytest.mark.parametrize(
    ("function", "code"),
    [
        (lambda x: linalg.spilu(stiffness(x).tocsc(), 0.5).solve(WAVE).sum(), "opaque-call"),
        (lambda x: linalg.cg(as_operator(stiffness(x)), WAVE, maxiter=2)[0].sum(), "solver-derivative"),
        (lambda x: linalg.cg(np.array([[1.0, -1], [-1, 1]]), np.array([1.0, -1]), x[:2])[0].sum(), "solver-derivative"),
        (lambda x: one_step(lambda u: np.exp(1e6 * u) - 5 - x[0]), "solver-derivative"),
        (lambda x: linalg.lsqr(tall(x), np.ones(SIZE + 5))[3], "unknown-derivative"),
    ],
)
def test_what_solves_no_equation_is_refused(function, code):
    with pytest.raises(tg.DifferentiationError) as raised:
        tg.gradient(function)(floats(6))
    assert raised.value.code == code


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_array])
def test_the_tangent_of_a_matrix_has_its_pattern(kind, monkeypatch):
    def energy(matrix):
        return WAVE @ linalg.spsolve(matrix.tocsc(), WAVE)

    monkeypatch.delenv("TANGENTIAL_TIER")
    matrix = kind(stiffness(floats(6), 0.5))
    with pytest.warns(tg.DifferentiationWarning, match="general-tier"):
        gradient, differential = tg.gradient(energy)(matrix), tg.differential(energy)(matrix)
    dense = matrix.toarray()
    expected = -np.outer(np.linalg.solve(dense.T, WAVE), np.linalg.solve(dense, WAVE)) * (dense != 0)
    assert type(gradient) is kind
    np.testing.assert_allclose(gradient.toarray(), expected)
    assert differential(matrix) == pytest.approx(-energy(matrix))
    with pytest.raises(ValueError, match="where the matrix has none"):
        differential(np.ones((SIZE, SIZE)))


def test_a_matrix_that_is_differentiated_cannot_be_changed():
    def doubled(matrix):
        matrix *= 2
        return matrix.sum()

    with pytest.raises(tg.DifferentiationError, match="changes a sparse matrix"):
        tg.gradient(doubled)(stiffness(floats(6)))
