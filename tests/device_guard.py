"""The rules of a GPU, enforced on the meta device.

A meta tensor has no values, so reading one already fails. This adds what a GPU would refuse or wait for.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

COPIES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)


def tensors_in(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


class DeviceGuard(TorchDispatchMode):
    """Fails an operation that mixes the CPU with the meta device, or copies between them and waits."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = options or {}
        result = function(*arguments, **options)
        tensors = tensors_in((arguments, options, result))
        if any(tensor.is_meta for tensor in tensors):
            on_cpu = [tensor for tensor in tensors if tensor.is_cpu]
            if function in COPIES and on_cpu:
                assert options.get("non_blocking") or arguments[2:] == (True,), "a copy that waits"
            else:  # a single number may stay on the CPU
                assert not any(tensor.dim() for tensor in on_cpu), f"{function} mixes devices"
        return result
