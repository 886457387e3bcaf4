"""The bridge to PyTorch's autograd."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils import _pytree as pytree

from ._calls import Call, copied, to_numpy


def _flatten(tree: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    leaves, structure = pytree.tree_flatten(tree)
    return leaves, lambda new_leaves: pytree.tree_unflatten(new_leaves, structure)


def _to_tensor(leaf: Any, device: torch.device) -> Any:
    is_numeric = isinstance(leaf, np.ndarray | np.generic | float | int | complex)
    return torch.from_numpy(np.array(leaf)).to(device) if is_numeric else leaf


def _numbers(tensor: torch.Tensor) -> Any:
    """Only the backward pass follows a tensor through NumPy, so whatever else would is refused."""
    is_recorded = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    if is_recorded or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        raise RuntimeError(
            "to_torch cannot run under torch.jit.trace, torch.fx or torch.func; "
            "use `backward` or torch.autograd.grad, and a loop for a batch"
        )
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise RuntimeError("to_torch gives derivatives in reverse mode only; for forward mode use tg.differential")
    return to_numpy(tensor.numpy(force=True))


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, run: Callable[[Any], tuple[Any, ...]], *tensors: torch.Tensor) -> tuple[Any, ...]:
        context.inputs = [(tensor.device, tensor.dtype) for tensor in tensors]
        return run(context)

    @staticmethod
    def backward(context: Any, *tangents: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("to_torch gives first derivatives only, so it cannot serve create_graph=True")
        gradients = context.pullback([None if tangent is None else _numbers(tangent) for tangent in tangents])
        return None, *(torch.from_numpy(np.array(each)).to(*place) for each, place in zip(gradients, context.inputs))


def wrap(f: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(f, updated=())
    def operation(*args: Any, **kwargs: Any) -> Any:
        call = Call(f, args, kwargs, _flatten)
        tensors = {index: leaf for index, leaf in enumerate(call.leaves) if isinstance(leaf, torch.Tensor)}
        leaves = [_numbers(leaf) if index in tensors else leaf for index, leaf in enumerate(copied(call.leaves))]
        active = [index for index, tensor in tensors.items() if tensor.requires_grad and torch.is_grad_enabled()]
        device = next((tensor.device for tensor in tensors.values()), torch.device("cpu"))
        if not active:
            return pytree.tree_map(lambda leaf: _to_tensor(leaf, device), call.value(leaves))

        value, pullback = call.value_with_pullback(leaves, active)
        results, unflatten = _flatten(value)

        def run(context: Any) -> tuple[Any, ...]:
            context.pullback = pullback
            return tuple(_to_tensor(result, device) for result in results)

        return unflatten(_Operation.apply(run, *(tensors[index] for index in active)))

    return operation
