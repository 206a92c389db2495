"""Counts the work of a reference from the operators that it calls."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from warpsmith._suites.running.layout import bytes_of

_GATHERS = ("index", "index_select", "gather", "embedding", "take")


class Count(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.flops = 0
        self.convolution_flops = 0
        self.largest = 0  # The bytes of the largest result.
        self.gathers = False
        self.uses_tf32 = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        packet = func.overloadpacket
        name = packet.__name__
        flops = flop_registry.get(packet, lambda *_, **__: 0)(*args, **kwargs, out_val=result)
        self.flops += flops
        self.gathers |= name in _GATHERS
        if "convolution" in name:
            self.convolution_flops += flops
        if "convolution" in name or name == "_cudnn_rnn":
            in_cudnn = args[0].is_cuda and args[0].dtype == torch.float32
            self.uses_tf32 |= in_cudnn and torch.backends.cudnn.allow_tf32
        made = [it for it in tree_leaves(result) if isinstance(it, Tensor)]
        sizes = (bytes_of(it) for it in made if it.layout == torch.strided)
        self.largest = max([self.largest, *sizes])
        return result
