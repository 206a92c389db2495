// A tile of a small FP32 product, from one warp that reads its tensor-core fragments straight from
// global memory and splits them in registers. The halves are TF32, which runs at half the rate of
// FP16 but has FP32's range: there are no scales to find, so there is no pass over the operands.
//
// The order of k within an MMA is free, and so is that of the columns. Lane (g, q) takes depths 4q
// to 4q + 3 of each 16, and columns 4g to 4g + 3 of each strip, so that every load is of 16 bytes.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/matmul/plain.cuh"

namespace warpsmith::detail::products {

/// A drop-in for PlainTile, for operands whose rows lie in whole 16-byte pieces and no triangle.
/// kGroups of 16 depths are fetched at once.
template <int kDown, int kAcross, int kGroups, bool kKMajor>
class DirectTile {
  using Plain = PlainTile<kDown, kAcross, 8>;

 public:
  static constexpr int kRows = Plain::kRows, kColumns = Plain::kColumns;
  static constexpr int kStrips = Plain::kStrips, kFloats = Plain::kFloats;

  __device__ static void multiply(const Panel& panel, Corner at, float* shared, int part,
                                  int parts) {
    const int g = lane_id() / 4, q = lane_id() % 4;
    const int share = share_of(panel.k, parts);
    const int end = min(static_cast<int>(panel.k), (part + 1) * share);
    const Source source(panel, at.moved(g, 4 * g));

    Sums sums = {};
    unsigned least = ~0U;
    unsigned bits_of_a = 0, bits_of_b = 0;
    Group<float> fetched[kGroups];
    Group<Halves> groups[kGroups];
    // A step is multiplied while the next is on its way. The branches keep the compiler from
    // moving the loads behind the MMAs.
    int k = part * share;
#pragma unroll 1
    for (bool holding = false; holding || k < end; k += 16 * kGroups) {
      if (k < end) source.fetch(fetched, k + 4 * q, end);
      if (holding) {
#pragma unroll
        for (const auto& group : groups) add_group(group, sums);
      }
      holding = k < end;
      if (!holding) break;
#pragma unroll
      for (int i = 0; i < kGroups; ++i) {
        split(fetched[i], groups[i], least);
        bits_of_a |= bits_of(fetched[i].a), bits_of_b |= bits_of(fetched[i].b);
      }
    }

    float zero = 0;  // Or NaN, if a sum is not finite.
#pragma unroll
    for (int i = 0; i < kStrips * 4; ++i) {
      const float(&tiles)[4][4] = sums[i / 4];
      const float4 four{tiles[0][i % 4], tiles[1][i % 4], tiles[2][i % 4], tiles[3][i % 4]};
      zero = fmaf((four.x + four.y) + (four.z + four.w), 0, zero);
      const int place = strip_index(g + (i & 2) * 4, 8 * q + i % 2 * 4);
      *reinterpret_cast<float4*>(shared + i / 4 * kStripSize + place) = four;
    }
    __syncwarp();
    // A split keeps 23 bits, but an operand that only selects must give all 24.
    const bool selects = __all_sync(kAllLanes, (bits_of_a & kFraction) == 0) ||
                         __all_sync(kAllLanes, (bits_of_b & kFraction) == 0);
    if (selects || __any_sync(kAllLanes, isnan(zero) || least < rank_of(kLeastSplit))) {
      out_of_line([=, &panel] { Plain::multiply(panel, at, shared, part, parts); });
    }
  }

 private:
  /// The low half of a smaller value may be subnormal.
  static constexpr float kLeastSplit = 0x1p-103F;
  static constexpr unsigned kFraction = 0x7fffff;

  template <int kCount>
  __device__ static unsigned bits_of(const float (&fours)[kCount][4]) {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < 4 * kCount; ++i) bits |= __float_as_uint(fours[i / 4][i % 4]);
    return bits;
  }

  /// [strip][tile of 8 columns][place in the MMA's result]
  using Sums = float[kStrips][4][4];

