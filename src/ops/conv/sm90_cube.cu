// Cubic filters on Hopper's tensor cores. A block marches through the planes of a tile, splits each
// into halves once, and multiplies it by the matrices of bands.cuh.
#include <algorithm>
#include <cuda/cmath>

#include "ops/common/ptx.cuh"
#include "ops/conv/bands.cuh"
#include "ops/conv/march.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

constexpr int kWidth = 32;
constexpr int kHeight = 16;

template <int kTaps_, int kChain_, int kResident_>
struct Cube {
  using Matrices = Bands<kTaps_, kTaps_, true>;
  static constexpr int kTaps = kTaps_;
  /// Steps whose main terms are summed in the tensor cores, which truncate as they add.
  static constexpr int kChain = kChain_;
  /// Blocks on a multiprocessor.
  static constexpr int kResident = kResident_;

  static constexpr int kMargin = Matrices::kMargin;
  static constexpr int kRows = kHeight + kTaps - 1;
  static constexpr int kQuadsAcross = (kWidth + 2 * kMargin) / 4;
  static constexpr int kPasses = cuda::ceil_div(kRows * kQuadsAcross, kBandThreads);
  /// An odd number of groups keeps 8 rows in distinct banks.
  static constexpr int kPitch = (kQuadsAcross / 2 | 1) * 8;

  /// Element [plane][i] is row `i / 2 * 8` and column `i % 2` from the thread's first output.
  using Sums = float[kTaps][4];

  struct alignas(128) Room {
    Matrices matrices;
    union {
      std::uint16_t halves[2][kRows][kPitch];
      float floats[kRows][kPitch];
      std::uint32_t taps[kTaps * kTaps * kTaps];  ///< What tap_word makes of them.
    };
    Range ranges[2][kBandThreads / 32];
  };
};

struct March {
  unsigned across;
  unsigned down;
  int planes;  ///< For a block.
  bool aligned;
  /// If null, a block's planes are those of the output, and it also reads the input around them.
  /// Otherwise they are those of the input, and it leaves here the sums that are still open.
  float* tails;
};

/// A thread's share of each plane of the tile and its border, on its way to shared memory.
template <class C>
class Share {
 public:
  __device__ Share(const Box<std::int64_t>& size, std::int64_t top, std::int64_t left) {
#pragma unroll
    for (int pass = 0; pass < C::kPasses; ++pass) {
      const std::int64_t y = top + row(pass) - C::kTaps / 2, x = left + column(pass) - C::kMargin;
      m_offsets[pass] = row(pass) * static_cast<int>(size.width) + column(pass);
      if (row(pass) < C::kRows && inside(y, size.height) && inside(x, size.width)) {
        m_exists |= (1U << min(size.width - x, std::int64_t{4})) - 1 << 4 * pass;
      }
    }
  }

  /// `corner` is the first element of the border.
  __device__ void load(const float* corner, bool plane_exists, bool aligned) {
    const unsigned exists = plane_exists ? m_exists : 0;
    if (aligned) {
#pragma unroll
      for (int pass = 0; pass < C::kPasses; ++pass) {
        const auto* const from = reinterpret_cast<const float4*>(corner + m_offsets[pass]);
        m_quads[pass] = exists >> 4 * pass & 1 ? __ldg(from) : float4{};
      }
    } else {
#pragma unroll
      for (int pass = 0; pass < C::kPasses; ++pass) {
        const auto at = [&](int i) {
          return exists >> (4 * pass + i) & 1 ? __ldg(corner + m_offsets[pass] + i) : 0;
        };
        m_quads[pass] = {at(0), at(1), at(2), at(3)};
      }
    }
  }

  __device__ Range range() const { return range_of(m_quads); }

  /// Calls `put(row, column, quad)`.
  template <class Put>
  __device__ void store(Put put) const {
#pragma unroll
    for (int pass = 0; pass < C::kPasses; ++pass) {
      if (has(pass)) put(row(pass), column(pass), m_quads[pass]);
    }
  }

 private:
  __device__ static int row(int pass) {
    return (pass * kBandThreads + threadIdx.x) / C::kQuadsAcross;
  }
  __device__ static int column(int pass) {
    return (pass * kBandThreads + threadIdx.x) % C::kQuadsAcross * 4;
  }
  __device__ static bool has(int pass) {
    return pass + 1 < C::kPasses || pass * kBandThreads + threadIdx.x < C::kRows * C::kQuadsAcross;
  }

  float4 m_quads[C::kPasses];
  int m_offsets[C::kPasses];
  unsigned m_exists = 0;  ///< A bit for each element.
};

/// A warp has 8 columns of the tile.
__device__ int own_row() { return threadIdx.x % 32 / 4; }
__device__ int own_column() { return threadIdx.x / 32 * 8 + threadIdx.x % 4 * 2; }

