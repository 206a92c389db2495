// The Hopper product of a split a and an int8 b. Bytes are exact in FP16, so two products do, and b
// is neither split nor stored: warps decode it in registers, and apply its scales as they add up.
//
// Only wgmma's first operand can come from registers, so a tile is worked out as its transpose. A
// warp has 16 columns of it, and all 128 rows. A stage is 64 steps of k.
#include "ops/common/ptx.cuh"
#include "ops/matmul/schedule.cuh"
#include "ops/matmul/slab.cuh"
#include "ops/matmul/wgmma.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kSide = 128, kStep = 64, kStages = 4;
constexpr int kConsumerWarps = 8;
constexpr int kThreads = 384;
constexpr int kCount = kSide / 2;  ///< Of a lane's sums.
/// Below this, a scale times a sum may be subnormal.
constexpr float kLeastScale = 0x1p-90F;

using Tiles = Schedule<kSide, kSide>;
using MapA = TileMap<2, kSide>;
using MapB = TileMap<1, kSide, kStep>;

struct Storage {
  Staging staging[kConsumerWarps];
  struct Stage {
    unsigned char a[2][MapA::kTileBytes], b[MapB::kTileBytes];
  } stages[kStages];
  Ring<kStages>::Barriers barriers;
};
constexpr int kStageBytes = sizeof(Storage::Stage);

/// The two signed bytes of a word that `selector` picks for bytes 0 and 2, as FP16.
__device__ std::uint32_t decode_pair(std::uint32_t address, std::uint32_t selector) {
  std::uint32_t word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  // 1024 + (byte + 128), less 1152.
  word = __byte_perm(word, 0x64646464, selector) ^ 0x00800080;
  asm("sub.f16x2 %0, %0, %1;" : "+r"(word) : "r"(0x64806480));
  return word;
}

/// A warp's part of a tile. Sum i is for row column_of(i) and column row_of(i).
class Transposed {
 public:
  __device__ Transposed(int row, int column) : m_row(row), m_column(column) {}

  __device__ void multiply(const Panel& panel, Storage& shared, Ring<kStages>& ring, int warp) {
    const Tile<> a(shared.stages[0].a);
    const int line = warp * kStripRows + row_of(0), q = lane_id() % 4;
    std::uint32_t source = cute::cast_smem_ptr_to_uint(shared.stages[0].b) + line * kStep +
                           line / 2 % 4 * 16 + q / 2 * 4;
    keep_in_register(source);
    const std::uint32_t selector = q % 2 == 0 ? 0x4140 : 0x4342;

    const int steps_in_group = panel.b.group_size / kStep,
              groups = static_cast<int>(panel.k) / panel.b.group_size;
    const float* lines[2];
    float next[2], scales[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      lines[i] =
          panel.b.scales +
          std::int64_t{min(m_column + row_of(2 * i), static_cast<int>(panel.n) - 1)} * groups;
      next[i] = lines[i][0];
      prefetch_to_l2(lines[i] + min(q * 32 + 8, groups - 1));
    }

#pragma unroll 1
    for (int group = 0; group < groups; ++group) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        scales[i] = next[i];
        next[i] = lines[i][min(group + 1, groups - 1)];
        m_most[i] = fmaxf(m_most[i], fabsf(scales[i]));
      }
#pragma unroll 1
      for (int step = 0; step < steps_in_group; ++step) {
        const unsigned offset = ring.wait() * kStageBytes;
        std::uint32_t words[16], scaled[16];
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          words[i] = decode_pair((source + offset ^ i / 4 * 16) + i % 2 * 8 * kStep + i / 2 % 2 * 8,
                                 selector);
          scaled[i] =
              word_of(reinterpret_cast<const __half2&>(words[i]) * __float2half2_rn(kLowUnit));
        }
        fence_operands(words), fence_operands(scaled);
        // The tensor cores truncate what they add: start from zero, and take the los first.
        run_wgmmas(
            [&] {
#pragma unroll
              for (int i = 0; i < 8; ++i) {
                const Tile<> half = a + (offset + i % 4 / 2 * MapA::kTileBytes);
                wgmma<__half>(m_recent, (i < 4 ? scaled : words) + i % 4 * 4,
                              half.block((i < 4) * 2 + i % 2), i > 0);
              }
            },
            m_recent);
        ring.release();
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          m_sums[i] = fmaf(m_recent[i], scales[i / 2 % 2], m_sums[i]);
      }
    }
    m_last[0] = fabsf(scales[0]), m_last[1] = fabsf(scales[1]);
  }

  /// Stores the results. False if they fall short of FP32 accuracy.
  __device__ bool store(const Panel& panel) const {
    // The facts of a are for a partner that is under 2^15.
    const float units[] = {m_most[0] * 0x1p-8F, m_most[1] * 0x1p-8F};
    bool held = true;
#pragma unroll
    for (const float most : m_most) held &= most >= kLeastScale || most == 0;

    const int rows = static_cast<int>(panel.m) - m_row,
              columns = static_cast<int>(panel.n) - m_column;
    float* const corner = static_cast<float*>(panel.c) + m_row * panel.c_pitch + m_column;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const LineScale facts = panel.a_facts[m_row + column_of(i)];
      const int line = i / 2 % 2;
      held &= isfinite(m_sums[i]);
      // A sum may have cancelled, but hardly both it and its last step.
      const float evidence = fmaxf(fabsf(m_sums[i]), fabsf(m_recent[i]) * m_last[line]);
      held &= !(evidence < facts.needed * units[line]) || facts.needed == INFINITY;
      if (column_of(i) < rows && row_of(i) < columns) {
        corner[column_of(i) * panel.c_pitch + row_of(i)] = m_sums[i] * facts.scale;
      }
    }
    return held;
  }

 private:
  int m_row, m_column;
  float m_sums[kCount] = {}, m_recent[kCount];
  /// For the lane's two columns: the largest and the last of their scales.
  float m_most[2] = {}, m_last[2];
};

