// Square filters on Hopper's tensor cores. A block marches down a strip of the image, and
// multiplies each row by the matrices of bands.cuh. A few rows at a time are scaled and split into
// halves.
#include "ops/common/ptx.cuh"
#include "ops/conv/bands.cuh"
#include "ops/conv/march.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

constexpr int kWidth = 4 * kBandThreads;

template <int kTaps_, int kRows_, int kResident_>
struct Strip {
  using Matrices = Bands<kTaps_, 1, false>;
  static constexpr int kTaps = kTaps_;
  /// Of a patch.
  static constexpr int kRows = kRows_;
  /// Blocks on a multiprocessor.
  static constexpr int kResident = kResident_;
  static constexpr int kMargin = Matrices::kMargin;
  static constexpr int kPitch = kWidth + 2 * kMargin;

  /// Element [row][i] is `i / 2 * 64 + i % 2` columns from the thread's first output.
  using Sums = float[kTaps][4];

  struct Room {
    Matrices matrices;
    union {
      std::uint16_t halves[kRows][2][kPitch];
      float floats[kRows][kPitch];
      std::uint32_t taps[Matrices::kCount];
    };
    WarpRanges ranges[2];
  };
};

struct March {
  unsigned across;
  int rows;  ///< Of output, for a block.
  bool aligned;
};

/// A thread's share of a patch, on its way to shared memory: a quad of each row, and for the first
/// few threads one of the columns left over.
template <class S>
class Share {
 public:
  /// `left` is the patch's first column.
  __device__ Share(const Convolution& job, std::int64_t left, bool aligned)
      : m_first(job.x + left), m_width(job.size.width), m_aligned(aligned) {
    const auto count = [&](int column) -> int {
      return inside(left + column, m_width) ? min(m_width - left - column, std::int64_t{4}) : 0;
    };
    m_counts[0] = count(column(0));
    m_counts[1] = has(S::kRows) ? count(column(S::kRows)) : 0;
  }

  /// Rows outside [0, end) are zeros.
  __device__ void load(int top, int end) {
    const float* const corner = m_first + top * m_width;
    const auto for_each = [&](auto read) {
#pragma unroll
      for (int i = 0; i <= S::kRows; ++i) {
        const bool exists = static_cast<unsigned>(top + row(i)) < end;
        m_quads[i] =
            read(corner + row(i) * m_width + column(i), exists ? m_counts[i / S::kRows] : 0);
      }
    };
    if (m_aligned) {
      for_each([](const float* from, int count) {
        return count > 0 ? __ldg(reinterpret_cast<const float4*>(from)) : float4{};
      });
    } else {
      for_each([](const float* from, int count) {
        const auto at = [&](int i) { return i < count ? __ldg(from + i) : 0; };
        return float4{at(0), at(1), at(2), at(3)};
      });
    }
  }

  __device__ Range range() const { return range_of(m_quads); }

  /// Calls `put(row, column, quad)`.
  template <class Put>
  __device__ void store(Put put) const {
#pragma unroll
    for (int i = 0; i <= S::kRows; ++i) {
      if (has(i)) put(row(i), column(i), m_quads[i]);
    }
  }

 private:
  static constexpr int kQuadsOver = S::kMargin / 2;

  __device__ static bool has(int i) { return i < S::kRows || threadIdx.x < S::kRows * kQuadsOver; }
  __device__ static int row(int i) { return i < S::kRows ? i : threadIdx.x / kQuadsOver; }
  __device__ static int column(int i) {
    return i < S::kRows ? 4 * threadIdx.x : kWidth + threadIdx.x % kQuadsOver * 4;
  }

  float4 m_quads[S::kRows + 1];
  const float* m_first;
  std::int64_t m_width;
  int m_counts[2];  ///< Columns of the image in either kind of quad.
  bool m_aligned;
};

/// A warp has 128 columns of the strip.
__device__ int own_column() { return threadIdx.x / 32 * 128 + threadIdx.x % 32 * 2; }

