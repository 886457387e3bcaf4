"""The layers' values, in plain Python."""

import numpy as np
import pytest
import scipy.signal
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from support.structures import flat, names
from tangential import layers


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_sequential_applies_layers_and_functions_in_turn():
    first, second = layers.Dense(3, 4, layers.relu, rng=0), layers.Dense(4, 2, rng=1)
    first.bias += 0.1
    model, x = layers.Sequential(first, np.sin, second), normal(5, 3)
    assert_allclose(model(x), np.sin(np.maximum(x @ first.weight + 0.1, 0)) @ second.weight)
    assert names(model) == ["layers[0].weight", "layers[0].bias", "layers[2].weight", "layers[2].bias"]
    assert_array_equal(layers.Sequential([first, np.sin, second])(x), model(x))


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 1), (3, 2)])
def test_convolution_against_scipy(stride, padding):
    layer, images = layers.Conv2D(2, 3, (3, 2), stride=stride, padding=padding, rng=0), normal(2, 6, 7, 2)
    layer.bias += 0.5
    padded = np.pad(images, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    planes = [scipy.signal.correlate(padded, layer.weight[None, ..., k], "valid") for k in range(3)]
    assert_allclose(layer(images), np.concatenate(planes, axis=3)[:, ::stride, ::stride] + 0.5)


@pytest.mark.parametrize(("pool", "reduce"), [(layers.MaxPool2D, np.max), (layers.AveragePool2D, np.mean)])
@pytest.mark.parametrize(("size", "stride"), [(2, None), (3, 2)])
def test_pooling(pool, reduce, size, stride):
    images = normal(2, 5, 7, 3)
    windows = np.lib.stride_tricks.sliding_window_view(images, (size, size), axis=(1, 2))[:, ::2, ::2]
    assert_allclose(pool(size, stride)(images), reduce(windows, axis=(4, 5)))


def test_layer_norm_embedding_and_flatten():
    x = normal(2, 3, 4)
    assert_allclose(layers.LayerNorm(4, epsilon=0)(x), scipy.stats.zscore(x, axis=-1))
    assert names(layers.LayerNorm(4)) == ["scale", "offset"]
    assert_array_equal(layers.Flatten()(x), x.reshape(2, 12))
    table = layers.Embedding(5, 3, rng=0)
    assert_array_equal(table(np.array([[4, 0]]))[0], [table.weight[4], table.weight[0]])


def test_dropout_keeps_the_mean_and_can_be_switched_off():
    layer, x = layers.Dropout(0.2, rng=0), np.ones(10_000)
    assert set(layer(x)) == {0, 1.25} and layer(x).mean() == pytest.approx(1, abs=0.02)
    layer.training = False
    assert_array_equal(layer(x), x)


def test_lstm_against_torch():
    torch = pytest.importorskip("torch")
    cell, reference = layers.LSTMCell(3, 4, rng=0), torch.nn.LSTMCell(3, 4, dtype=torch.float64)
    weights = {"weight_ih": cell.input_weight.T, "weight_hh": cell.hidden_weight.T, "bias_ih": cell.bias}
    reference.load_state_dict({name: torch.tensor(w) for name, w in (weights | {"bias_hh": 0 * cell.bias}).items()})
    state, expected = cell.initial_state(2), None
    for x in normal(5, 2, 3):
        state, expected = cell(x, state), reference(torch.tensor(x), expected)
    assert_allclose(state, [part.detach().numpy() for part in expected])


def test_activations_do_not_overflow():
    x = np.array([-1000.0, -30.0, 0.0, 2.0, 1000.0])
    with np.errstate(over="raise", invalid="raise"):
        assert_allclose(layers.sigmoid(x), scipy.special.expit(x))
        assert_allclose(layers.softmax(x), scipy.special.softmax(x))


def test_a_seed_repeats_the_weights_and_float32_stays_float32():
    def build(rng):
        options = {"rng": rng, "dtype": np.float32}
        return layers.Sequential(
            layers.Conv2D(1, 2, 3, layers.relu, **options),
            layers.AveragePool2D(),
            layers.Flatten(),
            layers.Dropout(0.1, rng=rng),
            layers.LayerNorm(8, dtype=np.float32),
            layers.Dense(8, 2, layers.sigmoid, **options),
        )

    assert_array_equal(flat(build(np.random.default_rng(3))), flat(build(np.random.default_rng(3))))
    assert build(0)(np.ones((2, 6, 6, 1), np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layers.Dense(0, 1), "inputs"),
        (lambda: layers.Dense(1, 1, dtype=int), "floating"),
        (lambda: layers.Dropout(1.0), "rate"),
        (lambda: layers.Conv2D(1, 1, 3, padding="same"), "padding"),
        (lambda: layers.Conv2D(1, 1, 3)(np.ones((4, 4, 1))), "axes"),
        (lambda: layers.Conv2D(1, 1, 3)(np.ones((1, 4, 4, 2))), "2 channels"),
        (lambda: layers.MaxPool2D(5)(np.ones((1, 4, 4, 2))), "does not fit"),
        (lambda: layers.Sequential(np.tanh, 3), "layer 1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
