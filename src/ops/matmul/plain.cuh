// A tile of a product in plain FP32 arithmetic, worked out by one warp with no help from its block.
// That makes it both a kernel for small products and the last resort of the tensor-core kernels.
#pragma once

#include "ops/matmul/elements.cuh"
#include "ops/matmul/epilogue.cuh"

namespace warpsmith::detail::products {

/// Puts what seldom runs after the kernel's own code, of which a launch prefetches only the first
/// 64 KiB. With a cold cache, every jump past that waits for memory. `f` should capture by value.
template <class F>
__device__ __noinline__ auto out_of_line(F f) {
  return f();
}

/// Brings kLines x kStep elements at a time from global memory, through registers, to a shared
/// tile that is indexed [k][line]. Each load covers four whole sectors, in either layout.
template <int kLines, int kStep>
class PlainLoader {
 public:
  static constexpr int kPitch = kLines + 4;
  static constexpr int kFloats = kStep * kPitch;

  __device__ PlainLoader(const Operand& operand, Reach reach, int first_line, int lines)
      : m_k_major(operand.k_major),
        m_line(m_k_major ? lane_id() / 8 : lane_id() % 8),
        m_k(m_k_major ? lane_id() % 8 : lane_id() / 8),
        m_pitch(operand.pitch),
        m_data(static_cast<const float*>(operand.data)),
        m_reach(reach),
        m_first_line(first_line),
        m_lines(lines) {}

  /// Starts at depth `k`. What lies from `end` on reads as zero.
  __device__ void fetch(int k, int end) {
    const bool whole = m_first_line + kLines <= m_lines && k + kStep <= end &&
                       m_reach.holds(m_first_line + kLines - 1, k) &&
                       m_reach.holds(m_first_line, k + kStep - 1);
    const int line = m_first_line + m_line;
    k += m_k;
    const float* const corner = m_data + (m_k_major ? line * m_pitch + k : k * m_pitch + line);
    if (whole) {
      for_each([&](float& value, int row, int column, int, int) {
        value = corner[row * m_pitch + column];
      });
    } else {
      for_each([&](float& value, int row, int column, int i, int j) {
        const bool inside = line + i < m_lines && k + j < end && m_reach.holds(line + i, k + j);
        value = inside ? corner[row * m_pitch + column] : 0;
      });
    }
  }

  /// In place of `fetch`, for an int8 operand.
  __device__ void fetch_int8(const Operand& operand, int k, int end) {
    for_each([&](float& value, int, int, int i, int j) {
      const int line = m_first_line + m_line + i, depth = k + m_k + j;
      value = line < m_lines && depth < end ? int8_at(operand, line, depth) : 0;
    });
  }

  __device__ void deposit(float* tile) {
    tile += m_k * kPitch + m_line;
    for_each([=](float& value, int, int, int i, int j) { tile[j * kPitch + i] = value; });
  }

 private:
  /// Calls `f(value, row and column in memory, line, k)`, all relative to the lane's first.
  template <class F>
  __device__ void for_each(F f) {
    if (m_k_major) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int line = i / (kStep / 8) * 4, k = i % (kStep / 8) * 8;
        f(m_values[i], line, k, line, k);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int k = i / (kLines / 8) * 4, line = i % (kLines / 8) * 8;
        f(m_values[i], k, line, line, k);
      }
    }
  }

  static constexpr int kCount = kLines * kStep / 32;

  bool m_k_major;
  int m_line, m_k;
  std::int64_t m_pitch;
  const float* m_data;
  Reach m_reach;
  int m_first_line, m_lines;
  float m_values[kCount];
};

/// The depth of each of `parts`, a power of two.
__device__ inline int share_of(int depth, int parts) {
  return round_up((depth + parts - 1) >> (__ffs(parts) - 1), 16);
}

