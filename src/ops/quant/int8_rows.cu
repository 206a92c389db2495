// int8_weight_gemm as matrix-vector products.
#include "ops/quant/codec.cuh"
#include "ops/quant/int8.cuh"
#include "ops/quant/row_sums.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail {
namespace {

constexpr int kRows = kTeamRows;

/// A team takes kRows rows of weights, and each of its threads kWidth weights of each at a time.
template <int kWidth>
__global__ void __launch_bounds__(kMostTeamThreads) int8_rows_kernel(const Int8Product p) {
  constexpr bool kWide = kWidth == 16;
  const std::uint32_t i = blockIdx.y;
  const std::uint32_t first_row = (blockIdx.x * blockDim.y + threadIdx.y) * kRows;

  float sums[kRows] = {};
#pragma unroll 1
  for (std::uint32_t l = threadIdx.x * kWidth; l < p.k; l += blockDim.x * kWidth) {
    Pack<float, kWide ? 4 : 1> weights[kRows];
    float scales[kRows], a[kWidth];
    std::uint32_t loaded = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const std::int8_t* source = p.weights_of(first_row + r) + l;
      if constexpr (kWide) {
        weights[r] = load_pack<4>(reinterpret_cast<const float*>(source), CachePolicy::last_use());
      } else {
        weights[r].words[0] = static_cast<std::uint8_t>(*source);
      }
      scales[r] = __ldg(p.scales_of(first_row + r) + p.per_group.quotient(l));
      loaded |= weights[r].words[0] | __float_as_uint(scales[r]);
    }
#pragma unroll
    for (int e = 0; e < kWidth; e += 4) {
      read_bytes<kWide ? 16 : 4, true>(a + e, p.row_of_a(i) + l + e);
      loaded |= __float_as_uint(a[e]);
    }

    const std::uint32_t zero = zero_after(loaded);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      float sum = 0;
#pragma unroll
      for (int e = 0; e < kWidth; ++e)
        sum += a[e] * signed_byte(weights[r].words[e / 4] ^ zero, e % 4);
      sums[r] += sum * scales[r];
    }
  }
  store_totals(sums, [&](std::uint32_t r, float total) {
    if (first_row + r < p.n) p.store(i, first_row + r, total);
  });
}

}  // namespace

void multiply_int8_by_rows(const Int8Product& product, cudaStream_t stream) {
  const bool wide = product.in_runs_of(16);
  const dim3 threads = team_block(product.k / (wide ? 16 : 1), kMostTeamThreads);
  KernelQueue(kInt8Name, stream)
      .launch(wide ? int8_rows_kernel<16> : int8_rows_kernel<1>,
              {{cuda::ceil_div(product.n, kRows * threads.y), product.m}, threads}, product);
}

}  // namespace warpsmith::detail
