import numpy as np
import pytest
import scipy.linalg
import scipy.spatial.transform
from numpy.testing import assert_allclose, assert_array_equal

import tangential as tg
from support.structures import flat, random_tangent
from tangential.manifolds import PositiveDefinite, Rotation, Sphere

SIZES = [1e-9, 1e-3, 0.05, 0.2, 3.0]


def sphere(dtype=float):
    return Sphere(np.array([1, 2, -2, 4], dtype))


def rotation(dtype=float):
    return Rotation(scipy.spatial.transform.Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix().astype(dtype))


def positive_definite(dtype=float):
    return PositiveDefinite(np.array([[4, 1, 0], [1, 3, -1], [0, -1, 2]], dtype))


MAKERS = [sphere, rotation, positive_definite]


@pytest.mark.parametrize("size", SIZES)
def test_a_sphere_follows_the_great_circle(size):
    start = sphere()
    across = np.array([2.0, -1.0, 0.0, 0.0]) / 5**0.5
    end = tg.moved(start, along=Sphere.TangentVector(point=size * across + 7.0 * start.point))
    assert_allclose(end.point, np.cos(size) * start.point + np.sin(size) * across, atol=1e-14)


@pytest.mark.parametrize("size", SIZES)
def test_a_rotation_composes_as_scipys_does(size):
    vector = size * np.array([0.6, 0.0, -0.8])
    end = tg.moved(rotation(), along=Rotation.TangentVector(vector=vector))
    turn = scipy.spatial.transform.Rotation.from_rotvec(vector)
    assert_allclose(end(np.eye(3)), turn.apply(rotation()(np.eye(3))), rtol=0, atol=1e-15)


@pytest.mark.parametrize("size", SIZES)
def test_a_positive_definite_matrix_follows_the_geodesic(size):
    start = positive_definite()
    step = size * np.random.default_rng(0).normal(size=(3, 3))
    factor = np.linalg.cholesky(start.matrix)
    end = tg.moved(start, along=PositiveDefinite.TangentVector(matrix=step))
    assert_allclose(end.matrix, factor @ scipy.linalg.expm((step + step.T) / 2) @ factor.T, rtol=1e-12, atol=1e-15)


def test_many_steps_stay_on_the_manifolds():
    rng = np.random.default_rng(1)
    model = [make() for make in MAKERS]
    for _ in range(500):
        tg.move(model, along=0.05 * random_tangent(rng, model) + 0.01)
    assert np.linalg.norm(model[0].point) == pytest.approx(1, abs=1e-14)
    assert_allclose(model[1].matrix @ model[1].matrix.T, np.eye(3), atol=1e-13)
    assert_array_equal(model[2].matrix, model[2].matrix.T)
    assert np.linalg.eigvalsh(model[2].matrix)[0] > 0


@pytest.mark.parametrize("make", MAKERS)
def test_the_method_takes_zeros_and_fills_and_refuses_other_shapes(make):
    value = make()
    value.move(along=value.zero_tangent_vector)
    value.move(along=value.TangentVector.zero)
    assert_array_equal(flat(value), flat(make()))
    wrong = value.zero_tangent_vector
    tg.key_paths(wrong)[0].set(wrong, np.ones(1))
    with pytest.raises(ValueError, match="shape"):
        value.move(along=wrong)
    value.move(along=value.TangentVector.one)
    assert_array_equal(flat(value), flat(tg.moved(make(), along=value.zero_tangent_vector + 1.0)))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("size", [0.01, 1.0])
def test_float32_stays_float32(make, size):
    value = make(np.float32)
    value.move(along=value.zero_tangent_vector + size)
    assert flat(value).dtype == flat(value.zero_tangent_vector).dtype == np.float32


@pytest.mark.parametrize(
    ("manifold", "point"),
    [
        (Sphere, [0.0, 0.0]),
        (Sphere, [1.0, np.nan]),
        (Sphere, np.eye(2)),
        (Rotation, 2 * np.eye(3)),
        (Rotation, -np.eye(3)),
        (Rotation, np.eye(2)),
        (PositiveDefinite, [[1, 2], [2, 1]]),
        (PositiveDefinite, [[2, 1], [0, 2]]),
        (PositiveDefinite, [1.0]),
    ],
)
def test_a_point_off_the_manifold_is_refused(manifold, point):
    with pytest.raises(ValueError, match=manifold.__name__):
        manifold(point)


@pytest.mark.parametrize("make", MAKERS)
def test_a_hessian_is_that_of_one_step(make):
    def energy(model):
        numbers = np.ravel(model["part"].point if make is sphere else model["part"].matrix)
        return np.sin(numbers * model["gain"]) @ np.arange(len(numbers))

    model = {"part": make(), "gain": 0.7}
    zero, unflatten = tg.flatten(tg.zero_tangent_vector(model))
    steps = 1e-4 * np.eye(len(zero))

    def at(step):
        return energy(tg.moved(model, along=unflatten(step)))

    expected = np.array([[(at(a + b) - at(a - b) - at(b - a) + at(-a - b)) / 4e-8 for a in steps] for b in steps])
    assert_allclose(tg.hessian(energy)(model), expected, atol=1e-4)
    product = tg.hessian_vector_product(energy)(model, unflatten(1e4 * steps[1]))
    assert_allclose(tg.flatten(product)[0], expected[1], atol=1e-4)
