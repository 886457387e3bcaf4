import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tangential as tg
from support.structures import Frozen, Layer, Network, flat, network, random_tangent
from tangential import optimizers
from tangential.manifolds import Rotation, Sphere

NAMES = ["SGD", "RMSProp", "AdaGrad", "AdaDelta", "Adam", "AdamW", "AdaMax", "AMSGrad", "RAdam"]


def parameters():
    return [np.array([1.0, -2.0, 0.5]), np.arange(4.0).reshape(2, 2)]


def gradients(model, count=25):
    rng = np.random.default_rng(0)
    return [random_tangent(rng, model) for _ in range(count)]


def trained(optimizer, model, steps):
    for gradient in steps:
        optimizer.update(model, along=gradient)
    return flat(model)


@pytest.mark.parametrize(
    ("name", "ours", "torch_name", "theirs"),
    [
        ("SGD", {}, "SGD", {}),
        ("SGD", {"momentum": 0.9}, "SGD", {"momentum": 0.9}),
        ("SGD", {"momentum": 0.9, "nesterov": True}, "SGD", {"momentum": 0.9, "nesterov": True}),
        ("RMSProp", {}, "RMSprop", {"alpha": 0.9}),
        ("AdaGrad", {}, "Adagrad", {"initial_accumulator_value": 0.1, "eps": 1e-8}),
        ("AdaDelta", {}, "Adadelta", {"rho": 0.95}),
        ("Adam", {"epsilon": 0}, "Adam", {"eps": 0}),
        ("AdamW", {"epsilon": 0}, "AdamW", {"eps": 0}),
        ("AdaMax", {"epsilon": 0}, "Adamax", {"eps": 0}),
        ("AMSGrad", {"epsilon": 0, "beta2": 0.5}, "Adam", {"eps": 0, "amsgrad": True, "betas": (0.9, 0.5)}),
        ("RAdam", {}, "RAdam", {}),
    ],
)
def test_against_torch(name, ours, torch_name, theirs):
    torch = pytest.importorskip("torch")
    model = parameters()
    tensors = [torch.tensor(array) for array in model]
    reference = getattr(torch.optim, torch_name)(tensors, lr=0.05, **theirs)
    for gradient in gradients(model):
        for tensor, part in zip(tensors, gradient):
            tensor.grad = torch.tensor(part)
        reference.step()
    found = trained(getattr(optimizers, name)(model, learning_rate=0.05, **ours), model, gradients(model))
    assert_allclose(found, flat([tensor.numpy() for tensor in tensors]), rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ["Adam", "AdaMax"])
