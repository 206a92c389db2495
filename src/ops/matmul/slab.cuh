// What happens to a warp's tensor-core sums after the main loop: merging those of other blocks,
// undoing the split's scales, deciding whether the split held, and finishing them.
#pragma once

#include "ops/matmul/safe_path.cuh"

namespace warpsmith::detail::products {

/// How a slab's lines were split, over the depths that its sums cover.
struct SlabFacts {
  const LineFacts* rows;
  const LineFacts* columns;  ///< On 16 bytes.
  Depths depths;
};

/// 16 x kWidth sums, laid out as both mma.sync and wgmma leave them.
template <int kWidth>
struct Slab {
  static constexpr int kCount = kWidth / 2;
  static constexpr int kStrips = kWidth / kStripColumns;

  __device__ bool lies_in(const Panel& panel) const { return row < panel.m && column < panel.n; }

  /// Starts fetching what finishing will read.
  __device__ void prefetch(const Panel& panel) const {
    prefetch_strips(panel, row, column, kWidth);
    if (panel.input != Format::f32 || !lies_in(panel)) return;
    const int line = lane_id() * 16;
    const LineFacts* facts = line < kWidth ? panel.b_facts + column + line : panel.a_facts + row;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(facts));
  }

  /// Hands in one split's sums. The warp that comes last gets all of them, added in a fixed order,
  /// and true.
  __device__ bool merge(const Panel& panel, int split) {
    const int index =
        row / kStripRows * ceil_div(static_cast<int>(panel.n), kWidth) + column / kWidth;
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

  /// Multiplies the lines' scales back in. False if the sums fall short of FP32 accuracy.
  /// `smallest()` is a quick lower bound on this lane's sums of |a||b|.
  template <class Smallest>
  __device__ bool unscale(const Panel& panel, const SlabFacts& facts, Smallest smallest) {
    const LineFacts own = facts.rows[lane_id() % kStripRows];
    float needed = own.needed, least = INFINITY, most = 0;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const LineFacts line = facts.columns[strip * kStripColumns + lane_id()];
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(needed) : "f"(line.needed));
      least = fminf(least, line.scale), most = fmaxf(most, line.scale);
    }
    // Positive floats are ordered as their bits are.
    least *= __uint_as_float(__reduce_min_sync(kAllLanes, __float_as_uint(own.scale)));
    most *= __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(own.scale)));
    if (__any_sync(kAllLanes, isnan(needed) || least == 0 || isinf(most))) return false;
    needed = 2 * __int_as_float(__reduce_max_sync(kAllLanes, __float_as_int(needed)));
    if (needed > 0 && __any_sync(kAllLanes, smallest() < needed) &&
        !__all_sync(kAllLanes, hides_losses(panel, facts))) {
      return false;
    }
    for_each_with_facts(
        facts, [](int, float& sum, LineFacts a, LineFacts b) { sum *= a.scale * b.scale; });
    return true;
  }

  /// Of magnitudes, which are ordered as their bits are.
  template <class F>
  __device__ static float least_of(F magnitude) {
    unsigned least[2] = {~0U, ~0U};
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      least[i / 2 % 2] = __vimin3_u32(least[i / 2 % 2], __float_as_uint(magnitude(i)),
                                      __float_as_uint(magnitude(i + 1)));
    }
    return __uint_as_float(min(least[0], least[1]));
  }

  /// For lines that were split whole, those of b beforehand.
  __device__ bool unscale(const Panel& panel, const LineFacts* rows) {
    return unscale(panel, {rows, panel.b_facts + column, {}},
                   [&] { return least_of([&](int i) { return fabsf(sums[i]); }); });
  }
  __device__ bool unscale(const Panel& panel) { return unscale(panel, panel.a_facts + row); }

  /// Works the slab out again, from the FP32 operands.
  __device__ void redo(const Panel& panel, Staging& staging) const {
    seldom([&panel, &staging, top = row, first = column] {
#pragma unroll 1
      for (int strip = 0, left = first; strip < kStrips && left < panel.n;
           ++strip, left += kStripColumns) {
        if (strip % 2 == 0) redo_strips(panel, top, left, {}, staging);
        finish_strip(panel, staging.strips[strip % 2], top, left);
      }
    });
    __syncwarp();
  }

  __device__ void write_strip(int strip, float* target, float factor) const {
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      *reinterpret_cast<float2*>(target + strip_index(row_of(i), column_of(i))) =
          make_float2(sums[16 * strip + i] * factor, sums[16 * strip + i + 1] * factor);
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
        write_strip(pair, staging.strips[0], 1);
        write_strip(pair + 1, staging.strips[1], 1);
        __syncwarp();
      }
      const auto finish_one = [&panel, values = staging.strips[strip % 2], top = row,
                               left = column + strip * kStripColumns] {
        finish_strip(panel, values, top, left);
      };
      if constexpr (kSeldom) {
        seldom(finish_one);
      } else {
        finish_one();
      }
    }
  }

  /// For a panel that `comes_in_runs` of 2. Each strip's bias or gate is read while the last is
  /// stored.
  __device__ void finish_in_pairs(const Panel& panel) const {
    RunFinisher<2> next(panel, row, column);
#pragma unroll 1
    for (int strip = 0; has_strip(panel, strip); ++strip) {
      const RunFinisher<2> finisher = next;
      if (strip + 1 < kStrips) next = {panel, row, column + (strip + 1) * kStripColumns};
      float z[kStripRows];
#pragma unroll
      for (int known = 0; known < kStrips; ++known) {  // Registers need constant indices.
        if (strip == known) transform(z, [&](float, int i) { return sums[16 * known + i]; });
      }
      finisher.finish(panel, z);
    }
  }

  __device__ bool has_strip(const Panel& panel, int strip) const {
    return strip < kStrips && column + strip * kStripColumns < panel.n;
  }

  int row, column;
  float sums[kCount];

 private:
  /// A call takes registers, and the widest slab leaves none.
  template <class F>
  __device__ static auto seldom(F f) {
    if constexpr (kWidth == 256) {
      return f();
    } else {
      return out_of_line(f);
    }
  }

  /// Calls `f(i, sums[i], its row's facts, its column's facts)`.
  template <class F>
  __device__ void for_each_with_facts(const SlabFacts& facts, F f) {
    const LineFacts rows[] = {facts.rows[row_of(0)], facts.rows[row_of(2)]};
    const auto* const pairs = reinterpret_cast<const float4*>(facts.columns + column_of(0));
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float4 pair = pairs[i / 4 * 4];
      f(i, sums[i], rows[i / 2 % 2], i % 2 ? LineFacts{pair.z, pair.w} : LineFacts{pair.x, pair.y});
    }
  }

  /// Whether each of this lane's sums of |a||b| is as large as its two lines need. The sum itself
  /// nearly always proves that; where it has cancelled, the first terms are added up.
  __device__ bool hides_losses(const Panel& panel, const SlabFacts& facts) {
    constexpr int kWords = kCount / 32;
    unsigned doubts[kWords] = {};
    for_each_with_facts(facts, [&](int i, float sum, LineFacts a, LineFacts b) {
      if (fabsf(sum) < a.needed + b.needed) doubts[i / 32] |= 1U << i % 32;
    });
    bool hidden = true;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      if (doubts[word] == 0) continue;
      hidden &= seldom([&panel, facts, top = row, left = column, word, bits = doubts[word]] {
        return for_all_bits(bits, [&](int bit) {
          const int down = row_of(bit), across = column_of(32 * word + bit);
          return has_large_terms(panel, top + down, left + across, facts.rows[down],
                                 facts.columns[across], facts.depths);
        });
      });
    }
    return hidden;
  }
};

}  // namespace warpsmith::detail::products
