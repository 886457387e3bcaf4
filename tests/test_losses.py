import numpy as np
import pytest
import scipy.special

from tangential import losses

PREDICTED, EXPECTED = np.array([[0.5, -3.0], [2.0, 1.0]]), np.array([[0.0, 1.0], [1.0, 1.0]])
LOGITS = np.array([[1000.0, 0.0, -1000.0], [0.5, 2.0, -1.0]])


def test_regression_losses():
    assert losses.mean_squared_error(PREDICTED, EXPECTED) == 17.25 / 4
    assert losses.mean_absolute_error(PREDICTED, EXPECTED) == 5.5 / 4
    assert losses.huber(PREDICTED, EXPECTED, 0.75) == scipy.special.huber(0.75, PREDICTED - EXPECTED).mean()


def test_softmax_cross_entropy_takes_classes_or_probabilities():
    labels = np.array([2, 1])
    expected = pytest.approx(-scipy.special.log_softmax(LOGITS, axis=1)[[0, 1], labels].mean())
    assert losses.softmax_cross_entropy(LOGITS, labels) == expected
    assert losses.softmax_cross_entropy(LOGITS, np.eye(3)[labels]) == expected
    assert losses.softmax_cross_entropy(LOGITS[None], labels[None]) == expected
    assert losses.softmax_cross_entropy(LOGITS[0], 1) == 1000
    assert losses.softmax_cross_entropy(np.array([0.0, -np.inf]), np.array([1.0, 0.0])) == 0


def test_sigmoid_cross_entropy_is_stable():
    labels = np.array([[0.0, 1.0, 0.0], [1.0, 0.25, 0.0]])
    terms = labels * scipy.special.log_expit(LOGITS) + (1 - labels) * scipy.special.log_expit(-LOGITS)
    assert losses.sigmoid_cross_entropy(LOGITS, labels) == pytest.approx(-terms.mean())


@pytest.mark.parametrize("name", losses.__all__)
def test_shapes_never_broadcast_and_float32_stays(name):
    loss = getattr(losses, name)
    with pytest.raises(ValueError, match="shape"):
        loss(np.ones((3, 1)), np.zeros((1, 3)))
    assert loss(PREDICTED.astype(np.float32), EXPECTED.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("labels", [[0, 3], [0, -1], [0]])
def test_bad_classes_are_refused(labels):
    with pytest.raises((IndexError, ValueError)):
        losses.softmax_cross_entropy(LOGITS, np.array(labels))
