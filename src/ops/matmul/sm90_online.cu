// The Hopper product of FP32 operands in place: one launch, and no scratch. TMA brings steps of 32
// FP32 elements into a ring of stages. One warpgroup rewrites each step of b as FP16 halves, which
// take the same 128 bytes of a line. The others split their rows of a in registers and multiply.
//
// The blocks of a cluster share a tile's range of k, and add up their sums in shared memory.
#include "ops/matmul/cluster_sum.cuh"
#include "ops/matmul/fp32_stages.cuh"
#include "ops/matmul/full_range.cuh"
#include "ops/matmul/line_splitter.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

using Barrier = cutlass::arch::ClusterBarrier;

constexpr int kStep = kFp32Step;
constexpr int kRows = 128;
constexpr int kMultiplyingWarps = 8, kSplittingWarps = 4;
constexpr int kThreads = 512;

template <int kTileWidth, bool kBKMajor>
struct Config {
  static constexpr int kWidth = kTileWidth;
  static constexpr bool kKMajor = kBKMajor;
  static constexpr int kStages = kWidth == 128 ? 5 : 7;
  static constexpr int kStageBytes = (kRows + kWidth) * kLineBytes;
};

/// What the splitting warps say about a stage of b.
template <int kWidth>
struct alignas(16) Notes {
  float ratios[kWidth];
  /// For each warp, whether any of its ratios is not 1.
  alignas(4) bool rescaled[kSplittingWarps];
  /// mbarriers that every writing and every reading lane arrives on. The ring orders these notes
  /// too, but by one lane of each warp, and racecheck does not let that one speak for the others.
  std::uint64_t ready, read;
};

template <class C>
struct Storage {
  Staging staging[kMultiplyingWarps];
  unsigned char stages[C::kStages][C::kStageBytes];  ///< Each has a and then b.
  typename Ring<C::kStages>::Barriers barriers;
  Notes<C::kWidth> notes[C::kStages];
  alignas(16) LineScale rows[kRows], columns[C::kWidth];
  int row_peaks[kRows], column_peaks[C::kWidth];
  std::uint64_t delivered;  ///< An mbarrier for the strips that this block adds up.
};

/// A warp's view of the ring.
template <class C>
class Stages {
 public:
  __device__ explicit Stages(Storage<C>& shared) : m_ring(shared.barriers), m_shared(shared) {}

