// What a warpgroup does with 64 rows of a tile that FP16 had too little range for. It reads the
// FP32 operands again and splits each element into three BF16 values, which hold all of its bits
// and its exponent. Six products of those make a sum, on the tensor cores still.
//
// A step is 16 depths. The rows stay in registers, and the columns go through the group's staging.
// The order of k within an MMA is free, so a lane takes four neighbouring depths of each line.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/matmul/guard.cuh"
#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {

/// For the two warpgroups that begin a block.
__device__ inline bool holds_in_group(bool holds = true) {
  return holds_in_all<128>(holds, 1 + threadIdx.x / 128);
}

/// A warp's way through kUnits of 16 lines. A lane has lines g, g + 8, and so on.
template <int kUnits>
class LineReader {
 public:
  using Values = float[kUnits][2][4];

  __device__ LineReader(const Operand& operand, Reach reach, int first, int lines, int k)
      : m_k_major(operand.k_major),
        m_pitch(operand.pitch),
        m_reach(reach),
        m_line(first + lane_id() / 4),
        m_lines(lines),
        m_next(static_cast<const float*>(operand.data) + index_of(m_line, k + lane_id() % 4 * 4)),
        m_whole(first + 16 * kUnits <= lines && reach.low == -Reach::kFar &&
                reach.high == Reach::kFar &&
                (!m_k_major ||
                 (reinterpret_cast<std::uintptr_t>(operand.data) | 4 * m_pitch) % 16 == 0)) {}

  /// Reads the next step, which is at depth `k`. What lies from `end` on reads as zero.
  __device__ void read(Values& values, int k, int end) {
    const auto for_each = [&](auto f) {
#pragma unroll
      for (int i = 0; i < 2 * kUnits; ++i) f(values[i / 2][i % 2], 8 * i);
    };
    if (!m_whole || k + 16 > end) {
      k += lane_id() % 4 * 4;
      for_each([&](float(&four)[4], int line) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const bool inside =
              m_line + line < m_lines && k + j < end && m_reach.holds(m_line + line, k + j);
          four[j] = inside ? __ldg(m_next + index_of(line, j)) : 0;
        }
      });
    } else if (m_k_major) {
      for_each([&](float(&four)[4], int line) {
        const float4 read = __ldg(reinterpret_cast<const float4*>(m_next + line * m_pitch));
        four[0] = read.x, four[1] = read.y, four[2] = read.z, four[3] = read.w;
      });
    } else {
      for_each([&](float(&four)[4], int line) {
#pragma unroll
        for (int j = 0; j < 4; ++j) four[j] = __ldg(m_next + j * m_pitch + line);
      });
    }
    m_next += index_of(0, 16);
  }

 private:
  __device__ std::int64_t index_of(int line, int k) const {
    return m_k_major ? line * m_pitch + k : k * m_pitch + line;
  }

  bool m_k_major;
  std::int64_t m_pitch;
  Reach m_reach;
  int m_line, m_lines;
  const float* m_next;
  bool m_whole;
};

/// A step of 16 lines, as the three first operands of a wgmma: hi, mid and lo.
struct Thirds {
  __device__ void split(const float (&values)[2][4], float factor) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float x = values[i % 2][i / 2 * 2] * factor, y = values[i % 2][i / 2 * 2 + 1] * factor;
#pragma unroll
      for (auto& third : words) third[i] = take_bf16_parts(x, y);
    }
  }

  /// Makes each infinity 1, 0 and infinity, with its sign, as a lo meets only the partner's hi.
  __device__ void mend(const float (&values)[2][4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float x = values[i % 2][i / 2 * 2], y = values[i % 2][i / 2 * 2 + 1];
      const unsigned mask = (isinf(x) ? 0xffffU : 0) | (isinf(y) ? 0xffff0000U : 0);
      const unsigned signs = words[0][i] & 0x80008000U;
      words[0][i] = (words[0][i] & ~mask) | ((signs | 0x3f803f80U) & mask);
      words[1][i] &= ~mask;
      words[2][i] = (words[2][i] & ~mask) | ((signs | 0x7f807f80U) & mask);
    }
  }

  std::uint32_t words[3][4];
};

/// Elements are multiplied by this if they can bear it, so that no third of theirs is subnormal.
inline constexpr float kThirdsFactor = 0x1p24F;

/// Under this scale, elements are under 2^25, so no sum of 2^27 scaled terms overflows.
inline constexpr float kMostScaledUp = 0x1p10F;

/// For a whole warpgroup: leaves its half of a tile to sm90_thirds.cu, if that can take the tile.
__device__ inline bool mark(const Panel& panel, Corner at) {
  const int line = threadIdx.x % kMarkedSide;
  const int row = panel.row_index(at) / kMarkedSide * kMarkedSide + line,
            column = panel.column_index(at) + line;
  const bool scales_up =
      holds_in_group(fmaxf(panel.a_facts[row].scale, panel.b_facts[column].scale) <= kMostScaledUp);
  const bool whole = holds_in_group(((panel.a_peaks[row] | panel.b_peaks[column]) & kHasTiny) == 0);
  if (!scales_up && !whole) return false;
  if (line == 0)
    atomicOr(panel.marks_of(at), 1U << threadIdx.x / 128 | (scales_up ? 0 : kUnscaled));
  return true;
}

