// Single elements of the operands of an FP32 product, one of which may be int8.
#pragma once

#include <cstdint>

#include "ops/matmul/gemm.hpp"

namespace warpsmith::detail::products {

/// Orders values by magnitude, with zero last.
__device__ inline unsigned rank_of(float x) { return __float_as_uint(x) * 2 - 1; }

/// Byte `i` of `word` as a signed number. The conversion instruction has an eighth of this rate.
__device__ inline float signed_byte(std::uint32_t word, int i) {
  return __uint_as_float(__byte_perm(word ^ 0x80808080U, 0x4b000000, 0x7440 + i)) - (0x1p23F + 128);
}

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