  /// A lane's four depths: of rows g and g + 8 of each strip down, and of four columns of each
  /// strip across. Without kKMajor, b is fetched as [depth][column].
  template <class T>
  struct Group {
    T a[2 * kDown][4];
    T b[4 * kAcross][4];
  };

  /// Lines past the edge repeat the last ones, and their results are dropped.
  class Source {
   public:
    __device__ Source(const Panel& panel, Corner at)
        : m_panel(panel),
          m_a(panel.matrix_of(panel.a, at.matrix)),
          m_b(panel.matrix_of(panel.b, at.matrix)),
          m_row(at.row),
          m_column(at.column) {}

    __device__ void fetch(Group<float> (&groups)[kGroups], int k, int end) const {
      const int m = m_panel.m, n = m_panel.n;
#pragma unroll
      for (auto& group : groups) {
#pragma unroll
        for (int i = 0; i < 2 * kDown; ++i) {
          load(group.a[i], m_a, min(m_row + 8 * i, m - 1), k, k < end);
        }
#pragma unroll
        for (int i = 0; i < 4 * kAcross; ++i) {
          const int column =
              min(m_column + i / 4 * kStripColumns + (kKMajor ? i % 4 : 0), n - (kKMajor ? 1 : 4));
          load(group.b[i], m_b, kKMajor ? column : k + i % 4, kKMajor ? k : column, k < end);
        }
        k += 16;
      }
    }

   private:
    __device__ static void load(float (&to)[4], const Operand& operand, int row, int column,
                                bool inside) {
      to[0] = to[1] = to[2] = to[3] = 0;
      const float* const from = static_cast<const float*>(operand.data) +
                                std::int64_t{row} * static_cast<int>(operand.pitch) + column;
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %5, 0;\n"
          "  @p ld.global.L2::128B.v4.f32 {%0, %1, %2, %3}, [%4]; }"
          : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3])
          : "l"(from), "r"(static_cast<int>(inside)));
    }

    const Panel& m_panel;
    Operand m_a, m_b;
    int m_row, m_column;
  };

  struct Halves {
    unsigned high, low;
  };

  __device__ static Halves split(float x, unsigned& least) {
    least = min(least, rank_of(x));
    const unsigned high = (__float_as_uint(x) + 0x1000U) & 0xffffe000U;
    return {high, __float_as_uint(x - __uint_as_float(high))};
  }

  __device__ static void mma(float (&sums)[4], const Halves (&upper)[4], const Halves (&lower)[4],
                             const Halves (&b)[4], int k, bool low_a, bool low_b) {
    const auto half = [](const Halves& x, bool low) { return low ? x.low : x.high; };
    const std::uint32_t a[] = {half(upper[k], low_a), half(lower[k], low_a),
                               half(upper[k + 1], low_a), half(lower[k + 1], low_a)};
    mma_16x8x8_tf32(sums, a, half(b[k], low_b), half(b[k + 1], low_b));
  }

  __device__ static void split(const Group<float>& from, Group<Halves>& to, unsigned& least) {
#pragma unroll
    for (int i = 0; i < 8 * kDown; ++i) to.a[i / 4][i % 4] = split(from.a[i / 4][i % 4], least);
#pragma unroll
    for (int i = 0; i < 16 * kAcross; ++i) {
      const int tile = i / 4, k = i % 4;
      to.b[tile][k] = split(kKMajor ? from.b[tile][k] : from.b[tile / 4 * 4 + k][tile % 4], least);
    }
  }

  /// The tensor cores truncate what they add: start from zero, and take the small terms first.
  __device__ static void add_group(const Group<Halves>& group, Sums& sums) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int down = strip / kAcross * 2, across = strip % kAcross * 4;
      float recent[4][4] = {};
#pragma unroll
      for (int i = 0; i < 6; ++i) {
#pragma unroll
        for (int tile = 0; tile < 4; ++tile) {
          mma(recent[tile], group.a[down], group.a[down + 1], group.b[across + tile], i % 2 * 2,
              i / 2 == 0, i / 2 == 1);
        }
      }
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[strip][i / 4][i % 4] += recent[i / 4][i % 4];
    }
  }
};

}  // namespace warpsmith::detail::products