def test_defaults_epsilon_and_decay_against_the_formula(name):
    model = parameters()
    x, m, v, u = flat(model), 0.0, 0.0, 0.0
    for t, g in enumerate(map(flat, gradients(model)), 1):
        m, v, u = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2, np.maximum(0.999 * u, abs(g))
        scale = 1e-3 * np.sqrt(1 - 0.999**t) / (np.sqrt(v) + 0.1) if name == "Adam" else 2e-3 / (u + 0.1)
        x = x - scale / (1 + 0.5 * t) / (1 - 0.9**t) * m
    optimizer = getattr(optimizers, name)(model, epsilon=0.1, decay=0.5)
    assert_allclose(trained(optimizer, model, gradients(model)), x, rtol=1e-12)
    assert optimizer.step == 25
    assert_allclose(flat(optimizer.first_moments), m, rtol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_tied_weights_step_once_by_the_summed_gradient(name):
    weight, alone = np.arange(4.0).reshape(2, 2), [np.ones(3), np.arange(4.0).reshape(2, 2)]
    tied = [np.ones(3), weight, weight, weight.T]
    steps = gradients(tied, 8)
    found = trained(getattr(optimizers, name)(tied), tied, steps)
    expected = trained(getattr(optimizers, name)(alone), alone, [[g[0], g[1] + g[2] + g[3].T] for g in steps])
    assert_allclose(found, expected, rtol=1e-12, atol=1e-15)
    assert tied[1] is tied[2] is weight


@pytest.mark.parametrize("name", NAMES)
def test_float32_stays_float32_under_a_schedule(name):
    model = network()
    weight = model.layers[1].weight
    optimizer = getattr(optimizers, name)(model)
    for gradient in gradients(model, 2):
        optimizer.learning_rate = np.cos(0.1 * optimizer.step) * 0.01
        optimizer.update(model, along=gradient)
    assert model.layers[1].weight is weight and weight[0] != 1
    states = [state for state in vars(optimizer).values() if isinstance(state, Network.TangentVector)]
    assert {state.layers[1].weight.dtype for state in states} == {np.dtype(np.float32)}


@pytest.mark.parametrize("model", [2.0, np.float32(2), Frozen(2.0, np.full(2, 2.0))])
def test_updated_serves_immutable_models(model):
    optimizer = optimizers.Adam(model, learning_rate=0.5, epsilon=0)
    gradient = tg.zero_tangent_vector(model) + 3.0
    result = optimizer.updated(model, along=gradient)
    assert type(result) is type(model)
    assert_allclose(flat(result), 1.5, rtol=1e-6)
    assert_array_equal(flat(model), 2.0)
    with pytest.raises(TypeError, match="immutable"):
        optimizer.update(model, along=gradient)
    assert optimizer.step == 1


def test_a_complex_weight_is_scaled_by_its_magnitude():
    model = np.zeros(1, complex)
    optimizers.Adam(model, learning_rate=1, epsilon=0).update(model, along=np.array([3 + 4j]))
    assert_allclose(model, [-0.6 - 0.8j])


def test_manifolds_stay_manifolds():
    model = [Rotation(), Sphere([1.0, 0.0])]
    trained(optimizers.Adam(model, learning_rate=0.1), model, gradients(model))
    assert_allclose(model[0].matrix @ model[0].matrix.T, np.eye(3), atol=1e-14)
    assert np.linalg.norm(model[1].point) == pytest.approx(1) and model[1].point[1] != 0
    with pytest.raises(TypeError, match=r"`\[0\]`, a manifold"):
        optimizers.AdamW(model)


@pytest.mark.parametrize("name", ["Adam", "AdaMax", "AdaDelta"])
def test_a_manifolds_tangent_needs_only_to_be_a_vector(name):
    @dataclass
    class Scale(tg.Differentiable):
        factor: float

        @dataclass
        class TangentVector(tg.VectorProtocol):
            rate: float

        def move(self, along):
            self.factor *= np.exp(along.rate)

    model = Scale(1.0)
    getattr(optimizers, name)(model).update(model, along=Scale.TangentVector(2.0))
    assert np.log(model.factor) == pytest.approx(getattr(optimizers, name)(0.0).updated(0.0, along=2.0))


def test_state_is_assignable_and_pickles():
    model = parameters()
    optimizer = optimizers.Adam(model)
    trained(optimizer, model, gradients(model, 3))
    optimizer = pickle.loads(pickle.dumps(optimizer))
    optimizer.step, optimizer.first_moments, optimizer.second_moments = 0, *[tg.zero_tangent_vector(model)] * 2
    steps = gradients(model, 3)
    assert_array_equal(trained(optimizer, parameters(), steps), trained(optimizers.Adam(model), parameters(), steps))


def test_a_bad_gradient_changes_nothing():
    model = Layer(np.ones(3), 1.0)
    optimizer = optimizers.Adam(model)
    with pytest.raises(ValueError, match="`weight`"):
        optimizer.update(model, along=Layer.TangentVector(weight=np.ones(1), bias=1.0))
    optimizer.learning_rate = -1.0
    with pytest.raises(ValueError, match="learning_rate"):
        optimizer.update(model, along=model.zero_tangent_vector + 1.0)
    assert optimizer.step == 0 and tg.norm(optimizer.first_moments) == 0 and flat(model).tolist() == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="shape"):
        optimizers.SGD(np.ones(3)).update(np.ones(3), along=np.ones(1))


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        *((name, setting, -0.1) for name in NAMES for setting in ("learning_rate", "decay")),
        ("Adam", "beta1", 1.0),
        ("AdaMax", "beta2", -0.1),
        ("RAdam", "learning_rate", np.nan),
        ("RMSProp", "rho", 1.5),
        ("AdamW", "weight_decay", -1),
        ("SGD", "momentum", -1),
    ],
)
def test_a_bad_hyperparameter_is_refused(name, setting, value):
    with pytest.raises(ValueError, match=setting):
        getattr(optimizers, name)(parameters(), **{setting: value})


def test_clip_by_norm():
    gradient = [np.array([3.0], np.float32), 4.0]
    clipped = optimizers.clip_by_norm(gradient, 2.5)
    assert flat(clipped).tolist() == [1.5, 2.0] and clipped[0].dtype == np.float32
    assert optimizers.clip_by_norm(gradient, 10) == gradient
    assert optimizers.clip_by_norm(0.0, 0) == 0
    with pytest.raises(ValueError, match="max_norm"):
        optimizers.clip_by_norm(gradient, -1)


def loss(model):
    return tg.norm(model) ** 3


def five_steps(model, optimizer):
    for _ in range(5):
        optimizer.update(model, along=optimizers.clip_by_norm(tg.gradient(loss)(model), 10.0))
    return optimizer.step


def in_plain_python(name):
    return type(name, (getattr(optimizers, name),), {"fused": False})


