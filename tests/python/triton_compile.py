"""Compiles the built-in Triton kernels for an architecture: `triton_compile.py 90 [GROUP...]`.

Nothing runs, so the tensors have shapes and no memory. Prints a JSON line for each kernel.
"""

import json
import re
import subprocess
import sys
import tempfile

import torch
import triton

from warpsmith._judge.triton_interpreter import install
from warpsmith._triton import SOLUTIONS


def tensor(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def product(m, n, k, dtype=torch.float32):
    a, b, c = (tensor(*shape, dtype=dtype) for shape in ((m, k), (k, n), (m, n)))
    return "matrix-multiplication", a, b, c, m, n, k


def along(op, dim, *shape, dtype=torch.float32):
    return op, tensor(*shape), dim, tensor(1, dtype=dtype), None, len(shape)


def rows(op, count, length):
    return op, tensor(count, length), tensor(count, length), count, length


def attention(width, dtype=torch.float32):
    return "scaled-dot-attention", *[tensor(8, 16, 512, width, dtype=dtype)] * 4, 8, 16, 512, width


def int8(m, group, n=4096, k=4096):
    weights = tensor(n, k, dtype=torch.int8)
    return "int8-weight-gemm", tensor(m, k), weights, tensor(n, 1), tensor(m, n), m, n, k, group


N = 4096
X = tensor(N, N)
ACTIVATIONS = ("relu", "selu", "gelu", "sigmoid", "hard-sigmoid", "soft-plus", "swish", "tanh")
CALLS = {
    "elementwise": [
        *((op, X, X, N, N) for op in ACTIVATIONS),
        *(
            (op, X, X, X, N * N)
            for op in ("vector-addition", "hinge-loss", "huber-loss", "kl-loss")
        ),
        ("leaky-relu", X, 0.1, X, N, N),
        ("elu", X, X, N, N, 1.0),
        ("matrix-scalar", X, 0.1, X, N),
        ("diagonal-matmul", X, X, X, N, N),
    ],
    "rowwise": [
        *(rows(op, N, 1024) for op in ("rms-norm", "l1-norm", "max-normalize", "mean-subtract")),
        rows("l2-norm", 128, 16384),
        rows("log-softmax", 3, 70001),
        along("softmax", 1, 8, 1024, 1024),
        ("layer-norm", X, X, X, X, 8),
        ("batch-norm", X, X, 16, 64, 128, 128),
        ("cosine-similarity", X, X, tensor(N), N, N),
    ],
    "reduce": [
        along("sum-dim", 1, 16, 128, 256),
        *(along(op, 2, 8, 1024, 1024) for op in ("mean-dim", "max-dim", "min-dim", "product-dim")),
        along("argmax", 1, 2, 65536, dtype=torch.int32),
        along("argmin", 0, 33, 129, dtype=torch.int32),
        ("mse-loss", X, X, tensor(), None, 2),
        ("triplet-margin", X, X, X, tensor(), N, N, 1.0),
        ("frobenius-norm", X, X, N * N),
        ("matrix-vector", X, X, X, N, N),
    ],
    "matmul": [
        product(N, N, N),
        product(N, N, N, torch.bfloat16),
        product(512, 512, 512),
        ("upper-trig-matmul", X, X, X, N),
        ("gemm-relu", X, X, X, X, 512, N, 1024),
    ],
    "attention": [*map(attention, (64, 128, 256)), attention(128, torch.float16)],
    "others": [
        ("avg-pool-2d", X, 3, 2, 1, tensor(N // 2, N // 2)),
        ("max-pool-3d", tensor(512, 512, 512), 7, 3, 3, 1, tensor(171, 171, 171)),
        ("conv-1d", X, X, X, 65536, 8191),
        int8(16, 128),
        int8(64, 32),
        int8(N, 128),
    ],
}


def describe(op, kernel):
    with tempfile.NamedTemporaryFile() as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ptx = kernel.asm["ptx"]
    return {
        "op": op,
        "kernel": kernel.name,
        "shared": kernel.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "stack": int(re.search(r"STACK:(\d+)", usage)[1]),
        "wgmma": "wgmma.mma_async" in ptx,
        "tma": "cp.async.bulk.tensor" in ptx,
        "wide_loads": bool(re.search(r"ld\.global[.\w:]*\.v4|cp\.async", ptx)),
    }


def main(architecture, *groups):
    machine = install(int(architecture), compiles=True)
    machine.interprets = False
    built = []
    compile_kernel = triton.JITFunction._do_compile

    def record(*arguments):
        built.append(compile_kernel(*arguments))
        return built[-1]

    triton.JITFunction._do_compile = record
    for group in groups or CALLS:
        for op, *arguments in CALLS[group]:
            SOLUTIONS[op](*arguments)
            while built:
                print(json.dumps(describe(op, built.pop(0))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