  /// For a splitting warp. Lanes l and l + 16 take a line's even and odd pieces.
  __device__ void split_b(Steps work, int warp) {
    constexpr int kLines = C::kWidth / 16 / kSplittingWarps;
    const int first = warp * kLines * 16 + lane_id() % 16, half = lane_id() / 16;
    const std::uint32_t source = source_of(b(), C::kKMajor, first, half);
    const std::uint32_t target = address_of(b(), first, 2 * half);
    LineSplitter<kLines, 16, 16> splitter;
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      const int stage = m_ring.wait();
      const std::uint32_t from = source + stage * C::kStageBytes;
      float values[kLines][16];
      const auto load = [&] { load_columns<C::kKMajor>(from, values); };
      const auto depth_of = [=](int j) { return step * kStep + j / 4 * 8 + half * 4 + j % 4; };
      SplitValues<16> halves[kLines];
      Notes<C::kWidth>& notes = m_shared.notes[stage];
      float ratios[kLines];
      load();
      Barrier::wait(&notes.read, m_split.phase ^ 1);
      m_split.advance();
      const bool rescaled =
          splitter.split(values, load, depth_of, step == work.first, halves, ratios);
      if (rescaled && half == 0) [[unlikely]] {
#pragma unroll
        for (int i = 0; i < kLines; ++i) notes.ratios[first + 16 * i] = ratios[i];
      }
      if constexpr (!C::kKMajor && kLines == 1) {
        cutlass::arch::NamedBarrier::sync(64, warp / 2);  // Two warps read each box.
      } else {
        __syncwarp();
      }

      const std::uint32_t to = target + stage * C::kStageBytes;
#pragma unroll
      for (int i = 0; i < kLines * 2; ++i) {
        store_piece((to ^ i % 2 * 16) + i / 2 * 16 * kLineBytes, halves[i / 2].high + i % 2);
        store_piece((to ^ (64 + i % 2 * 16)) + i / 2 * 16 * kLineBytes, halves[i / 2].low + i % 2);
      }
      if (step + 1 == work.last) [[unlikely]] {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          const LineScale facts = splitter.facts(i);
          if (half != 0) continue;
          m_shared.columns[first + 16 * i] = facts;
          m_shared.column_peaks[first + 16 * i] = splitter.peak(i);
        }
      }
      if (lane_id() == 0) notes.rescaled[warp] = rescaled;
      cutlass::arch::fence_view_async_shared();
      Barrier::arrive(&notes.ready);
    }
  }

  /// For a multiplying warp. Once it has read the ring for the last time, that becomes the inbox
  /// for the cluster's sums.
  __device__ void multiply(const Panel& panel, Steps work, int warp, Slab<C::kWidth>& slab) {
    const Tile<> split_b(b());
    const int row = warp * kStripRows + lane_id() / 4, piece = lane_id() % 4 * 2;
    const bool k_major = panel.a.k_major;
    const std::uint32_t source = source_of(m_shared.stages[0], k_major, row, piece);
    LineSplitter<2, 8, 3> splitter;
    std::uint32_t from = 0;
    float values[2][8];
    const auto load = [&] { load_rows(from, k_major, values); };
    const auto load_next = [&] {
      from = source + m_ring.wait() * C::kStageBytes;
      load();
    };
    load_next();

    float recent[C::kWidth / 2] = {}, low[C::kWidth / 2] = {};
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      const auto depth_of = [=](int j) { return step * kStep + 4 * piece + j; };
      SplitValues<8> halves[2];
      float row_ratios[2];
      const bool rescaled =
          splitter.split(values, load, depth_of, step == work.first, halves, row_ratios);
      const Notes<C::kWidth>* const notes = m_shared.notes + m_split.stage;
      Barrier::wait(&notes->ready, m_split.phase);
      const int changed = *reinterpret_cast<const volatile int*>(notes->rescaled);
      std::uint32_t words[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const SplitValues<8>& line = halves[i % 2];
        words[i] = word_of(i < 8 ? line.high[i / 2] : line.low[i / 2 - 4]);
      }
      fence_operands(words);
      const Tile<> stage = split_b + m_split.stage * C::kStageBytes;
      m_split.advance();
      if (rescaled || changed != 0) [[unlikely]] {
        constexpr int kEach = C::kWidth / 2 / kSplittingWarps;
        const auto rescale = [&](int i, float ratio) {
          slab.sums[i] *= ratio;
          if constexpr (kKeepsLow) low[i] *= ratio;
        };
#pragma unroll
        for (int part = 0; part < kSplittingWarps; ++part) {
          if ((changed >> part * 8 & 1) == 0) continue;
#pragma unroll
          for (int i = part * kEach; i < (part + 1) * kEach; ++i) {
            rescale(i, notes->ratios[column_of(i)]);
          }
        }
        if (rescaled) {
#pragma unroll
          for (int i = 0; i < slab.kCount; ++i) rescale(i, row_ratios[i / 2 % 2]);
        }
        __syncwarp();
      }
      multiply_step(words, stage, slab.sums, recent, low);
      m_ring.release();
      Barrier::arrive(&notes->read);
      if (step + 1 < work.last) load_next();
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i) slab.sums[i] += recent[i];
    }
    ClusterSum<kMultiplyingWarps, C::kWidth>::free_inbox();
    if constexpr (kKeepsLow) {
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i) slab.sums[i] = fmaf(low[i], kLowUnit, slab.sums[i]);
    }

#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const LineScale facts = splitter.facts(i);
      if (piece != 0) continue;
      m_shared.rows[row + 8 * i] = facts;
      m_shared.row_peaks[row + 8 * i] = splitter.peak(i);
    }
    __syncwarp();
    const int top = warp * kStripRows;
    settle(panel,
           {m_shared.rows + top,
            m_shared.columns,
            m_shared.row_peaks + top,
            m_shared.column_peaks,
            {work.first * kStep, work.last * kStep}},
           slab, recent, m_shared.staging);
  }

 private:
  using Sums = float[C::kWidth / 2];
  /// The square tile leaves no registers for sums of the small terms.
  static constexpr bool kKeepsLow = C::kWidth == 64;

  __device__ unsigned char* b() const { return m_shared.stages[0] + kRows * kLineBytes; }

  /// Along k, blocks 0 and 1 are hi, and blocks 2 and 3 are lo. Without `low`, the small terms take
  /// a turn of their own, and go straight to the totals.
  __device__ static void multiply_step(const std::uint32_t (&a)[16], Tile<> b, Sums& totals,
                                       Sums& high, Sums& low) {
    const auto start_low = [&](Sums& sums) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        wgmma<__half>(sums, a + 4 * i, b.block(i ^ 2), kKeepsLow || i > 0);
      }
    };
    const auto start_high = [&] {
#pragma unroll
      for (int i = 0; i < 2; ++i) wgmma<__half>(high, a + 4 * i, b.block(i), i > 0);
    };
    if constexpr (!kKeepsLow) {
      run_wgmmas([&] { start_low(high); }, high);
#pragma unroll
      for (int i = 0; i < C::kWidth / 2; ++i) totals[i] = fmaf(high[i], kLowUnit, totals[i]);
      fence_operands(totals);
      run_wgmmas(start_high, high);
    } else {
      run_wgmmas([&] { start_low(low), start_high(); }, low, high);
    }
  }

  Ring<C::kStages> m_ring;
  Storage<C>& m_shared;
  block::detail::Cursor<C::kStages> m_split;
};

