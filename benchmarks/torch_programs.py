"""The programs that port to eager PyTorch line for line. The others loop over scalars, which it is not made for."""

import dataclasses

import numpy as np
import torch


def heat(conductivity, initial, target, steps):
    u = initial.clone()
    for _ in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.2 * conductivity * laplacian
        u[0, :] = u[1, :]
    return torch.mean((u - target) ** 2)


def kalman(transition, emission, observations):
    mean = transition.new_zeros(len(transition))
    states, outputs = (torch.eye(len(matrix), dtype=matrix.dtype) for matrix in (transition, emission))
    covariance, total = states, 0.0
    for observed in observations:
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + 0.1 * states
        innovation = observed - emission @ mean
        spread = emission @ covariance @ emission.T + 0.5 * outputs
        gain = torch.linalg.solve(spread, emission @ covariance).T
        total = total + innovation @ torch.linalg.solve(spread, innovation) + torch.linalg.slogdet(spread)[1]
        mean = mean + gain @ innovation
        covariance = covariance - gain @ emission @ covariance
    return 0.5 * total


def mixture(logits, means, log_scales, samples):
    z = (samples[:, None] - means) * torch.exp(-log_scales)
    return -torch.mean(torch.logsumexp(torch.log_softmax(logits, 0) - log_scales - 0.5 * z**2, 1))


def perceptron(model, x, labels):
    for weight, bias in zip(model[:-2:2], model[1:-2:2]):
        x = torch.tanh(torch.addmm(bias, x, weight))
    return torch.nn.functional.cross_entropy(torch.addmm(model[-1], x, model[-2]), labels)


def as_tensors(argument, differentiated):
    """A model becomes a list of its arrays."""
    if dataclasses.is_dataclass(argument):
        return [as_tensors(array, differentiated) for layer in argument.layers for array in vars(layer).values()]
    return torch.tensor(argument, requires_grad=differentiated) if isinstance(argument, np.ndarray) else argument


def value_and_gradient(name, arguments, wrt):
    """A call that takes no arguments, or None if the program has no port."""
    if name not in ("heat", "kalman", "mixture", "perceptron"):
        return None
    tensors = [as_tensors(argument, position in wrt) for position, argument in enumerate(arguments)]
    groups = [tensors[position] if isinstance(tensors[position], list) else [tensors[position]] for position in wrt]

    def run():
        value = globals()[name](*tensors)
        gradients = iter(torch.autograd.grad(value, [leaf for group in groups for leaf in group]))
        return value.item(), [[next(gradients).numpy() for _ in group] for group in groups]

    return run
