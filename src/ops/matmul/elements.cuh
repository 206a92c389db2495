// Single elements of the operands of an FP32 product, one of which may be int8.
#pragma once

#include <cstdint>

#include "ops/common/bytes.cuh"
#include "ops/matmul/gemm.hpp"

namespace warpsmith::detail::products {

/// Orders values by magnitude, with zero last.
__device__ inline unsigned rank_of(float x) { return __float_as_uint(x) * 2 - 1; }

/// For an int8 operand.
__device__ inline float scale_at(const Operand& operand, int line, int k) {
  const unsigned size = operand.group_size;
  return operand
      .scales[std::int64_t{line} * (static_cast<unsigned>(operand.pitch) / size) + k / size];
}

__device__ __noinline__ inline float int8_at(const Operand& operand, int line, int k) {
  return static_cast<const std::int8_t*>(operand.data)[line * operand.pitch + k] *
         scale_at(operand, line, k);
}

}  // namespace warpsmith::detail::products
