"""Tuned CUDA ops on PyTorch, CuPy and JAX arrays. docs/python.md is the manual.

Importing this loads no framework and no compiled code. What has a leading underscore is internal.
"""

import typing as _typing

from warpsmith._ops import elementwise as _elementwise
from warpsmith._ops.attention import scaled_dot_attention
from warpsmith._ops.elementwise import *  # noqa: F403
from warpsmith._ops.graph import all_pairs_shortest_path, min_spanning_tree, shortest_path
from warpsmith._ops.image import box_blur, edge_detect, grayscale, histogram, threshold
from warpsmith._ops.perception import bev_pool_v2
from warpsmith._ops.products import (
    addmm,
    linear,
    linear_relu,
    linear_swish,
    lower_triangular_matmul,
    matmul,
    matmul_gated_leaky_relu,
    matmul_sigmoid_sum,
    matmul_swish,
    matrix_power,
    matrix_vector,
    upper_triangular_matmul,
)
from warpsmith._ops.quant import (
    int8_weight_gemm,
    mxfp4_dequantize,
    mxfp4_gemm,
    mxfp4_quantize,
    mxfp8_dequantize,
    mxfp8_gemm,
    mxfp8_quantize,
    nvfp4_dequantize,
    nvfp4_gemm,
    nvfp4_gemv,
    nvfp4_quantize,
)
from warpsmith._ops.reduce import (
    argmax,
    argmin,
    frobenius_norm,
    max_dim,
    mean_dim,
    min_dim,
    mse_loss,
    product_dim,
    sum_dim,
    triplet_margin,
)
from warpsmith._ops.rowwise import (
    batch_norm,
    cosine_distance,
    l1_norm,
    l2_norm,
    layer_norm,
    log_softmax,
    max_normalize,
    mean_subtract,
    rms_norm,
    softmax,
)
from warpsmith._ops.vectors import (
    array_sort,
    cumprod,
    cumsum,
    ecc_point_negation,
    poly_multiply_ff,
    running_sum_1d,
    vector_multiply_ff,
)
from warpsmith._ops.windows import (
    avg_pool_1d,
    avg_pool_2d,
    avg_pool_3d,
    conv1d_maxpool1d,
    conv2d_relu_hardswish,
    conv_1d,
    conv_2d,
    conv_3d,
    max_pool_1d,
    max_pool_2d,
    max_pool_3d,
)
from warpsmith._takeover import disable, enable, enabled, summary

__version__ = "0.1.0"

__all__ = [
    "addmm",
    "all_pairs_shortest_path",
    "argmax",
    "argmin",
    "array_sort",
    "avg_pool_1d",
    "avg_pool_2d",
    "avg_pool_3d",
    "batch_norm",
    "bev_pool_v2",
    "box_blur",
    "cmake_prefix_path",
    "conv1d_maxpool1d",
    "conv2d_relu_hardswish",
    "conv_1d",
    "conv_2d",
    "conv_3d",
    "cosine_distance",
    "cumprod",
    "cumsum",
    "disable",
    "ecc_point_negation",
    "edge_detect",
    "enable",
    "enabled",
    "frobenius_norm",
    "grayscale",
    "histogram",
    "int8_weight_gemm",
    "l1_norm",
    "l2_norm",
    "layer_norm",
    "linear",
    "linear_relu",
    "linear_swish",
    "log_softmax",
    "lower_triangular_matmul",
    "matmul",
    "matmul_gated_leaky_relu",
    "matmul_sigmoid_sum",
    "matmul_swish",
    "matrix_power",
    "matrix_vector",
    "max_dim",
    "max_normalize",
    "max_pool_1d",
    "max_pool_2d",
    "max_pool_3d",
    "mean_dim",
    "mean_subtract",
    "min_dim",
    "min_spanning_tree",
    "mse_loss",
    "mxfp4_dequantize",
    "mxfp4_gemm",
    "mxfp4_quantize",
    "mxfp8_dequantize",
    "mxfp8_gemm",
    "mxfp8_quantize",
    "nvfp4_dequantize",
    "nvfp4_gemm",
    "nvfp4_gemv",
    "nvfp4_quantize",
    "poly_multiply_ff",
    "product_dim",
    "rms_norm",
    "running_sum_1d",
    "scaled_dot_attention",
    "shortest_path",
    "softmax",
    "sum_dim",
    "summary",
    "threshold",
    "triplet_margin",
    "upper_triangular_matmul",
    "vector_multiply_ff",
]
__all__ += _elementwise.__all__


def cmake_prefix_path() -> str:
    """The folder to put on CMAKE_PREFIX_PATH, for `find_package(warpsmith)`."""
    from warpsmith._installation import prefix

    return str(prefix())


if not _typing.TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name):
        import importlib

        # Not "torch": pickle asks every loaded module for that name, which must import nothing.
        if name in ("bev", "deploy", "judge", "suites"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