/// The rows of output that are open, and where the oldest goes.
template <class S>
struct Outputs {
  /// Makes `total(row, i)` of each sum, stores the oldest row, and opens a new one.
  template <class Total>
  __device__ void move_on(Total total) {
    float done[4];
#pragma unroll
    for (int i = 0; i < 4 * S::kTaps; ++i) {
      (i < 4 ? done[i] : sums[i / 4 - 1][i % 4]) = total(i / 4, i % 4);
    }
#pragma unroll
    for (float& sum : sums[S::kTaps - 1]) sum = 0;
    if (activation != Activation::none) {
#pragma unroll
      for (float& sum : done) sum = activate(activation, sum);
    }
    const int count = static_cast<unsigned>(row) < rows ? columns : 0;
    if (aligned) {
      if (count > 0) *reinterpret_cast<float2*>(y) = {done[0], done[1]};
      if (count > 64) *reinterpret_cast<float2*>(y + 64) = {done[2], done[3]};
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i / 2 * 64 + i % 2 < count) y[i / 2 * 64 + i % 2] = done[i];
      }
    }
    ++row;
    y += width;
  }

  float* y;
  std::int64_t width;
  int row;  ///< Counted from the block's first.
  int rows;
  int columns;  ///< From the thread's first to the end of the strip.
  bool aligned;
  Activation activation;
  typename S::Sums sums = {};
};

/// A row's groups of high halves and then of low halves, taken in pairs, meet the matrices' low and
/// then high halves for the cross terms. The first pairs also meet the high ones.
template <class S>
__device__ void add_halves(Outputs<S>& outputs, const typename S::Room& room, float unscale) {
  using M = typename S::Matrices;
  constexpr int kGroups = M::kGroups;
  const std::uint64_t low = room.matrices.descriptor(), high = low + kGroups * M::kGroupApart;
  unsigned addresses[kGroups];
#pragma unroll
  for (int pair = 0; pair < kGroups; ++pair) {
    const int group = 2 * pair + threadIdx.x / 16 % 2;
    const int column = threadIdx.x / 32 * 128 + (threadIdx.x % 16 + group % kGroups) * 8;
    addresses[pair] = shared_address(&room.halves[0][group / kGroups][column]);
  }
  std::uint32_t x[2][kGroups][4];
  typename S::Sums main, cross;
  const auto start_main = [&](int row) {
#pragma unroll
    for (int pair = 0; pair < kGroups; ++pair) {
      ldmatrix(x[row % 2][pair], addresses[pair] + row * unsigned{sizeof room.halves[0]});
    }
    cute::warpgroup_arrive();
#pragma unroll
    for (int pair = 0; 2 * pair < kGroups; ++pair) {
      start_product(main, x[row % 2][pair], high + 2 * pair * M::kGroupApart, pair > 0);
    }
    cute::warpgroup_commit_batch();
  };

  // Each kind of term is added while the tensor cores work on the other.
  start_main(0);
#pragma unroll
  for (int row = 0; row < S::kRows; ++row) {
    cute::warpgroup_arrive();
#pragma unroll
    for (int pair = 0; pair < kGroups; ++pair) {
      start_product(cross, x[row % 2][pair], low + 2 * pair * M::kGroupApart, pair > 0);
    }
    cute::warpgroup_commit_batch();
    cute::warpgroup_wait<1>();
    fence_operands(main);
    add_scaled(outputs.sums, main, unscale);
    fence_operands(outputs.sums);
    if (row + 1 < S::kRows) {
      start_main(row + 1);
      cute::warpgroup_wait<1>();
    } else {
      cute::warpgroup_wait<0>();
    }
    fence_operands(cross);
    outputs.move_on(
        [&](int j, int i) { return fmaf(cross[j][i], unscale / kLowScale, outputs.sums[j][i]); });
    fence_operands(outputs.sums);
  }
}

