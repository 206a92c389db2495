// Decides whether a slab's split sums are as accurate as FP32, and multiplies the scales back in.
//
// A sum stands if its terms' magnitudes add up to what its two lines need. That total is not known,
// so ever dearer lower bounds on it are tried: the sum itself and its last step; the two terms at
// the lines' peaks; and all its terms, which also give its exact value. If too many sums get that
// far, the slab is given up.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/matmul/slab.cuh"
#include "ops/matmul/split.cuh"

namespace warpsmith::detail::products {

/// How a slab's lines were split.
struct SlabFacts {
  const LineScale* rows;
  const LineScale* columns;  ///< On 16 bytes.
  /// The depths of elements that are their lines' largest, or nearly, with any kHasTiny.
  const int* row_peaks;
  const int* column_peaks;
  /// What the sums cover.
  Depths depths;
};

__device__ inline SlabFacts packed_facts(const Panel& panel, Corner at, Depths depths) {
  const int row = panel.row_index(at), column = panel.column_index(at);
  return {panel.a_facts + row, panel.b_facts + column, panel.a_peaks + row, panel.b_peaks + column,
          depths};
}

/// Starts fetching what `unscale` will read.
template <int kWidth>
__device__ void prefetch_facts(const SlabFacts& facts) {
  const int line = lane_id() * 16;
  prefetch_to_l1(line < kWidth ? facts.columns + line : facts.rows);
}

/// The terms of a slab's sums, from the FP32 operands. A lane has a bit in `doubts` for each of its
/// sums that is in doubt, and whole warps make every call.
class Terms {
 public:
  __device__ Terms(const Panel& panel, Corner at, const SlabFacts& facts)
      : m_panel(panel),
        m_a(panel.matrix_of(panel.a, at.matrix), at.row),
        m_b(panel.matrix_of(panel.b, at.matrix), at.column),
        m_at(at),
        m_facts(facts) {}

  /// Proves or replaces each doubtful sum. False if that would take too long.
  __device__ bool settle(float* sums, std::uint64_t doubts) const {
    // These rounds of loads take about a third as long as the sums did.
    int rounds =
        4 + (min(m_facts.depths.end, static_cast<int>(m_panel.k)) - m_facts.depths.first) / 128;
#pragma unroll 1
    for (int first = 0; __any_sync(kAllLanes, doubts != 0); first += 16, doubts >>= 16) {
      unsigned open = doubts & 0xffff;
#pragma unroll 1
      for (int side = 0; side < 2 && __any_sync(kAllLanes, open != 0); ++side) {
        open &= ~try_peaks(side == 0, sums, first, open);
      }
      int count = static_cast<int>(__reduce_add_sync(kAllLanes, __popc(open)));
      if (count > rounds) return false;
#pragma unroll 1
      for (; count > 0; --count) {
        const int owner = __ffs(__ballot_sync(kAllLanes, open != 0)) - 1,
                  i = first + __ffs(open) - 1;
        // One long sum among many in doubt foretells more. Across rows in memory, and with every
        // warp at it, their loads would take far longer than working the slab out again.
        constexpr int kLeastShare = 20;
        const int share = min(rounds, max(kLeastShare, rounds / count));
        int left = share;
        float sum = 0;
        const bool exact = add_up(__shfl_sync(kAllLanes, row_of(i), owner),
                                  __shfl_sync(kAllLanes, column_of(i), owner), sum, left);
        if (left < 0) return false;
        rounds -= share - left;
        if (lane_id() != owner) continue;
        open &= open - 1;
        if (exact) sums[i] = sum;
      }
    }
    return true;
  }

 private:
  struct Lines {
    __device__ Lines(const Operand& operand, int first)
        : gap(operand.k_major ? operand.pitch : 1),
          step(operand.k_major ? 1 : operand.pitch),
          data(static_cast<const float*>(operand.data) + first * gap) {}

    std::int64_t gap, step;
    const float* data;
  };

  /// The depths at which a result has terms.
  __device__ Depths depths_of(int down, int across) const {
    const int i = m_at.row + down, j = m_at.column + across;
    return {m_panel.first_depth(i, j), m_panel.end_depth(i + 1, j + 1)};
  }

