// FP32 operands that are split as they stream through a block. TMA brings steps of 32 elements into
// a ring of stages. One warpgroup rewrites each step of b as FP16 halves, which take the same 128
// bytes of a line. Two others split their rows of a in registers and multiply.
#pragma once

#include "ops/matmul/fp32_stages.cuh"
#include "ops/matmul/guard.cuh"
#include "ops/matmul/line_splitter.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"

namespace warpsmith::detail::products::online {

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
  /// With a tile's last step.
  alignas(16) LineScale facts[kWidth];
  int peaks[kWidth];
  /// mbarriers that every writing and every reading lane arrives on. The facts are still read
  /// after the ring has its stage back.
  std::uint64_t ready, read;
};

template <class C>
struct Storage {
  /// For the whole block, before it synchronises.
  __device__ void prepare(int warp) {
    if (threadIdx.x == 0) barriers.prepare();
    if (warp != 1 || lane_id() >= C::kStages) return;
    Barrier::init(&notes[lane_id()].ready, 32 * kSplittingWarps);
    Barrier::init(&notes[lane_id()].read, 32 * kMultiplyingWarps);
  }

  Staging staging[kMultiplyingWarps];
  unsigned char stages[C::kStages][C::kStageBytes];  ///< Each has a and then b.
  typename Ring<C::kStages>::Barriers barriers;
  Notes<C::kWidth> notes[C::kStages];
  alignas(16) LineScale rows[kRows];
  int row_peaks[kRows];
  std::uint64_t delivered;  ///< An mbarrier for the strips that this block adds up.
};

/// A warp's view of the ring.
template <class C>
class Stages {
 public:
  __device__ explicit Stages(Storage<C>& shared) : m_ring(shared.barriers), m_shared(shared) {}

