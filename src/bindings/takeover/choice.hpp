// Decides whether a product that PyTorch has handed to cuBLAS is ours.
#pragma once

#include <functional>
#include <string_view>

#include "ops/matmul/gemm.hpp"

namespace warpsmith::detail::takeover {

/// Why the product is better left to cuBLAS, or nothing. On a GPU that the kernels were not tuned
/// on, the first large product is timed both ways, for which `theirs` enqueues cuBLAS's.
std::string_view reason_to_leave(const Gemm& product, cudaStream_t stream,
                                 const std::function<void()>& theirs);

}  // namespace warpsmith::detail::takeover