__global__ __launch_bounds__(kThreads, 1) void int8_product(const __grid_constant__ MapA a,
                                                            const __grid_constant__ MapB b,
                                                            const __grid_constant__ Panel panel,
                                                            const Tiles tiles) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage*>(bytes);
  if (threadIdx.x == 0) a.prefetch(), b.prefetch(), shared.barriers.prepare();
  __syncthreads();
  Ring<kStages> ring(shared.barriers);
  const int warp = cutlass::canonical_warp_idx_sync();

  if (warp >= kConsumerWarps) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (warp != kConsumerWarps || !cute::elect_one_sync()) return;
    pdl_trigger_then_wait();
    tiles.for_each(panel, {blockIdx.x, gridDim.x}, [&](const Work& work) {
#pragma unroll 1
      for (int step = 0; step < static_cast<int>(panel.k) / kStep; ++step) {
        ring.push(kStageBytes, [&](int stage, std::uint64_t* full) {
          Storage::Stage& to = shared.stages[stage];
          for (int half = 0; half < 2; ++half) {
            a.load(to.a[half], full, {}, work.at.row, 2 * step + half);
          }
          b.load(to.b, full, {}, work.at.column, step);
        });
      }
    });
  } else {
    cutlass::arch::warpgroup_reg_alloc<232>();
    pdl_trigger_then_wait();
    tiles.for_each(panel, {blockIdx.x, gridDim.x}, [&](const Work& work) {
      Transposed part(work.at.row, work.at.column + warp * kStripRows);
      prefetch_to_l1(panel.a_facts + work.at.row + lane_id() * 4);
      part.multiply(panel, shared, ring, warp);
      if (holds_in_all<32 * kConsumerWarps>(part.store(panel), 1)) return;
      out_of_line(
          [&panel, &staging = shared.staging[warp], at = work.at.moved(warp * kStripRows, 0)] {
            Slab<kSide> slab{at, {}};
            slab.redo_plainly(panel, {}, staging);
            if (slab.lies_in(panel)) slab.finish(panel, staging);
          });
    });
  }
}

}  // namespace

void multiply_int8(const Panel& panel, cudaStream_t stream) {
  const Tiles tiles(panel);
  const Grid grid{std::min<std::int64_t>(tiles.count(), multiprocessors_of(panel.op, stream)),
                  kThreads, sizeof(Storage)};
  KernelQueue(panel.op, stream)
      .launch_dependent(int8_product, grid,
                        MapA::of_packed(panel, panel.packed_a, panel.a, panel.m),
                        MapB::of_packed(panel, panel.packed_b, panel.b, panel.n), panel, tiles);
}

}  // namespace warpsmith::detail::products
