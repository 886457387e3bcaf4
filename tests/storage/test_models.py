from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import tangential as tg
from support.structures import Layer, Pair, flat, names, network, random_tangent, random_value
from tangential import optimizers
from tangential.layers import Dropout
from tangential.manifolds import Rotation


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def blank(value):
    vector, unflatten = tg.flatten(value)
    return unflatten(0 * vector)


def test_any_safetensors_reader_sees_key_paths_and_the_version(path):
    tg.save(path, network())
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["tangential_format"] == "2"
        assert sorted(file.keys()) == sorted(names(network()))
        assert_array_equal(file.get_tensor("layers[1].weight"), network().layers[1].weight, strict=True)


@pytest.mark.parametrize("seed", range(20))
def test_random_structures_come_back(seed, path):
    value = random_value(np.random.default_rng(seed))
    like = blank(value)
    tg.save(path, value)
    loaded = tg.load(path, like=like)
    assert names(loaded) == names(value)
    for key in tg.key_paths(value):
        assert type(key.get(loaded)) is type(key.get(value))
        assert_array_equal(key.get(loaded), key.get(value))
    assert not flat(like).any()


@pytest.mark.parametrize(
    "value",
    [1.5, np.float32(2), np.arange(6.0).reshape(2, 3).T, np.array([1 + 2j]), 3j, np.zeros((0, 2)), np.array([np.nan])],
)
def test_bare_values_come_back(value, path):
    tg.save(path, value)
    loaded = tg.load(path, like=tg.zero_tangent_vector(value))
    assert type(loaded) is type(value)
    assert_array_equal(loaded, value, strict=True)


def test_what_is_not_differentiable_comes_back_too(path):
    @dataclass
    class State:
        mean: tg.NoDerivative[np.ndarray]
        rate: tg.NoDerivative[float]
        count: int
        mask: np.ndarray
        label: str
        parent: tg.NoDerivative[object] = None

        @cached_property
        def twice(self):
            return 2 * self.count

    like = State(np.zeros(1), 0, 0, np.array([False]), "like")
    like.parent = like
    assert like.twice == 0
    tg.save(path, State(np.ones(1), 0.5, 2**60 + 1, np.array([True]), "saved"))
    loaded = tg.load(path, like=like)
    assert (loaded.mean[0], loaded.rate, loaded.twice, loaded.mask[0], loaded.label) == (
        1,
        0.5,
        2**61 + 2,
        True,
        "like",
    )
    assert loaded.parent is loaded and like.mean[0] == like.count == 0


def test_ties_and_manifolds_survive(path):
    def model(weight, turn):
        layer = Layer(weight, 1.0)
        return [layer, layer, weight, weight.T, tg.moved(Rotation(), along=Rotation.TangentVector.one * turn)]

    saved = model(np.arange(4.0).reshape(2, 2), 0.3)
    tg.save(path, saved)
    loaded = tg.load(path, like=model(np.zeros((2, 2)), 0.0))
    assert loaded[0] is loaded[1] and loaded[0].weight is loaded[2] and np.shares_memory(loaded[2], loaded[3])
    assert_array_equal(flat(loaded), flat(saved))


def test_a_tie_that_the_file_contradicts_is_refused(path):
    tg.save(path, Pair(np.zeros(2), np.ones(2)))
    with pytest.raises(ValueError, match="`second` is tied"):
        tg.load(path, like=Pair(*[np.zeros(2)] * 2))


@pytest.mark.parametrize(
    "name", ["SGD", "RMSProp", "AdaGrad", "AdaDelta", "Adam", "AdamW", "AdaMax", "AMSGrad", "RAdam"]
)
def test_a_run_resumes_bit_for_bit(name, path):
    def start(**settings):
        model = network()
        return model, getattr(optimizers, name)(model, **settings), np.random.default_rng(0)

    def run(model, optimizer, rng):
        for _ in range(4):
            optimizer.update(model, along=random_tangent(rng, model))
        return flat(model)

    state = start(learning_rate=0.03, decay=0.1)
    run(*state)
    tg.save(path, state)
    assert_array_equal(run(*tg.load(path, like=start())), run(*state))


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_dropout_resumes_its_draws(bits, path):
    layer = Dropout(0.5, rng=np.random.Generator(bits(1)))
    tg.save(path, layer)
    loaded = tg.load(path, like=Dropout(0.1, rng=np.random.Generator(bits(2))))
    assert_array_equal(loaded(np.ones(50)), layer(np.ones(50)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tensors: tensors.pop("layers[1].bias"), r"missing `layers\[1\]\.bias`"),
        (lambda tensors: tensors.update(extra=np.ones(1)), "no place for `extra`"),
        (lambda tensors: tensors.update({"layers[1].weight": np.ones(1)}), r"`layers\[1\]\.weight` has shape \(1,\)"),
        (lambda tensors: tensors.update(scale=np.ones(1)), "`scale` has shape"),
    ],
)
def test_a_file_that_does_not_fit_is_named_and_changes_nothing(spoil, message, path):
    tg.save(path, network())
    tensors = safetensors.numpy.load_file(path)
    spoil(tensors)
    safetensors.numpy.save_file(tensors, path)
    like = blank(network())
    with pytest.raises(ValueError, match=rf"model\.safetensors.*{message}"):
        tg.load(path, like=like)
    assert not flat(like).any()


def test_other_files_that_cannot_be_loaded(path):
    with pytest.raises(FileNotFoundError):
        tg.load(path, like=1.0)
    safetensors.numpy.save_file({"": np.array(1.0)}, path, {"tangential_format": "3"})
    with pytest.raises(ValueError, match="version 3"):
        tg.load(path, like=1.0)
    tg.save(path, np.full(2, 0.5))
    with pytest.raises(ValueError, match="dtype float64"):
        tg.load(path, like=np.arange(2))