template <class S>
__global__ void __launch_bounds__(kBandThreads, S::kResident)
    strip_kernel(const Convolution job, const March march) {
  __shared__ typename S::Room room;
  constexpr int kReach = S::kTaps / 2;
  const int height = static_cast<int>(job.size.height);
  const int first = blockIdx.x / march.across * march.rows;
  const std::int64_t left = std::int64_t{blockIdx.x % march.across} * kWidth;
  const int rows = min(march.rows, height - first);
  const int end = first + rows + kReach;

  Share<S> share(job, left - S::kMargin, march.aligned);
  share.load(first - kReach, min(end, height));
  const Range taps = room.matrices.build(job.filter, room.taps, room.ranges[1]);
  Outputs<S> outputs{
      .y = job.y + (first - 2 * kReach) * job.size.width + left + own_column(),
      .width = job.size.width,
      .row = -2 * kReach,
      .rows = rows,
      .columns = static_cast<int>(min(job.size.width - left, std::int64_t{kWidth})) - own_column(),
      .aligned = march.aligned,
      .activation = job.activation};

#pragma unroll 1
  for (int top = first - kReach, turn = 0; top < end; top += S::kRows, turn ^= 1) {
    // After this, every warp is done with the last patch.
    const Range input = over_block(share.range(), room.ranges[turn]);
    const bool splits = splittable(input, taps);
    if (splits) {
      share.store([&](int row, int column, float4 quad) {
        store_split(&room.halves[row][0][column], &room.halves[row][1][column], quad,
                    Halves{input.scale()});
      });
    } else {
      share.store([&](int row, int column, float4 quad) {
        *reinterpret_cast<float4*>(&room.floats[row][column]) = quad;
      });
    }
    share.load(top + S::kRows, min(end, height));
    __syncthreads();

    if (splits) {
      add_halves(outputs, room, Range::power_of_two(input.excess() + taps.excess()));
      continue;
    }
#pragma unroll 1
    for (const auto& row : room.floats) {
      if (!input.all_zero() || !taps.finite())
        room.matrices.add_floats(outputs.sums, 0, row + own_column(), 64);
      outputs.move_on([&](int j, int i) { return outputs.sums[j][i]; });
    }
  }
}

template <class S>
bool try_side(const Call& call, const Convolution& job) {
  if (job.taps.width != S::kTaps || job.taps.height != S::kTaps) return false;
  const KernelQueue queue(call.op, call.stream);
  const std::int64_t across = cuda::ceil_div(job.size.width, kWidth);
  const int height = static_cast<int>(job.size.height);
  const int least =
      march_length(across, height, S::kTaps + S::kRows, queue.multiprocessors(), S::kResident);
  const int rows = cuda::round_up(least + S::kTaps - 1, S::kRows) - (S::kTaps - 1);
  const March march{static_cast<unsigned>(across), rows,
                    rows_aligned(job.x, job.size.width) && rows_aligned(job.y, job.size.width)};
  queue.launch(strip_kernel<S>, {across * cuda::ceil_div(height, rows), kBandThreads}, job, march);
  return true;
}

}  // namespace

bool try_strip(const Call& call, const Convolution& job) {
  // A smaller image makes the marches too short, and a narrow one leaves much of a strip empty.
  const std::int64_t least = job.taps.width > 7 ? 1 << 22 : 1 << 23;
  if (job.size.depth != 1 || job.taps.depth != 1 || job.size.count() < least ||
      4 * job.size.width < 3 * cuda::round_up(job.size.width, kWidth) ||
      job.size.height > 1 << 30 || !device_info(call.op).hopper) {
    return false;
  }
  if (job.size.count() < 2 * least && try_side<Strip<13, 4, 2>>(call, job)) return true;
  return try_side<Strip<7, 8, 3>>(call, job) || try_side<Strip<9, 8, 2>>(call, job) ||
         try_side<Strip<11, 8, 2>>(call, job) || try_side<Strip<13, 8, 2>>(call, job);
}

}  // namespace warpsmith::detail::conv
