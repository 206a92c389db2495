// The two products of attention by mma.sync, for any width and any range of values.
//
// Each of a block's four warps owns 16 rows, which it reads through L1. The other operand streams
// through shared memory in squares. FP32 is split into two TF32 values, of which three products are
// taken. The tensor cores truncate as they add, so their sums start from zero every 32 terms.
#pragma once

#include "ops/attention/hiding.cuh"

namespace warpsmith::detail::attention {

inline constexpr int kSquareThreads = 128;
/// A thread's part of a warp's 16 x kSide sums.
inline constexpr int kOwn = kSide / 2;

/// Rows of 16-byte pieces. The spare piece puts eight neighbouring rows in different banks.
template <class T>
struct Square {
  static constexpr int kPerPiece = 16 / sizeof(T), kPieces = kSide / kPerPiece;

  uint4 rows[kSide][kPieces + 1];
};

__host__ __device__ constexpr int squares_in(int width) { return (width + kSide - 1) / kSide; }

/// One head of an array, from some column on.
template <class T>
struct Source {
  __device__ Source from_square(int square) const {
    return {data + square * kSide, pitch, columns - square * kSide};
  }

  const T* data;
  std::int64_t pitch;
  int columns;
};

/// For each kSide rows from `start` to `end`, it brings `slots` squares, which `locate(slot)` gives
/// the Source of. Rows outside the span become zeros. The whole block makes every call.
template <class T, class Locate>
class SquareStream {
 public:
  static constexpr int kStages = sizeof(T) == 4 ? 4 : 6;

  __device__ SquareStream(Square<T>* ring, const Span& span, int start, int end, int slots,
                          Locate locate)
      : m_ring(ring),
        m_locate(locate),
        m_first(span.first),
        m_end(end),
        m_slots(slots),
        m_row(start) {
    __syncthreads();
#pragma unroll 1
    for (int stage = 0; stage + 1 < kStages; ++stage) fetch(stage);
  }

  /// It lasts until the next call.
  __device__ const Square<T>& next() {
    cp_async_wait<kStages - 2>();
    __syncthreads();
    fetch(m_stage);
    m_stage = m_stage + 1 == kStages ? 0 : m_stage + 1;
    return m_ring[m_stage];
  }

 private:
  __device__ void fetch(int stage) {
    constexpr int kPieces = Square<T>::kPieces, kAtOnce = kSquareThreads / kPieces;
    if (m_row < m_end) {
      const Source<T> source = m_locate(m_slot);
      const int piece = threadIdx.x % kPieces, column = piece * Square<T>::kPerPiece;
      const int first = threadIdx.x / kPieces, row = m_row + first;
      const T* from = source.data + row * source.pitch + column;
#pragma unroll
      for (int i = 0; i < kSide; i += kAtOnce, from += kAtOnce * source.pitch) {
        const bool inside = column < source.columns && row + i >= m_first && row + i < m_end;
        cp_async_16(__cvta_generic_to_shared(&m_ring[stage].rows[first + i][piece]),
                    inside ? from : source.data, inside ? 16 : 0);
      }
      if (++m_slot == m_slots) m_slot = 0, m_row += kSide;
    }
    cp_async_commit();
  }

  Square<T>* m_ring;
  Locate m_locate;
  int m_first, m_end, m_slots, m_row;
  int m_slot = 0, m_stage = kStages - 1;
};

template <class T>
inline constexpr std::size_t kRingBytes = SquareStream<T, int>::kStages * sizeof(Square<T>);

/// Sums of products with a warp's 16 rows, four to a thread for each 8 columns.
template <class T, int N>
class Products {
 public:
  /// `a` is an MMA's first operand, and `b(i)` gives the second one for sums 4 i to 4 i + 3.
  template <class B>
  __device__ void add(const std::uint32_t (&a)[4], B b) {
    if constexpr (sizeof(T) == 2) {
#pragma unroll
      for (int i = 0; i < N / 4; ++i) {
        mma_16x8x16<std::is_same_v<T, __nv_bfloat16>>(m_high + 4 * i, a, b(i).x, b(i).y);
      }
    } else {
      // The tensor cores drop the bits past TF32's. Rounding one side keeps what is lost unbiased.
      std::uint32_t high[4], low[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) high[i] = (a[i] + 0x1000) & kTf32, low[i] = less(a[i], high[i]);
#pragma unroll
      for (int i = 0; i < N / 4; ++i) {
        const uint2 whole = b(i), cut{whole.x & kTf32, whole.y & kTf32};
        mma_16x8x8_tf32(m_low + 4 * i, low, cut.x, cut.y);
        mma_16x8x8_tf32(m_high + 4 * i, high, cut.x, cut.y);
        mma_16x8x8_tf32(m_low + 4 * i, high, less(whole.x, cut.x), less(whole.y, cut.y));
      }
    }
  }

