// The arguments of int8_weight_gemm, once checked, and its kernels for few rows.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "ops/common/bytes.cuh"
#include "ops/quant/indices.cuh"
#include "ops/quant/operand.hpp"
#include "warpsmith/detail/pack.cuh"

namespace warpsmith::detail {

struct Int8Product {
  /// Whether `width` neighbouring weights always share a scale, and can be read in one access.
  bool in_runs_of(int width) const {
    return group_size % width == 0 && is_aligned(weights, 16) && is_aligned(a, 16);
  }

  /// The kernels for few rows scale a sum rather than each weight, so it can overflow where the
  /// answer does not, and they can turn an infinity into NaN. Such an output is worked out again.
  __device__ void store(std::uint32_t i, std::uint32_t j, float sum) const {
    if (!isfinite(sum)) {
      double total = 0;
#pragma unroll 1
      for (std::uint32_t l = 0; l < k; ++l) {
        const double scale = scales_of(j)[per_group.quotient(l)];
        total += row_of_a(i)[l] * (weights_of(j)[l] * scale);
      }
      sum = static_cast<float>(total);
    }
    c[std::size_t{i} * n + j] = sum;
  }

  // Past the last row, these give the last row.
  __device__ const float* row_of_a(std::uint32_t i) const {
    return a + std::size_t{min(i, m - 1)} * k;
  }
  __device__ const std::int8_t* weights_of(std::uint32_t j) const {
    return weights + std::size_t{min(j, n - 1)} * k;
  }
  __device__ const float* scales_of(std::uint32_t j) const {
    return scales + std::size_t{min(j, n - 1)} * groups;
  }

  const float* a;
  const std::int8_t* weights;
  const float* scales;
  float* c;
  std::uint32_t m, n, k;
  std::uint32_t groups;  ///< In a row.
  int group_size;
  SmallDivisor per_group;
};

/// Each row of `a` on its own, in FP32. It takes any alignment and group size.
void multiply_int8_by_rows(const Int8Product& product, cudaStream_t stream);

/// Sixteen rows of `a` at a time, on tensor cores, for a product that suits it.
bool suits_int8_skinny(const Int8Product& product);
void multiply_int8_skinny(const Int8Product& product, cudaStream_t stream);

}  // namespace warpsmith::detail
