"""Importing this loads the extension for the Python functions' tests: the GPU's, or a stand-in.

The stand-in is the real extension and the real library's argument checks, on host memory. Only the
values come from here, by way of tests/bindings/host_launch.cpp. So without a GPU the tests show
that the right bytes and scalars reach each op and come back, and nothing about its kernels.
"""

import ctypes
import math

import pytest
import torch

from op_cases import CASES, attention
from running import BUILD, has_cuda_build, has_gpu
from warpsmith import _extension

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

streams = []
"""The stream of each call that reached the stand-in."""


if not has_cuda_build():
    pytest.skip("no nvcc", allow_module_level=True)
if DEVICE == "cpu" and has_gpu():
    pytest.skip("PyTorch cannot use the GPU", allow_module_level=True)
_extension.load(BUILD / ("lib" if DEVICE == "cuda" else "tests/stand-in"))


def _view(address, shape, strides, dtype_name):
    dtype = getattr(torch, dtype_name)
    if math.prod(shape) == 0:
        return torch.empty(shape, dtype=dtype)
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


def _attention_gradients(q, k, v, causal, mask, scale, lengths, _output, _statistics, gradient):
    scores = q.new_zeros(*q.shape[:-1], k.shape[-2]) + (0 if mask is None else mask)
    leaves = [x.clone().requires_grad_() for x in (q, k, v, scores)]
    with torch.enable_grad():
        output = attention(*leaves[:3], causal, leaves[3], scale, lengths)
    return torch.autograd.grad(output, leaves, gradient)


def compute(op, inputs, outputs, stream):
    streams.append(stream)
    # A kernel is out of sight of PyTorch's modes and tracers.
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        arguments = [_view(*value) if isinstance(value, tuple) else value for value in inputs]
        results = [_view(*output) for output in outputs]
        if op == "bev_pool_v2":
            arguments[-1] = results[0].shape[:-1]
        if op == "attention_forward":
            results[0].copy_(attention(*arguments))
        elif op == "attention_backward":
            for result, values in zip(results, _attention_gradients(*arguments), strict=False):
                result.copy_(values)
        elif results[0].numel() > 0:
            for result, values in zip(results, CASES[op].expected(*arguments), strict=True):
                result.copy_(values.reshape(result.shape))