  /// In FP32, adds the large terms so far to `totals`, and starts them again.
  __device__ void round_into(float (&totals)[N]) {
#pragma unroll
    for (int i = 0; sizeof(T) == 4 && i < N; ++i) totals[i] += m_high[i], m_high[i] = 0;
  }

  /// An infinity leaves NaN in the small terms, and the right answer in the large ones.
  __device__ void finish_into(float (&totals)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      totals[i] += m_high[i];
      if (sizeof(T) == 4 && fabsf(totals[i]) < INFINITY) totals[i] += m_low[i];
    }
  }

 private:
  static constexpr std::uint32_t kTf32 = 0xffffe000U;

  __device__ static std::uint32_t less(std::uint32_t x, std::uint32_t y) {
    return __float_as_uint(__uint_as_float(x) - __uint_as_float(y));
  }

  float m_high[N] = {}, m_low[N] = {};
};

/// The dot products of a thread's two `rows`, of that width, with those of the stream's next
/// squares. A warp that is not `active` only keeps in step.
template <class T, class Stream>
__device__ void take_dots(float (&dots)[kOwn], const T* const (&rows)[2], int width, Stream& stream,
                          bool active) {
  constexpr int kPerPiece = Square<T>::kPerPiece;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) dots[i] = 0;
#pragma unroll 1
  for (int column = 0; column < width; column += kSide) {
    const Square<T>& square = stream.next();
    if (!active) continue;
    Products<T, kOwn> products;
    // The order of the terms is free, so a lane takes whole pieces.
#pragma unroll
    for (int turn = 0; turn < Square<T>::kPieces / 4; ++turn) {
      if (column + turn / 2 * 8 * kPerPiece >= width) break;
      if (turn == 2) products.round_into(dots);
      const int piece = turn / 2 * 8 + lane % 4 * 2 + turn % 2, at = column + piece * kPerPiece;
      const auto own = [&](int half) {
        return at < width ? __ldg(reinterpret_cast<const uint4*>(rows[half] + at)) : uint4{};
      };
      const uint4 upper = own(0), lower = own(1);
      uint4 others[kOwn / 4];
#pragma unroll
      for (int i = 0; i < kOwn / 4; ++i) others[i] = square.rows[8 * i + lane / 4][piece];
      products.add({upper.x, lower.x, upper.y, lower.y},
                   [&](int i) { return uint2{others[i].x, others[i].y}; });
      products.add({upper.z, lower.z, upper.w, lower.w},
                   [&](int i) { return uint2{others[i].z, others[i].w}; });
    }
    products.finish_into(dots);
  }
}

/// A thread's part of weighted sums of the rows of squares.
template <class T>
struct RowSums {
  /// Sum i is in row `half_of(i)` of the thread's two, and in this column.
  __device__ static int column(int i) {
    const int quarter = threadIdx.x % 4;
    if constexpr (sizeof(T) == 4) return i / 16 * 32 + 8 * quarter + i % 2 * 4 + i % 16 / 4;
    return column_of(i) + 2 * quarter;
  }

