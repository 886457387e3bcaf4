"""Key paths and `flatten`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tangential as tg
from support.structures import Frozen, Named, Pair, flat, names, network, random_value


def test_key_paths_come_in_declaration_order():
    expected = ["layers[0].weight", "layers[0].bias", "layers[1].weight", "layers[1].bias", "scale"]
    assert names(network()) == names(network().zero_tangent_vector) == expected
    assert names({"z": 1.0, "a": (2, 3.0)}) == ["['z']", "['a'][1]"]


def test_key_paths_to_one_kind():
    assert names(network(), to=np.ndarray) == ["layers[0].weight", "layers[1].weight"]
    assert names(network(), to=tg.Tensor[np.float32]) == ["layers[1].weight"]
    assert names(network(), to=float) == ["layers[0].bias", "layers[1].bias", "scale"]


def test_one_path_reads_and_writes_a_value_and_its_tangent():
    model = Pair(Frozen(Named(1.0, 2), "text"), None)
    tangent = model.zero_tangent_vector
    (path,) = tg.key_paths(model)
    path.set(model, 5.0)
    path.set(tangent, 6.0)
    assert model == Pair(Frozen(Named(5.0, 2), "text"), None)
    assert (path.get(model), path.get(tangent)) == (5.0, 6.0)
    with pytest.raises(TypeError, match="immutable"):
        tg.key_paths(model.first)[0].set(model.first, 1.0)


@pytest.mark.parametrize("seed", range(20))
def test_flatten_follows_the_key_paths_and_unflatten_undoes_it(seed):
    value = random_value(np.random.default_rng(seed))
    vector, unflatten = tg.flatten(value)
    paths = tg.key_paths(value)
    assert_array_equal(vector, np.concatenate([np.ravel(path.get(value)) for path in paths]))
    result = unflatten(2 * vector)
    for path in paths:
        assert type(path.get(result)) is type(path.get(value))
        assert_array_equal(path.get(result), 2 * path.get(value))
    assert_array_equal(flat(value), vector)


def test_unflatten_keeps_dtypes_and_shares_nothing():
    vector, unflatten = tg.flatten([np.ones(1, np.float32), np.array([1 + 2j]), np.ones(1)])
    assert vector.tolist() == [1, 1, 2, 1]
    result = unflatten(vector)
    vector[:] = 0
    assert [(leaf.dtype, leaf[0]) for leaf in result] == [(np.float32, 1), (np.complex128, 1 + 2j), (np.float64, 1)]


def test_tied_weights_appear_once_and_stay_tied():
    weight = np.arange(4.0).reshape(2, 2)
    vector, unflatten = tg.flatten([weight, weight, weight.T])
    assert vector.tolist() == [0, 1, 2, 3]
    first, second, transposed = unflatten(vector + 1)
    assert first is second and np.shares_memory(first, transposed)
    assert_array_equal(transposed, weight.T + 1)


def test_unflatten_refuses_another_vector():
    _, unflatten = tg.flatten([1.0, 2.0])
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        unflatten(np.zeros(3))
    with pytest.raises(TypeError, match="real"):
        unflatten(np.zeros(2, complex))