/// Adds the main terms of a plane to `sums`, and leaves the cross terms in `cross`.
template <class C>
__device__ void add_halves(typename C::Sums& sums, typename C::Sums& cross,
                           const typename C::Room& room, float unscale) {
  using M = typename C::Matrices;
  constexpr int kSteps = (M::kGroups + 1) / 2;
  const std::uint64_t low = room.matrices.descriptor(), high = low + 2 * kSteps * M::kGroupApart;
  const unsigned own = shared_address(&room.halves[0][threadIdx.x % 16][threadIdx.x / 32 * 8]);
  const auto offset = [](int group) {
    if (group == M::kGroups) group -= 1;  // It meets zeros.
    return 2 * (group / M::kGroupsAcross * C::kPitch + group % M::kGroupsAcross * 8);
  };
  typename C::Sums main;
#pragma unroll
  for (int first = 0; first < kSteps; first += C::kChain) {
    const int steps = min(C::kChain, kSteps - first);
    std::uint32_t x[C::kChain][2][4];
#pragma unroll
    for (int i = 0; i < 2 * steps; ++i) {
      const int group = 2 * (first + i / 2);
      const unsigned at = own + (threadIdx.x & 16 ? offset(group + 1) - offset(group) : 0);
      ldmatrix(x[i / 2][i % 2], at + offset(group) + i % 2 * unsigned{sizeof room.halves[0]});
    }
    cute::warpgroup_arrive();
    const auto step = [&](int i) { return (first + i) * 2 * M::kGroupApart; };
#pragma unroll
    for (int i = 0; i < steps; ++i) start_product(main, x[i][0], high + step(i), i > 0);
    cute::warpgroup_commit_batch();
#pragma unroll
    for (int i = 0; i < steps; ++i) {
      start_product(cross, x[i][0], low + step(i), first + i > 0);
      start_product(cross, x[i][1], high + step(i), true);
    }
    cute::warpgroup_commit_batch();
    finish_products(sums, main, cross, unscale);
  }
}

template <class C>
__global__ void __launch_bounds__(kBandThreads, C::kResident)
    cube_kernel(const Convolution job, const March march) {
  extern __shared__ __align__(128) std::byte bytes[];
  auto& room = *reinterpret_cast<typename C::Room*>(bytes);
  pdl_wait_then_trigger();
  constexpr int kReach = C::kTaps / 2;
  const Box<std::int64_t>& size = job.size;
  const unsigned band = blockIdx.x / march.across;
  const int front = band / march.down * march.planes;
  const std::int64_t top = std::int64_t{band % march.down} * kHeight;
  const std::int64_t left = std::int64_t{blockIdx.x % march.across} * kWidth;
  const std::int64_t area = size.height * size.width;
  const int depth = static_cast<int>(size.depth);
  const bool hands_over = march.tails != nullptr && front + march.planes < depth;
  const bool takes_over = march.tails != nullptr && front > 0;
  const int end = min(front + march.planes, depth) + (hands_over ? 0 : kReach);
  const int first_output = takes_over ? max(front - kReach, 0) : front;

  int plane = takes_over ? front : front - kReach;
  const float* corner = job.x + plane * area + (top - kReach) * size.width + left - C::kMargin;
  Share<C> share(size, top, left);
  share.load(corner, plane >= 0, march.aligned);
  const Range taps = room.matrices.build(job.filter, room.taps, room.ranges[1]);

  const std::int64_t own = (top + own_row()) * size.width + left + own_column();
  float* y = job.y + (plane - kReach) * area + own;
  const int rows = min(size.height - top, std::int64_t{kHeight}) - own_row();
  const int columns = min(size.width - left, std::int64_t{kWidth}) - own_column();
  const auto store = [&](float* pair, const float(&values)[4]) {
#pragma unroll
    for (int i = 0; i < 2; ++i, pair += 8 * size.width) {
      if (8 * i >= rows || columns <= 0) break;
      if (march.aligned) {
        *reinterpret_cast<float2*>(pair) = {values[2 * i], values[2 * i + 1]};
      } else {
        pair[0] = values[2 * i];
        if (columns > 1) pair[1] = values[2 * i + 1];
      }
    }
  };
  typename C::Sums sums = {};
#pragma unroll 1
  for (int turn = 0; plane < end; ++plane, y += area, turn ^= 1) {
    // After this, every warp is done with the last plane.
    const Range input = over_block(share.range(), room.ranges[turn]);
    const bool splits = splittable(input, taps);
    if (splits) {
      share.store([&](int row, int column, float4 quad) {
        store_split(&room.halves[0][row][column], &room.halves[1][row][column], quad,
                    Halves{input.scale()});
      });
    } else {
      share.store([&](int row, int column, float4 quad) {
        *reinterpret_cast<float4*>(&room.floats[row][column]) = quad;
      });
    }
    corner += area;
    share.load(corner, plane + 1 >= 0 && plane + 1 < min(depth, end), march.aligned);
    __syncthreads();

    float done[4];
    const auto move_on = [&](auto total) {
#pragma unroll
      for (int i = 0; i < 4 * C::kTaps; ++i) {
        (i < 4 ? done[i] : sums[i / 4 - 1][i % 4]) = total(i / 4, i % 4);
      }
#pragma unroll
      for (float& sum : sums[C::kTaps - 1]) sum = 0;
    };
    if (splits) {
      const float unscale = Range::power_of_two(input.excess() + taps.excess());
      typename C::Sums cross;
      add_halves<C>(sums, cross, room, unscale);
      move_on([&](int j, int i) { return fmaf(cross[j][i], unscale / kLowScale, sums[j][i]); });
    } else {
      const int filter_rows = input.all_zero() && taps.finite() ? 0 : C::kTaps;
#pragma unroll 1
      for (int u = 0; u < filter_rows; ++u) {
        room.matrices.add_floats(sums, u, &room.floats[own_row() + u][own_column()], 8 * C::kPitch);
      }
      move_on([&](int j, int i) { return sums[j][i]; });
    }

    if (plane - kReach >= first_output) store(y, done);
  }
  if (!hands_over) return;
  y = march.tails + band / march.down * (C::kTaps - 1) * area + own;
#pragma unroll
  for (int open = 0; open < C::kTaps - 1; ++open, y += area) store(y, sums[open]);
}