  /// Multiplies the sums by `decay`, and adds the first `columns` of the square's rows times
  /// `weights`. If it `hides` any, `sees(half, j)` says whether row j counts.
  template <class Sees>
  __device__ void add(const float (&weights)[kOwn], const float (&decay)[2],
                      const Square<T>& square, int columns, bool hides, Sees sees) {
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      if (32 * part >= columns) break;
      float terms[kOwn / 2];
      multiply(terms, weights, square, part);
      if (hides && !all_finite(terms)) multiply_seen(terms, weights, square, part, sees);
#pragma unroll
      for (int i = 0; i < kOwn / 2; ++i) {
        float& sum = values[part * kOwn / 2 + i];
        sum = fmaf(sum, decay[half_of(i)], terms[i]);
      }
    }
  }

  /// Writes one of the thread's two rows, times `factor`.
  __device__ void store(int half, T* row, int columns, float factor) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (half_of(i) != half || column(i) >= columns) continue;
      if constexpr (sizeof(T) == 4) {
        if (i % 16 >= 4) continue;
        *reinterpret_cast<float4*>(row + column(i)) = {values[i] * factor, values[i + 4] * factor,
                                                       values[i + 8] * factor,
                                                       values[i + 12] * factor};
      } else if (i % 2 == 0) {
        *reinterpret_cast<std::uint32_t*>(row + column(i)) =
            round_pair<T>(values[i] * factor, values[i + 1] * factor);
      }
    }
  }

  float values[kOwn] = {};

 private:
  __device__ static void multiply(float (&terms)[kOwn / 2], const float (&weights)[kOwn],
                                  const Square<T>& square, int part) {
    const int lane = threadIdx.x % 32;
    Products<T, kOwn / 2> products;
#pragma unroll
    for (int i = 0; i < kOwn / 2; ++i) terms[i] = -0.0F;  // Adding to this takes no instruction.
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < kOwn; i += 4) {
        if (i == kOwn / 2) products.round_into(terms);
        const auto weight = [&](int j) { return __float_as_uint(weights[i + j]); };
        const int row = column_of(i) + lane % 4 * 2, piece = 8 * part + lane / 4;
        const uint4 even = square.rows[row][piece], odd = square.rows[row + 1][piece];
        const uint2 pairs[] = {{even.x, odd.x}, {even.y, odd.y}, {even.z, odd.z}, {even.w, odd.w}};
        products.add({weight(0), weight(2), weight(1), weight(3)}, [&](int j) { return pairs[j]; });
      }
    } else {
#pragma unroll
      for (int i = 0; i < kOwn; i += 8) {
        const auto pair = [&](int j) { return round_pair<T>(weights[i + j], weights[i + j + 1]); };
        std::uint32_t words[2][4];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const uint4& start = square.rows[2 * i + lane % 16][4 * part + 2 * j + lane / 16];
          ldmatrix<true>(words[j], __cvta_generic_to_shared(&start));
        }
        products.add({pair(0), pair(2), pair(4), pair(6)}, [&](int j) {
          return uint2{words[j / 2][j % 2 * 2], words[j / 2][j % 2 * 2 + 1]};
        });
      }
    }
    products.finish_into(terms);
  }

  /// Without the tensor cores, on which a hidden row's NaN would count in spite of its weight of 0.
  template <class Sees>
  __device__ static void multiply_seen(float (&terms)[kOwn / 2], const float (&weights)[kOwn],
                                       const Square<T>& square, int part, Sees sees) {
    volatile float indexed[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) indexed[i] = weights[i], terms[i / 2] = 0;
#pragma unroll 1
    for (int j = 0; j < kSide; ++j) {
      const T* const row = reinterpret_cast<const T*>(square.rows[j]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float own = indexed[j / 8 * 4 + 2 * half + j % 2];
        const float weight = __shfl_sync(kWholeWarp, own, j % 8 / 2, 4);
        if (!sees(half, j)) continue;
#pragma unroll
        for (int i = 0; i < kOwn / 2; ++i) {
          if (half_of(i) != half) continue;
          terms[i] = fmaf(weight, static_cast<float>(row[32 * part + column(i)]), terms[i]);
        }
      }
    }
  }
};

}  // namespace warpsmith::detail::attention
