"""Layers and losses under `value_with_gradient`, against plain Python and its finite differences."""

import copy

import numpy as np
import pytest

import tangential as tg
from support.structures import random_tangent
from tangential import layers, losses


def check(f, model, *rest):
    """Each call gets a copy, so that dropout draws the same numbers."""
    value, gradient = tg.value_with_gradient(f)(copy.deepcopy(model), *rest)
    assert value == pytest.approx(f(copy.deepcopy(model), *rest))
    step = 1e-6 * random_tangent(np.random.default_rng(1), model)
    ahead, behind = (f(copy.deepcopy(tg.moved(model, along=each)), *rest) for each in (step, -step))
    assert tg.inner(gradient, step) == pytest.approx((ahead - behind) / 2, rel=1e-5)


def classification(model, inputs, labels):
    return losses.softmax_cross_entropy(model(inputs), labels)


def test_a_convolutional_network():
    rng = np.random.default_rng(0)
    model = layers.Sequential(
        layers.Conv2D(1, 2, 3, np.tanh, padding=1, rng=rng),
        layers.MaxPool2D(),
        layers.Conv2D(2, 3, 2, stride=2, rng=rng),
        layers.AveragePool2D(),
        layers.Flatten(),
    )
    check(classification, model, rng.normal(size=(2, 8, 8, 1)), np.array([2, 0]))


def test_embedding_norm_dropout_and_dense():
    rng = np.random.default_rng(0)
    model = layers.Sequential(
        layers.Embedding(5, 4, rng=rng),
        layers.LayerNorm(4),
        layers.Dropout(0.25, rng=rng),
        layers.Dense(4, 3, layers.relu, rng=rng),
        layers.softmax,
    )
    check(classification, model, np.array([[1, 1, 4], [0, 2, 1]]), rng.dirichlet(np.ones(3), (2, 3)))


def test_an_lstm_through_time():
    def last_output(cell, sequence):
        state = cell.initial_state(2)
        for x in sequence:
            state = cell(x, state)
        return np.sum(state[0])

    check(last_output, layers.LSTMCell(3, 4, rng=0), np.random.default_rng(0).normal(size=(6, 2, 3)))


@pytest.mark.parametrize("name", losses.__all__)
def test_losses_at_zero_and_at_large_outputs(name):
    check(getattr(losses, name), np.array([[0.0, 0.7], [-800.0, 3.0]]), np.array([[0.25, 0.75], [1.0, 0.0]]))