template <class C>
__global__ __launch_bounds__(kThreads,
                             1) void online_product(const __grid_constant__ TileMap<4, kRows> a,
                                                    const __grid_constant__ TileMap<4, C::kWidth> b,
                                                    const __grid_constant__ Panel panel,
                                                    const Shares shares) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<C>*>(bytes);
  const int warp = cutlass::canonical_warp_idx_sync();
  const ClusterSum<kMultiplyingWarps, C::kWidth> sum(panel, shares, shared.delivered);
  if (warp == 1 && lane_id() < C::kStages) {
    Barrier::init(&shared.notes[lane_id()].ready, 32 * kSplittingWarps);
    Barrier::init(&shared.notes[lane_id()].read, 32 * kMultiplyingWarps);
  }
  if (warp == 2 && lane_id() == 0) sum.prepare();
  if (threadIdx.x == 0) a.prefetch(), b.prefetch(), shared.barriers.prepare();
  __syncthreads();
  const Corner tile = shares.tile(panel, C::kWidth);
  const Steps steps = shares.steps();

  if (warp >= kMultiplyingWarps + kSplittingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<24>();
    if (warp != kMultiplyingWarps + kSplittingWarps || !cute::elect_one_sync()) return;
    const int2 of_a = a.find(tile.matrix), of_b = b.find(tile.matrix);
    Ring<C::kStages> ring(shared.barriers);
    pdl_trigger_then_wait();
#pragma unroll 1
    for (int step = steps.first; step < steps.last; ++step) {
      ring.push(C::kStageBytes, [&](int stage, std::uint64_t* full) {
        b.load(shared.stages[stage] + a.kTileBytes, full, of_b, tile.column, step);
        a.load(shared.stages[stage], full, of_a, tile.row, step);
      });
    }
  } else if (warp >= kMultiplyingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<104>();
    Stages<C>(shared).split_b(steps, warp - kMultiplyingWarps);
  } else {
    cutlass::arch::warpgroup_reg_alloc<192>();
    pdl_trigger_then_wait();
    Slab<C::kWidth> slab{tile.moved(warp * kStripRows, 0), {}};
    prefetch_strips(panel, slab.at, C::kWidth);
    Stages<C>(shared).multiply(panel, steps, warp, slab);
    auto* const inbox = reinterpret_cast<float*>(shared.stages);
    sum.wait_for_inboxes();
#pragma unroll
    for (int strip = 0; strip < slab.kStrips; ++strip) {
      sum.send(slab.sums + 16 * strip, warp * slab.kStrips + strip, inbox);
    }
    sum.finish(panel, tile, warp, inbox);
  }
}

template <class C>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const TileMap<4, kRows> a(panel.op, panel.a, panel.m, panel.k, panel.batch, panel.first_matrix);
  const TileMap<4, C::kWidth> b(panel.op, panel.b, panel.n, panel.k, panel.batch,
                                panel.first_matrix);
  const Shares shares(panel);
  const Grid grid{shares.grid(panel, C::kWidth), kThreads, sizeof(Storage<C>), panel.splits};
  KernelQueue(panel.op, stream).launch_dependent(online_product<C>, grid, a, b, panel, shares);
}

template <bool kKMajor>
void multiply_as(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  if (kernel == Kernel::online_narrow) return multiply_with<Config<64, kKMajor>>(panel, stream);
  multiply_with<Config<128, kKMajor>>(panel, stream);
}

/// Takes the place of any kernel that has a multiprocessor to itself, in a query.
__global__ void stand_in() {}

}  // namespace

int resident_clusters(const char* op, int size) {
  constexpr int kOverHalf = 160 << 10;  // Of a multiprocessor's shared memory.
  return KernelQueue(op, nullptr).resident_clusters(stand_in, {size, 32, kOverHalf, size});
}

void multiply_online(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  (panel.b.k_major ? multiply_as<true> : multiply_as<false>)(panel, kernel, stream);
}

}  // namespace warpsmith::detail::products
