// The Hopper product of a tall, shallow FP32 a. Splitting it beforehand would write it out and read
// it again, which for such a shape takes a third as long as the product. Here a block takes 128
// whole rows into shared memory, each warp splits its 16 where they lie, and they stay while all of
// b, which was split beforehand, streams past them.
//
// The operands have a ring and a TMA thread each. A stage is 32 steps of k.
#include "ops/common/ptx.cuh"
#include "ops/matmul/resident.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kSide = 128;
constexpr int kStep = step_depth(Format::f32);
constexpr int kStagesA = kTallDepth / kStep, kStagesB = 4;
constexpr int kStageBytes = kSide * kLineBytes;
constexpr int kConsumerWarps = 8;
constexpr int kThreads = 384;

struct Storage {
  Staging staging[kConsumerWarps];
  unsigned char a[kStagesA][kStageBytes], b[kStagesB][kStageBytes];
  Ring<kStagesA>::Barriers a_barriers;
  Ring<kStagesB>::Barriers b_barriers;
  LineScale facts[kSide];
  int peaks[kSide];
};
static_assert(sizeof(Storage) <= 227 << 10);

/// A warp's rows of a, in as many stages as the product has steps.
class Rows {
 public:
  __device__ Rows(Storage& shared, int steps)
      : m_shared(shared), m_ring(shared.a_barriers), m_tiles(shared.b_barriers), m_steps(steps) {}

  /// Waits for the next rows, splits them, and notes their facts. Two lanes share a row.
  __device__ void split() {
    m_first = m_ring.wait();
    LineSurvey survey;
    int highest = 0;  // The step of this lane's peak.
#pragma unroll 1
    for (int step = 0; step < m_steps; ++step) {
      if (step > 0) m_ring.wait();
      const Half half = read(step);
      const unsigned before = survey.peak;
      survey.add(half.runs[0]), survey.add(half.runs[1]);
      if (survey.peak > before) highest = step;
    }
    survey.add_lane(kStripRows);
    const LineSplit line(survey.peak);

    const Half around = read(highest);
    const int first_run = lane_id() / kStripRows * 2;
    int peak = 0;
#pragma unroll
    for (int run = 0; run < 2; ++run) {
      const int place = line.find_peak(around.runs[run]);
      if (place >= 0) peak = highest * kStep + (first_run + run) * kSplitRun + place;
    }

    unsigned small = 0;
#pragma unroll 1
    for (int step = 0; step < m_steps; ++step) {
      const Half half = read(step);
      __syncwarp();
#pragma unroll
      for (int run = 0; run < 2; ++run) {
        const int his = first_run + run;
        small += line.write(half.runs[run], piece(step, his), piece(step, his + 4));
      }
    }
    cutlass::arch::fence_view_async_shared();  // The tensor cores read them, and then TMA writes.
    small += __shfl_xor_sync(kAllLanes, small, kStripRows);
    peak = max(peak, __shfl_xor_sync(kAllLanes, peak, kStripRows));
    if (lane_id() < kStripRows) {
      m_shared.facts[row()] = line.facts(survey.nonzeros, small);
      m_shared.peaks[row()] = peak;
    }
    holds_in_group();
  }

  /// The product with the next tile of b. The rows are given back with the `last`.
  __device__ Unsettled multiply(const Panel& panel, int group, bool last, Slab<kSide>& slab) {
    const int top = threadIdx.x / 32 * kStripRows, column = slab.at.column;
    const Tile<> a(m_shared.a[0] + group * 64 * kLineBytes), b(m_shared.b);
    const std::uint32_t source = address_of(m_shared.a, row(), lane_id() / kStripRows);
    prefetch_to_l1(panel.b_facts + column + lane_id() * 4);
    SplitSums<kSide / 2> sums;
    __builtin_assume(m_steps > 0);
#pragma unroll 1
    for (int step = 0; step < m_steps; ++step) {
      const unsigned offset = stage(step) * kStageBytes;
      sums.add(source + offset, a + offset, b + m_tiles.wait() * kStageBytes, slab.sums, [&] {
        m_tiles.release();
        if (last) m_ring.release();
      });
    }
    sums.close(slab.sums);
    return Unsettled::of({m_shared.facts + top,
                          panel.b_facts + column,
                          m_shared.peaks + top,
                          panel.b_peaks + column,
                          {}},
                         slab.sums, sums.recent);
  }

