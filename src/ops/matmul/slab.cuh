// A warp's tensor-core sums after the main loop: merging those of other blocks, and finishing them.
#pragma once

#include "ops/matmul/plain.cuh"

namespace warpsmith::detail::products {

/// 16 x kWidth sums, laid out as both mma.sync and wgmma leave them.
template <int kWidth>
struct Slab {
  static constexpr int kCount = kWidth / 2;
  static constexpr int kStrips = kWidth / kStripColumns;

  __device__ bool lies_in(const Panel& panel) const {
    return at.row < panel.m && at.column < panel.n;
  }

  __device__ bool is_finite() const {
    float zero = 0;  // Or else NaN.
#pragma unroll
    for (const float sum : sums) zero = fmaf(sum, 0, zero);
    return zero == 0;
  }

  /// Hands in one split's sums. The warp that comes last gets all of them, added in a fixed order,
  /// and true.
  __device__ bool merge(const Panel& panel, int split) {
    const int index =
        at.row / kStripRows * ceil_div(static_cast<int>(panel.n), kWidth) + at.column / kWidth;
    constexpr int kVectors = kCount / 4;
    float4* const parts = reinterpret_cast<float4*>(panel.partials) +
                          std::int64_t{index} * panel.splits * kVectors * 32 + lane_id();
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      __stcg(parts + (split * kVectors + i) * 32,
             make_float4(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]));
    }
    __syncwarp();
    unsigned earlier = 0;
    if (lane_id() == 0) {
      asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                   : "=r"(earlier)
                   : "l"(panel.arrivals + index)
                   : "memory");
    }
    __syncwarp();
    if (__shfl_sync(kAllLanes, earlier, 0) != panel.splits - 1) return false;
#pragma unroll
    for (float& sum : sums) sum = 0;
#pragma unroll(kWidth == 64 ? 2 : 1)
    for (int other = 0; other < panel.splits; ++other) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        const float4 part = __ldcg(parts + (other * kVectors + i) * 32);
        sums[4 * i] += part.x, sums[4 * i + 1] += part.y;
        sums[4 * i + 2] += part.z, sums[4 * i + 3] += part.w;
      }
    }
    return true;
  }

  /// Works the sums out again, by FP32 multiply-adds. The slab must be in local memory.
  __device__ void redo_plainly(const Panel& panel, Depths depths, Staging& staging) {
    using Tile = PlainTile<1, 2, 8, /*kInt8=*/true>;
    static_assert(Tile::kFloats * sizeof(float) <= sizeof staging);
    __builtin_assume(__isShared(&staging));
#pragma unroll 1
    for (int strip = 0; lies_in(panel) && has_strip(panel, strip); strip += 2) {
      __syncwarp();
      Tile::multiply(panel, corner_of(strip), staging.strips[0], 0, 1, depths);
#pragma unroll 1
      for (int i = 0; i < 32; ++i) {
        sums[16 * strip + i] = staging.strips[i / 16][strip_index(row_of(i), column_of(i % 16))];
      }
    }
    __syncwarp();
  }

  __device__ void write_strip(int strip, float* target) const {
    std::uint32_t first = strip_index(row_of(0), column_of(0));
    keep_in_register(first);
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      *reinterpret_cast<float2*>(target + (first ^ i / 4 * 8) + (i & 2) * 4 * kStripColumns) =
          make_float2(sums[16 * strip + i], sums[16 * strip + i + 1]);
    }
  }

  template <bool kSeldom = false>
  __device__ void finish(const Panel& panel, Staging& staging) const {
#pragma unroll 1
    for (int strip = 0; has_strip(panel, strip); ++strip) {
#pragma unroll
      for (int pair = 0; pair < kStrips; pair += 2) {  // Registers need constant indices.
        if (strip != pair) continue;
        __syncwarp();
        write_strip(pair, staging.strips[0]);
        write_strip(pair + 1, staging.strips[1]);
        __syncwarp();
      }
      const auto finish_one = [&panel, values = staging.strips[strip % 2],
                               corner = corner_of(strip)] { finish_strip(panel, values, corner); };
      if constexpr (kSeldom) {
        out_of_line(finish_one);
      } else {
        finish_one();
      }
    }
  }

  /// For a panel that `comes_in_runs` of 2. Each strip's extra is read while the last is stored.
  __device__ void finish_in_pairs(const Panel& panel) const {
    RunFinisher<2> next(panel, at);
#pragma unroll 1
    for (int strip = 0; has_strip(panel, strip); ++strip) {
      const RunFinisher<2> finisher = next;
      if (strip + 1 < kStrips) next = {panel, corner_of(strip + 1)};
      float z[kStripRows] = {};
#pragma unroll
      for (int known = 0; known < kStrips; ++known) {  // Registers need constant indices.
        if (strip == known) transform(z, [&](float, int i) { return sums[16 * known + i]; });
      }
      finisher.finish(panel, z);
    }
  }

  __device__ bool has_strip(const Panel& panel, int strip) const {
    return strip < kStrips && corner_of(strip).column < panel.n;
  }
  __device__ Corner corner_of(int strip) const { return at.moved(0, strip * kStripColumns); }

  Corner at;
  float sums[kCount];
};

}  // namespace warpsmith::detail::products