constexpr int kAddingThreads = 256;
constexpr int kTogether = 4;

/// Adds to each output what the blocks before its own left open, nearest first.
__global__ void __launch_bounds__(kAddingThreads)
    add_tails_kernel(float* y, const float* tails, const int area, const int depth,
                     const int planes, const int side) {
  const int across = cuda::ceil_div(area, kTogether * kAddingThreads);
  const int plane = blockIdx.x / across, last_input = plane + side / 2;
  const int first = blockIdx.x % across * kTogether * kAddingThreads + threadIdx.x;
  const int owner = min(last_input, depth - 1) / planes;
  pdl_wait_then_trigger();
  if (owner == 0 || last_input - owner * planes >= side - 1) return;
  float sums[kTogether];
  y += std::int64_t{plane} * area + first;
#pragma unroll
  for (int i = 0; i < kTogether; ++i) {
    sums[i] = first + i * kAddingThreads < area ? y[i * kAddingThreads] : 0;
  }
  for (int block = owner - 1, open = last_input - owner * planes; block >= 0 && open < side - 1;
       --block, open += planes) {
    const float* const tail = tails + std::int64_t{block * (side - 1) + open} * area + first;
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      sums[i] += first + i * kAddingThreads < area ? tail[i * kAddingThreads] : 0;
    }
  }
#pragma unroll
  for (int i = 0; i < kTogether; ++i) {
    if (first + i * kAddingThreads < area) y[i * kAddingThreads] = sums[i];
  }
}

template <class C>
bool try_side(const Call& call, const Convolution& job) {
  if (job.taps.width != C::kTaps || job.taps.height != C::kTaps || job.taps.depth != C::kTaps) {
    return false;
  }
  const KernelQueue queue(call.op, call.stream);
  const std::int64_t across = cuda::ceil_div(job.size.width, kWidth);
  const std::int64_t down = cuda::ceil_div(job.size.height, kHeight);
  const int depth = static_cast<int>(job.size.depth);
  const auto length = [&](int overhead) {
    return march_length(across * down, depth, overhead, queue.multiprocessors(), C::kResident);
  };
  // A short march would spend much of its time on the planes around its own.
  constexpr int kPlanesToStart = 3;
  const int alone = length(kPlanesToStart + C::kTaps - 1);
  const bool shares = alone < 4 * C::kTaps;
  const int planes = shares ? length(kPlanesToStart) : alone;
  const int parts = cuda::ceil_div(depth, planes);
  const std::int64_t area = job.size.height * job.size.width;
  const Scratch tails =
      queue.scratch(shares ? sizeof(float) * (parts - 1) * (C::kTaps - 1) * area : 0);
  const March march{static_cast<unsigned>(across), static_cast<unsigned>(down), planes,
                    rows_aligned(job.x, job.size.width) && rows_aligned(job.y, job.size.width),
                    static_cast<float*>(tails.data())};
  queue.launch(cube_kernel<C>, {across * down * parts, kBandThreads, sizeof(typename C::Room)}, job,
               march);
  if (march.tails != nullptr) {
    queue.launch_dependent(
        add_tails_kernel,
        {depth * cuda::ceil_div(area, kTogether * kAddingThreads), kAddingThreads}, job.y,
        march.tails, static_cast<int>(area), depth, planes, C::kTaps);
  }
  return true;
}

}  // namespace

bool try_cube(const Call& call, const Convolution& job) {
  // Offsets within a patch, and planes, are counted in an int.
  constexpr std::int64_t kMostExtent = 1 << 25;
  constexpr std::int64_t kLeastForNarrow = 1 << 18;
  if (job.taps.depth < 7 || (job.taps.depth <= 9 && job.size.count() < kLeastForNarrow) ||
      std::max(job.size.width, job.size.depth) > kMostExtent || !device_info(call.op).hopper) {
    return false;
  }
  return try_side<Cube<7, 4, 3>>(call, job) || try_side<Cube<9, 2, 3>>(call, job) ||
         try_side<Cube<11, 4, 2>>(call, job) || try_side<Cube<13, 4, 1>>(call, job);
}

}  // namespace warpsmith::detail::conv