/// kDown x kAcross strips, in each of which a lane holds 4 x 4 results. With kInt8, b may be int8.
template <int kDown, int kAcross, int kStep, bool kInt8 = false>
class PlainTile {
 public:
  static constexpr int kRows = kDown * kStripRows, kColumns = kAcross * kStripColumns;
  static constexpr int kStrips = kDown * kAcross;
  using LoaderA = PlainLoader<kRows, kStep>;
  using LoaderB = PlainLoader<kColumns, kStep>;
  static constexpr int kOperandFloats = LoaderA::kFloats + LoaderB::kFloats;
  /// The shared memory that a warp needs.
  static constexpr int kFloats =
      kOperandFloats > kStrips* kStripSize ? kOperandFloats : kStrips* kStripSize;

  /// Leaves in `shared` the strips of part `part` of `parts` along k, row by row.
  __device__ static void multiply(const Panel& panel, Corner at, float* shared, int part, int parts,
                                  Depths depths = {}) {
    const int row = at.row, column = at.column;
    int k = max(panel.first_depth(row, column), depths.first);
    int end = min(panel.end_depth(row + kRows, column + kColumns), depths.end);
    const int share = share_of(max(end - k, 0), parts);
    k += part * share;
    end = min(end, k + share);

    LoaderA a(panel.matrix_of(panel.a, at.matrix), panel.a_reach, row, panel.m);
    LoaderB b(panel.matrix_of(panel.b, at.matrix), panel.b_reach, column, panel.n);
    float total[kStrips][4][4] = {}, recent[kStrips][4][4] = {};
    // Round r fetches a step and multiplies the one before it.
#pragma unroll 1
    for (int round = 0; k < end + kStep; ++round, k += kStep) {
      if (k < end) {
        a.fetch(k, end);
        kInt8&& panel.b.scales != nullptr ? b.fetch_int8(panel.b, k, end) : b.fetch(k, end);
      }
      if (round > 0) add_step(shared, recent);
      // Short sums are added to the total, so that the error grows slowly with k.
      if (round % (kShortSum / kStep) == 0 || k >= end) flush(recent, total);
      __syncwarp();
      if (k < end) a.deposit(shared), b.deposit(shared + LoaderA::kFloats);
      __syncwarp();
    }
#pragma unroll
    for (int i = 0; i < kStrips * 4; ++i) {
      const float(&four)[4] = total[i / 4][i % 4];
      const int place = strip_index(lane_id() / 8 * 4 + i % 4, lane_id() % 8 * 4);
      *reinterpret_cast<float4*>(shared + i / 4 * kStripSize + place) =
          make_float4(four[0], four[1], four[2], four[3]);
    }
    __syncwarp();
  }

 private:
  static constexpr int kShortSum = 64;
  using Sums = float[kStrips][4][4];

  __device__ static void add_step(const float* shared, Sums& sums) {
    const float* const a = shared + lane_id() / 8 * 4;
    const float* const b = shared + LoaderA::kFloats + lane_id() % 8 * 4;
#pragma unroll 8
    for (int k = 0; k < kStep; ++k) {
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        const float4 x =
            *reinterpret_cast<const float4*>(a + k * LoaderA::kPitch + s / kAcross * kStripRows);
        const float4 y =
            *reinterpret_cast<const float4*>(b + k * LoaderB::kPitch + s % kAcross * kStripColumns);
        const float xs[] = {x.x, x.y, x.z, x.w}, ys[] = {y.x, y.y, y.z, y.w};
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          sums[s][i / 4][i % 4] = fmaf(xs[i / 4], ys[i % 4], sums[s][i / 4][i % 4]);
        }
      }
    }
  }

  __device__ static void flush(Sums& from, Sums& to) {
#pragma unroll
    for (int i = 0; i < kStrips * 16; ++i) {
      to[i / 16][i / 4 % 4][i % 4] += from[i / 16][i / 4 % 4][i % 4];
      from[i / 16][i / 4 % 4][i % 4] = 0;
    }
  }
};

}  // namespace warpsmith::detail::products
