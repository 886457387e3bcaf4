import subprocess
import sys
import types

import numpy as np
import pytest

import tangential as tg
from support.simulators import closed_form, decay, summaries
from tangential.interop import to_torch

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_simulator_inside_a_network(dtype):
    layer, rate = torch.nn.Linear(2, 3, dtype=dtype), torch.tensor(0.7, dtype=dtype, requires_grad=True)
    results = []
    for simulate in (to_torch(decay), closed_form):
        start = layer(torch.ones(2, dtype=dtype))
        loss = (simulate(start, rate, steps=5) * start).sum()
        results.append([loss, *torch.autograd.grad(loss, [layer.weight, rate])])
    torch.testing.assert_close(*results)


def test_constants_and_no_grad():
    start, rate = torch.ones(3, dtype=torch.float64), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda rate: to_torch(decay)(start, rate, 5), rate)
    with torch.no_grad():
        result = to_torch(decay)(start, rate, 5)
    assert not result.requires_grad and start.tolist() == [1, 1, 1]
    torch.testing.assert_close(result, closed_form(start, rate, 5).detach())


def test_nested_arguments_and_results():
    x, scale = torch.tensor([1.0, 2.0], requires_grad=True), torch.tensor(3.0, requires_grad=True)
    result = to_torch(summaries)({"x": x, "scales": [scale]}, torch.tensor([1, 1]))
    assert result["rest"][1].tolist() == [2, 2]
    (result["total"] + result["rest"][0][0]).backward()
    assert (x.grad.tolist(), scale.grad.item()) == ([2, 6], 4)


def test_complex_tensors():
    z = torch.tensor([1 + 2j, -1j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(to_torch(lambda z: z * z), z)


def test_second_derivatives_are_refused():
    x = torch.tensor(2.0, requires_grad=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(to_torch(lambda x: x * x)(x), x, create_graph=True)


def test_the_frameworks_stay_optional():
    code = "import sys, tangential.interop; assert not {'torch', 'jax', 'tqdm', 'distributed'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_forward_tangent_is_refused():
    forward_ad, square = torch.autograd.forward_ad, to_torch(lambda x: x * x)
    with forward_ad.dual_level():
        x, dual = torch.ones(2, requires_grad=True), forward_ad.make_dual(torch.ones(2), torch.ones(2))
        for use in (lambda: square(dual), torch.no_grad()(lambda: square(dual)), lambda: square(x).backward(dual)):
            with pytest.raises(RuntimeError, match="reverse mode only"):
                use()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_transforms_that_cannot_follow_the_call_are_refused():
    from torch.fx.experimental.proxy_tensor import make_fx

    total = to_torch(lambda x: np.sum(x))
    for transform in (
        torch.func.grad,
        torch.func.jacfwd,
        torch.vmap,
        make_fx,
        lambda f: lambda x: torch.jit.trace(f, x),
    ):
        with pytest.raises(RuntimeError, match="cannot run under"):
            transform(lambda x: total(x))(torch.ones(2))


def test_the_backward_pass_sees_the_values_of_the_call():
    def step(x, velocity, state, rng):
        velocity += x
        state.position += velocity
        return np.sum(state.position**2 * scale) * rng.integers(1, 2)

    x, scale, rng = torch.tensor([1.0, 2.0], requires_grad=True), np.ones(2), np.random.default_rng(0)
    velocity, state, given = np.ones(2), types.SimpleNamespace(position=np.zeros(2)), x.clone()
    result = to_torch(step)(given, velocity, state, rng)
    assert (velocity.tolist(), state.position.tolist()) == ([1, 1], [0, 0])
    given *= 5
    scale[:], velocity[:] = 7, 7
    result.backward()
    assert x.grad.tolist() == [4, 6]


def test_a_result_that_torch_cannot_see_into_is_refused():
    with pytest.raises(TypeError, match="would lose their derivatives"):
        to_torch(lambda x: (x, types.SimpleNamespace(twice=2 * x)))(torch.ones(2, requires_grad=True))


def test_an_argument_keeps_the_rule_of_its_instance():
    class Gate:
        def __call__(self, x):
            return x

    gate = Gate()

    @tg.derivative(of=gate)
    def rule(x):
        return tg.ValueWithDifferential(x, lambda dx: 7 * dx)

    x = torch.tensor(1.0, requires_grad=True)
    to_torch(lambda x, gate: gate(x))(x, gate).backward()
    assert x.grad == 7