 private:
  /// A lane's part of a step.
  struct alignas(16) Half {
    float runs[2][kSplitRun];
  };

  __device__ static int row() { return threadIdx.x / 32 * kStripRows + lane_id() % kStripRows; }
  __device__ unsigned stage(unsigned step) const { return (m_first + step) % kStagesA; }

  /// 16 bytes of this lane's row.
  __device__ uint4* piece(int step, int index) const {
    return reinterpret_cast<uint4*>(m_shared.a) + (stage(step) * kSide + row()) * 8 +
           (index ^ row() % 8);
  }

  __device__ Half read(int step) const {
    Half half;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      reinterpret_cast<uint4*>(&half)[i] = *piece(step, lane_id() / kStripRows * 4 + i);
    }
    return half;
  }

  Storage& m_shared;
  Ring<kStagesA> m_ring;
  Ring<kStagesB> m_tiles;
  int m_steps, m_first = 0;
};

using MapA = TileMap<4, kSide>;
using MapB = TileMap<2, kSide>;

__global__ __launch_bounds__(kThreads, 1) void tall_product(const __grid_constant__ MapA a,
                                                            const __grid_constant__ MapB b,
                                                            const __grid_constant__ SlabStore store,
                                                            const __grid_constant__ Panel panel) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage*>(bytes);
  if (threadIdx.x == 0) a.prefetch(), shared.a_barriers.prepare();
  if (threadIdx.x == 32) b.prefetch(), shared.b_barriers.prepare();
  __syncthreads();
  const int warp = cutlass::canonical_warp_idx_sync();
  const int steps = ceil_div(static_cast<int>(panel.k), kStep);
  const auto for_each_band = [&](auto f) {
#pragma unroll 1
    for (int row = blockIdx.x * kSide; row < panel.m; row += gridDim.x * kSide) f(row);
  };
  const auto push_steps = [&](auto& ring, const auto& map, auto& stages, int line) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ring.push(kStageBytes, [&](int stage, std::uint64_t* full) {
        map.load(stages[stage], full, {}, line, step);
      });
    }
  };

  if (warp < kConsumerWarps) {
    cutlass::arch::warpgroup_reg_alloc<240>();
    Rows rows(shared, steps);
    pdl_trigger_then_wait();
    int row = blockIdx.x * kSide, column = -kSide;
    const auto advance = [&] {
      column += kSide;
      if (column >= panel.n) column = 0, row += gridDim.x * kSide;
      return row < panel.m;
    };
    multiply_tiles<kSide>(panel, store, shared.staging, advance, [&](Slab<kSide>& slab) {
      if (column == 0) rows.split();
      slab = {{0, row + warp * kStripRows, column}, {}};
      prefetch_strips(panel, slab.at, kSide);
      return rows.multiply(panel, warp / 4, column + kSide >= panel.n, slab);
    });
  } else {
    cutlass::arch::warpgroup_reg_dealloc<24>();
    pdl_trigger_then_wait();
    if (warp == kConsumerWarps && cute::elect_one_sync()) {
      Ring<kStagesA> ring(shared.a_barriers);
      for_each_band([&](int row) { push_steps(ring, a, shared.a, row); });
    } else if (warp == kConsumerWarps + 1 && cute::elect_one_sync()) {
      Ring<kStagesB> ring(shared.b_barriers);
      for_each_band([&](int) {
#pragma unroll 1
        for (int column = 0; column < panel.n; column += kSide)
          push_steps(ring, b, shared.b, column);
      });
    }
  }
}

}  // namespace

void multiply_tall(const Panel& panel, cudaStream_t stream) {
  const Grid grid{
      std::min<std::int64_t>(ceil_div(panel.m, kSide), multiprocessors_of(panel.op, stream)),
      kThreads, sizeof(Storage)};
  KernelQueue(panel.op, stream)
      .launch_dependent(tall_product, grid, MapA(panel.op, panel.a, panel.m, panel.k, {1, 1}, 0),
                        MapB::of_packed(panel, panel.packed_b, panel.b, panel.n),
                        SlabStore(panel, panel.a.data), panel);
}

}  // namespace warpsmith::detail::products