  __device__ float2 factors(int down, int across, int k, bool inside) const {
    if (!inside) return {};
    return {__ldg(m_a.data + down * m_a.gap + k * m_a.step),
            __ldg(m_b.data + across * m_b.gap + k * m_b.step)};
  }

  __device__ static float scaled_magnitude(float2 factors, LineScale a, LineScale b) {
    return fabsf(factors.x * inverse_of(a.scale) * (factors.y * inverse_of(b.scale)));
  }

  /// Of 16 sums from `first` on, returns those that the terms at the rows' or the columns' peaks
  /// settle. For a line with one element, that term is the whole sum.
  __device__ unsigned try_peaks(bool of_rows, float* sums, int first, unsigned doubts) const {
    const auto covers = [](Depths depths, int k) { return k >= depths.first && k < depths.end; };
    float2 terms[16];
    unsigned settled = 0, counted = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int down = row_of(i), across = 2 * first + column_of(i);
      const Depths depths = depths_of(down, across);
      const int k =
          *(of_rows ? m_facts.row_peaks + down : m_facts.column_peaks + across) & ~kHasTiny;
      terms[i] = factors(down, across, k, (doubts >> i & 1) != 0 && covers(depths, k));
      settled |= static_cast<unsigned>(depths.first >= depths.end) << i;
      counted |= static_cast<unsigned>(covers(m_facts.depths, k)) << i;
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const LineScale a = m_facts.rows[row_of(i)], b = m_facts.columns[2 * first + column_of(i)];
      const bool only = (doubts >> i & 1) != 0 && (of_rows ? a : b).needed == INFINITY;
      if (only) sums[first + i] = (counted >> i & 1) != 0 ? terms[i].x * terms[i].y : 0;
      const bool large = scaled_magnitude(terms[i], a, b) >= a.needed + b.needed;
      settled |= static_cast<unsigned>(only || large) << i;
    }
    return settled;
  }

  /// The warp adds up one result's terms. It stops early, with false, once they are large enough or
  /// no rounds are left.
  __device__ bool add_up(int down, int across, float& sum, int& rounds_left) const {
    constexpr int kLoads = 8;
    const auto over_lanes = [](float x) {
      for (int bit = 16; bit > 0; bit /= 2) x += __shfl_xor_sync(kAllLanes, x, bit);
      return x;
    };
    const LineScale a = m_facts.rows[down], b = m_facts.columns[across];
    const Depths depths = depths_of(down, across);
    const int end = min(depths.end, m_facts.depths.end);
    float magnitude = 0;
#pragma unroll 1
    for (int k = max(depths.first, m_facts.depths.first); k < end; k += 32 * kLoads) {
      if (--rounds_left < 0) return false;
      float2 terms[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int depth = k + 32 * i + lane_id();
        terms[i] = factors(down, across, depth, depth < end);
      }
#pragma unroll
      for (const float2 term : terms) {
        sum = fmaf(term.x, term.y, sum);
        magnitude += scaled_magnitude(term, a, b);
      }
      if (over_lanes(magnitude) >= a.needed + b.needed) return false;
    }
    sum = over_lanes(sum);
    return true;
  }

  const Panel& m_panel;
  Lines m_a, m_b;
  Corner m_at;
  const SlabFacts& m_facts;
};

/// What a slab's lines have between them.
struct SlabExtremes {
  template <int kWidth>
  __device__ static SlabExtremes of(const SlabFacts& facts) {
    // Positive floats are ordered as their bits are, and this puts NaN last.
    const auto bits = [](float x) { return __float_as_int(x); };
    const LineScale row = facts.rows[lane_id() % kStripRows];
    int needed = bits(row.needed), least = INT32_MAX, most = 0;
#pragma unroll
    for (int across = 0; across < kWidth; across += 32) {
      const LineScale line = facts.columns[across + lane_id()];
      needed = max(needed, bits(line.needed));
      least = min(least, bits(line.scale)), most = max(most, bits(line.scale));
    }
    const auto lowest = [](int x) { return __int_as_float(__reduce_min_sync(kAllLanes, x)); };
    const auto highest = [](int x) { return __int_as_float(__reduce_max_sync(kAllLanes, x)); };
    const float row_scale = highest(bits(row.scale)), column_scale = highest(most);
    return {2 * highest(needed), fmaxf(row_scale, column_scale),
            lowest(bits(row.scale)) * lowest(least) == 0 || isinf(row_scale * column_scale)};
  }

