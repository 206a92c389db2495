"""Counts the work of a reference from the operators that it calls."""

from typing import Any

import torch
from torch.utils.flop_counter import flop_registry

from warpsmith._judge.observer import Observer, tensors_in
from warpsmith._suites.running.layout import bytes_of

_GATHERS = ("index", "index_select", "gather", "embedding", "take")


class Count(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        self.convolution_flops = 0
        self.largest = 0  # The bytes of the largest result.
        self.gathers = False
        self.uses_tf32 = False

    def observe(self, operator: Any, arguments: Any, options: dict[str, Any], result: Any) -> None:
        name, formula = operator.__name__, flop_registry.get(operator)
        flops = formula(*arguments, **options, out_val=result) if formula else 0
        self.flops += flops
        self.gathers |= name in _GATHERS
        if "convolution" in name:
            self.convolution_flops += flops
        if "convolution" in name or name == "_cudnn_rnn":
            in_cudnn = arguments[0].is_cuda and arguments[0].dtype == torch.float32
            self.uses_tf32 |= in_cudnn and torch.backends.cudnn.allow_tf32
        sizes = (bytes_of(it) for it in tensors_in(result) if it.layout == torch.strided)
        self.largest = max([self.largest, *sizes])
