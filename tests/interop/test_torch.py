import subprocess
import sys

import pytest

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