  float needed;  ///< By any sum. NaN says that the split failed.
  float scale;   ///< The largest.
  bool scales_leave_fp32;
};

/// Calls `f(i, its row's facts, its column's facts)` for each of a lane's sums.
template <int kCount, class F>
__device__ void for_each_sum(const SlabFacts& facts, F f) {
  const LineScale rows[] = {facts.rows[row_of(0)], facts.rows[row_of(2)]};
  const auto* const pairs = reinterpret_cast<const float4*>(facts.columns + column_of(0));
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float4 pair = pairs[i / 4 * 4];
    f(i, rows[i / 2 % 2], i % 2 ? LineScale{pair.z, pair.w} : LineScale{pair.x, pair.y});
  }
}

/// What is left to do for a slab after `unscale`.
struct Doubts {
  /// For a whole warp.
  __device__ bool any() const { return failed || still_scaled || __any_sync(kAllLanes, sums != 0); }

  std::uint64_t sums = 0;  ///< A bit for each of the lane's.
  bool failed, still_scaled;
};

/// The quick part, for a whole warp. `recent` holds sums over some of the same terms: a sum may
/// have cancelled, but hardly both it and its last step.
///
/// Hopper's truncation shrinks sums by 2^-24 on average, which would add up over a chain of
/// products. With kUnbiases, a sum grows by 2^-23 if its last step filled all 24 bits. That is so
/// for half of those that were truncated, and hardly for any that are exact.
template <bool kUnbiases, int kCount>
__device__ Doubts unscale(const SlabFacts& facts, float (&sums)[kCount],
                          const float (&recent)[kCount]) {
  const SlabExtremes extremes = SlabExtremes::of<2 * kCount>(facts);
  Doubts doubts{0, isnan(extremes.needed), extremes.scales_leave_fp32};
  if (extremes.needed > 0) {
    unsigned words[2] = {};
    for_each_sum<kCount>(facts, [&](int i, LineScale a, LineScale b) {
      const float evidence = fabsf(sums[i]) + fabsf(recent[i]);
      if (evidence < fmaf(2, b.needed, 2 * a.needed)) words[i / 32] |= 1U << i % 32;
    });
    doubts.sums = words[0] | std::uint64_t{words[1]} << 32;
  }
  if (!doubts.still_scaled) {
    for_each_sum<kCount>(facts, [&](int i, LineScale a, LineScale b) {
      const unsigned last_bit = kUnbiases ? __float_as_uint(recent[i]) & 1 : 0;
      sums[i] *= __uint_as_float(__float_as_uint(a.scale) | last_bit) * b.scale;
    });
  }
  return doubts;
}

/// The rest, on a slab in local memory. False if it must be worked out again.
template <int kWidth>
__device__ bool resolve(const Panel& panel, const SlabFacts& facts, Slab<kWidth>& slab,
                        Doubts doubts) {
  if (doubts.failed) return false;
#pragma unroll 4
  for (int i = 0; i < slab.kCount && doubts.still_scaled; ++i) {
    slab.sums[i] = static_cast<double>(slab.sums[i]) * facts.rows[row_of(i)].scale *
                   facts.columns[column_of(i)].scale;
  }
  if (panel.b.scales != nullptr) return __all_sync(kAllLanes, doubts.sums == 0);
  return Terms(panel, slab.at, facts).settle(slab.sums, doubts.sums);
}

/// Returns `f(slab)`, called out of line, on a copy in local memory. The kernels have no registers
/// to spare for what seldom runs. `f` should capture by value.
template <int kWidth, class F>
__device__ bool seldom(Slab<kWidth>& slab, F f) {
  Slab<kWidth> copy = slab;
  const bool result = out_of_line([f, &copy] {
    __builtin_assume(__isLocal(&copy));
    return f(copy);
  });
#pragma unroll
  for (int i = 0; i < slab.kCount; ++i) slab.sums[i] = copy.sums[i];
  return result;
}

}  // namespace warpsmith::detail::products