/// For a whole warpgroup, whose slabs lie above one another and whose staging starts at `shared`.
/// False if there were elements both too small for BF16 and too large to scale up. With
/// kMarks it may mark the slabs for sm90_thirds.cu instead, and move them out of the panel.
template <bool kMarks, int kWidth>
__device__ bool multiply_full_range(const Panel& panel, const SlabFacts& facts, Slab<kWidth>& slab,
                                    void* shared) {
  constexpr int kUnits = kWidth / 64;
  const SlabExtremes extremes = SlabExtremes::of<kWidth>(facts);
  const bool scales_up = holds_in_group(extremes.scale <= kMostScaledUp);
  const bool finite = holds_in_group(!isnan(extremes.needed) && slab.is_finite());
  if (kMarks && panel.marks != nullptr && finite && mark(panel, slab.at)) {
    slab.at.row = static_cast<int>(panel.m);
    return true;
  }
  // Long sums go on in local memory, so that few additions round at their full size.
  constexpr int kRun = 512;
  // nvcc would let a bare array share its memory with one of the kernel's, and so take that out of
  // its registers.
  struct {
    volatile float sums[kWidth / 2];
  } earlier;
#pragma unroll
  for (int i = 0; i < slab.kCount; ++i) slab.sums[i] = 0, earlier.sums[i] = 0;
  const float factor = scales_up ? kThirdsFactor : 1;

  const int first_column = threadIdx.x / 32 % 4 * 16 * kUnits;
  const int end = min(facts.depths.end, static_cast<int>(panel.k));
  int k = facts.depths.first;
  LineReader<1> rows(panel.matrix_of(panel.a, slab.at.matrix), panel.a_reach, slab.at.row, panel.m,
                     k);
  LineReader<kUnits> columns(panel.matrix_of(panel.b, slab.at.matrix), panel.b_reach,
                             slab.at.column + first_column, panel.n, k);
  const std::uint32_t target = address_of(shared, first_column + lane_id() % 16, lane_id() / 16);
  const Tile<> tile(shared);
  unsigned least = ~0U;
  const auto split = [&](Thirds& thirds, const float(&values)[2][4]) {
    thirds.split(values, factor);
    if (!finite) thirds.mend(values);
    if (scales_up) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      least = __vimin3_u32(least, rank_of(values[0][i]), rank_of(values[1][i]));
    }
  };
  typename LineReader<1>::Values of_a = {};
  typename LineReader<kUnits>::Values of_b = {};
  Thirds a = {};
  float recent[kWidth / 2] = {};
  // A round reads a step and multiplies the one before it.
#pragma unroll 1
  for (bool holding = false;; holding = true, k += 16) {
    if (k < end) rows.read(of_a, k, end), columns.read(of_b, k, end);
    if (holding) {
      holds_in_group();
      run_wgmmas(
          [&] {
#pragma unroll
            for (int i = 0; i < 6; ++i) {
              const auto [of_a, of_b] = thirds_of_term(i);
              wgmma<__nv_bfloat16>(recent, a.words[of_a], tile.block(of_b), i > 0);
            }
          },
          recent);
      holds_in_group();
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i) slab.sums[i] += recent[i];
    }
    if (k >= end) break;
    if (holding && k % kRun == 0) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i) recent[i] = earlier.sums[i];
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i)
        earlier.sums[i] = recent[i] + slab.sums[i], slab.sums[i] = 0;
    }
#pragma unroll
    for (int unit = 0; unit < kUnits; ++unit) {
      Thirds b;
      split(b, of_b[unit]);
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        asm volatile("stmatrix.sync.aligned.x4.m8n8.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         (target ^ i * 32) + unit * 16 * kLineBytes),
                     "r"(b.words[i][0]), "r"(b.words[i][1]), "r"(b.words[i][2]), "r"(b.words[i][3])
                     : "memory");
      }
    }
    cutlass::arch::fence_view_async_shared();
    split(a, of_a[0]);
    fence_operands(a.words);
  }
#pragma unroll
  for (int i = 0; i < slab.kCount; ++i) {
    slab.sums[i] = (slab.sums[i] + earlier.sums[i]) * inverse_of(factor * factor);
  }
  return holds_in_group(scales_up || least >= rank_of(kLeastWhole));
}

/// For a whole warpgroup in which `unscale` left doubts. `staging` is the block's.
template <bool kMarks = false, int kWidth>
__device__ void settle_doubts(const Panel& panel, const SlabFacts& facts, Slab<kWidth>& slab,
                              const Doubts doubts, Staging* staging) {
  const bool held = seldom(slab, [&panel, facts, doubts](Slab<kWidth>& copy) {
    return resolve(panel, facts, copy, doubts);
  });
  if (holds_in_group(held)) return;
  cute::tma_store_wait<0>();
  // This must be inline, as ptxas serialises all of a kernel's wgmmas if a function has any.
  if (panel.b.scales == nullptr &&
      multiply_full_range<kMarks>(panel, facts, slab, staging + threadIdx.x / 128 * 4)) {
    return;
  }
  seldom(slab, [&panel, depths = facts.depths, staging](Slab<kWidth>& copy) {
    copy.redo_plainly(panel, depths, staging[threadIdx.x / 32]);
    return true;
  });
}

}  // namespace warpsmith::detail::products