  /// For the thread that loads.
  __device__ void load(const TileMap<4, kRows>& a, const TileMap<4, C::kWidth>& b, Corner tile,
                       Steps work) {
    const int2 of_a = a.find(tile.matrix), of_b = b.find(tile.matrix);
    pdl_trigger_then_wait();
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      m_ring.push(C::kStageBytes, [&](int stage, std::uint64_t* full) {
        b.load(m_shared.stages[stage] + a.kTileBytes, full, of_b, tile.column, step);
        a.load(m_shared.stages[stage], full, of_a, tile.row, step);
      });
    }
  }

  /// For a splitting warp. Lanes l and l + 16 take a line's even and odd pieces.
  __device__ void split_b(Steps work, int warp) {
    constexpr int kLines = C::kWidth / 16 / kSplittingWarps;
    const int first = warp * kLines * 16 + lane_id() % 16, half = lane_id() / 16;
    const std::uint32_t source = source_of(b(), C::kKMajor, first, half);
    const std::uint32_t target = address_of(b(), first, 2 * half);
    LineSplitter<kLines, 16, 16> splitter;
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      const int stage = wait();
      const std::uint32_t from = source + stage * C::kStageBytes;
      float values[kLines][16];
      const auto load = [&] { load_columns<C::kKMajor>(from, values); };
      const auto depth_of = [=](int j) { return step * kStep + j / 4 * 8 + half * 4 + j % 4; };
      SplitValues<16> halves[kLines];
      Notes<C::kWidth>& notes = m_shared.notes[stage];
      float ratios[kLines];
      load();
      Barrier::wait(&notes.read, m_at.phase ^ 1);
      m_at.advance();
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
          notes.facts[first + 16 * i] = facts;
          notes.peaks[first + 16 * i] = splitter.peak(i);
        }
      }
      if (lane_id() == 0) notes.rescaled[warp] = rescaled;
      cutlass::arch::fence_view_async_shared();
      Barrier::arrive(&notes.ready);
    }
  }

  /// For a multiplying warp. It leaves the sums scaled, and those of the last step in `recent`.
  /// The facts hold until `follow`.
  __device__ SlabFacts multiply(const Panel& panel, Steps work, int warp, Slab<C::kWidth>& slab,
                                float (&recent)[C::kWidth / 2]) {
    const Tile<> split_b(b());
    const int row = warp * kStripRows + lane_id() / 4, piece = lane_id() % 4 * 2;
    const bool k_major = panel.a.k_major;
    const std::uint32_t source = source_of(m_shared.stages[0], k_major, row, piece);
    LineSplitter<2, 8, 3> splitter;
    float values[2][8];
    const auto load = [&] { load_rows(source + m_at.stage * C::kStageBytes, k_major, values); };
    wait(), load();

    float low[C::kWidth / 2] = {};
    __builtin_assume(work.first < work.last);
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      const auto depth_of = [=](int j) { return step * kStep + 4 * piece + j; };
      SplitValues<8> halves[2];
      float row_ratios[2];
      const bool rescaled =
          splitter.split(values, load, depth_of, step == work.first, halves, row_ratios);
      const Notes<C::kWidth>* const notes = m_shared.notes + m_at.stage;
      Barrier::wait(&notes->ready, m_at.phase);
      const int changed = *reinterpret_cast<const volatile int*>(notes->rescaled);
      std::uint32_t words[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const SplitValues<8>& line = halves[i % 2];
        words[i] = word_of(i < 8 ? line.high[i / 2] : line.low[i / 2 - 4]);
      }
      fence_operands(words);
      const Tile<> stage = split_b + m_at.stage * C::kStageBytes;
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
      multiply_step(words, stage, slab.sums, recent, low, [&] {
        m_ring.release(m_at.stage);
        if (step + 1 == work.last) return;
        advance();
        wait(), load();
      });
    }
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
    const Notes<C::kWidth>& notes = m_shared.notes[m_at.stage];
    return {m_shared.rows + top,
            notes.facts,
            m_shared.row_peaks + top,
            notes.peaks,
            {work.first * kStep, work.last * kStep}};
  }

  /// Before a multiplying warp's next tile, with the count of its steps so far. The place in the
  /// ring is not kept in between, as the tile's ending would push it out of its registers.
  __device__ void follow(unsigned steps) {
    const unsigned last = (steps - 1) % (2 * C::kStages);
    m_at.stage = last % C::kStages, m_at.phase = last / C::kStages;
    advance();
  }

 private:
  using Sums = float[C::kWidth / 2];
  /// The square tile leaves no registers for sums of the small terms.
  static constexpr bool kKeepsLow = C::kWidth == 64;

  __device__ void advance() {
    Barrier::arrive(&m_shared.notes[m_at.stage].read);
    m_at.advance();
  }

  __device__ int wait() const {
    Barrier::wait(m_shared.barriers.full + m_at.stage, m_at.phase);
    return m_at.stage;
  }

  __device__ unsigned char* b() const { return m_shared.stages[0] + kRows * kLineBytes; }

  /// Along k, blocks 0 and 1 are hi, and blocks 2 and 3 are lo. Without `low`, the small terms take
  /// a turn of their own, and go straight to the totals: one half of the tile is added while the
  /// other is multiplied. `done()` is called once the step has been read.
  template <class Done>
  __device__ static void multiply_step(const std::uint32_t (&a)[16], Tile<> b, Sums& totals,
                                       Sums& recent, Sums& low, Done done) {
    using Half = float[32];
    const auto issue = [&](Half& sums, Tile<> columns, bool small) {
#pragma unroll
      for (int i = 0; i < (small ? 4 : 2); ++i) {
        wgmma<__half>(sums, a + 4 * i, columns.block(small ? i ^ 2 : i),
                      i > 0 || (small && kKeepsLow));
      }
    };
    if constexpr (kKeepsLow) {
      run_wgmmas([&] { issue(low, b, true), issue(recent, b, false); }, low, recent);
      done();
      add_when_done<0>(totals, recent);
    } else {
      const auto start = [&](Half& sums, Tile<> columns, bool small) {
        cute::warpgroup_arrive(), issue(sums, columns, small), cute::warpgroup_commit_batch();
      };
      fence_operands(recent);
      auto& [left_totals, right_totals] = reinterpret_cast<Half(&)[2]>(totals);
      auto& [left, right] = reinterpret_cast<Half(&)[2]>(recent);
      const Tile<> right_b = b + 64 * kLineBytes;
      start(left, b, true), start(right, right_b, true);
      add_when_done<1>(left_totals, left, kLowUnit);
      start(left, b, false);
      add_when_done<1>(right_totals, right, kLowUnit);
      start(right, right_b, false);
      add_when_done<1>(left_totals, left);
      cute::warpgroup_wait<0>();
      done();
      add_when_done<0>(right_totals, right);
    }
  }

  Ring<C::kStages> m_ring;
  Storage<C>& m_shared;
  block::detail::Cursor<C::kStages> m_at;
};

}  // namespace warpsmith::detail::products::online