def large():
    return Network([Layer(np.linspace(0, 1, 120).reshape(10, 12), 0.5), Layer(np.ones(3), 1.0)])


def tied():
    weight = np.linspace(0, 1, 120).reshape(10, 12)
    return [weight, weight.T, weight, Sphere([1.0, 2.0])]


def long():
    return [np.full(10 + index, 0.1) for index in range(20)]


@pytest.mark.parametrize(
    ("name", "make"), [*((name, large) for name in NAMES), ("Adam", tied), ("Adam", long), ("AdamW", long)]
)
def test_a_step_is_the_same_in_python_fused_and_inside_compiled_code(name, make):
    models = make(), make(), make()
    five_steps(models[0], in_plain_python(name)(models[0]))
    five_steps(models[1], getattr(optimizers, name)(models[1]))
    optimizer = getattr(optimizers, name)(models[2])
    assert tg.compiled(five_steps)(models[2], optimizer) == optimizer.step == 5
    for model in models[1:]:
        assert_allclose(flat(model), flat(models[0]), rtol=1e-10)


def test_ties_in_a_long_list_of_mixed_layers():
    def make():
        layers = [Layer(np.ones(2, np.float32 if index % 2 else float), 0.5) for index in range(17)]
        return [*layers, layers[1]]

    models, steps = (make(), make()), gradients(make(), 2)
    expected = trained(in_plain_python("SGD")(models[0]), models[0], steps)
    assert_allclose(trained(optimizers.SGD(models[1]), models[1], steps), expected, rtol=1e-6)


def test_training_is_differentiable_in_its_rate():
    def after_training(rate, model):
        optimizer = optimizers.Adam(model, learning_rate=rate)
        for _ in range(3):
            model = optimizer.updated(model, along=tg.gradient(loss)(model))
        return loss(model)

    model = Layer(np.array([1.0, -2.0]), 0.5)
    expected = (after_training(0.1 + 1e-6, model) - after_training(0.1 - 1e-6, model)) / 2e-6
    assert tg.gradient(after_training)(0.1, model) == pytest.approx(expected, rel=1e-6)


def test_state_that_was_read_earlier_keeps_its_value():
    model = parameters()
    optimizer = optimizers.Adam(model)
    before, gradient = optimizer.first_moments, gradients(model, 1)[0]
    optimizer.update(model, along=gradient)
    assert tg.norm(before) == 0 and gradient == gradients(model, 1)[0]


def test_shapeless_state_and_gradients():
    model, expected = Layer(np.ones(3), 1.0), Layer(np.ones(3), 1.0)
    optimizer = optimizers.Adam(model)
    optimizer.first_moments = optimizer.second_moments = Layer.TangentVector.zero
    optimizer.update(model, along=Layer.TangentVector.one)
    optimizers.Adam(expected).update(expected, along=expected.zero_tangent_vector + 1)
    assert_array_equal(flat(model), flat(expected))


@pytest.mark.parametrize("model", [[np.ones(2, np.float16)], {index: np.ones(2) for index in range(1000)}])
def test_models_that_are_not_fused(model):
    optimizers.SGD(model, learning_rate=0.5).update(model, along=tg.zero_tangent_vector(model) + 1)
    assert set(flat(model)) == {0.5}


def test_a_users_formula_need_not_compile():
    class Signs(optimizers.SGD):
        def displacement(self, model, gradient, rate):
            return eval("-rate * np.sign(gradient)")

    model = parameters()
    Signs(model, learning_rate=1.0).update(model, along=tg.zero_tangent_vector(model) + 5)
    assert_array_equal(flat(model), flat(parameters()) - 1)


def test_a_run_resumes_bit_for_bit_in_code_that_is_specialized_otherwise(tmp_path):
    def make():
        return [np.linspace(-1, 1, 37, dtype=np.float32), np.linspace(0, 1, 6).reshape(2, 3), 0.5]

    model, steps = make(), gradients(make(), 12)
    optimizer = optimizers.RAdam(model, decay=0.1)
    trained(optimizer, model, steps[:4])
    tg.save(tmp_path / "run.safetensors", [model, optimizer])
    expected = trained(optimizer, model, steps[4:])
    # Another function has its own code, which it makes general after a few shapes.
    update = tg.compiled(lambda optimizer, model, gradient: optimizer.update(model, along=gradient))
    for rows in (3, 4, 5):
        other = [make()[0], np.ones((rows, 3)), 0.5]
        update(optimizers.RAdam(other), other, tg.zero_tangent_vector(other))
    model, optimizer = tg.load(tmp_path / "run.safetensors", like=[make(), optimizers.RAdam(make())])
    for gradient in steps[4:]:
        update(optimizer, model, gradient)
    assert_array_equal(flat(model), expected)
