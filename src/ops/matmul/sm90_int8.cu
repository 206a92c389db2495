// The Hopper product of a split a and an int8 b. Bytes are exact in FP16, so two products do, and b
// is neither split nor stored: warps decode it in registers, and apply its scales as they add up.
//
// Only wgmma's first operand can come from registers, so a tile is worked out as its transpose. A
// warp has 16 columns of it, and all 128 rows. A stage is 64 steps of k.
#include <warpsmith/block.cuh>

#include <cutlass/arch/reg_reconfig.h>

#include "ops/matmul/launch.cuh"
#include "ops/matmul/schedule.cuh"
#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {
namespace {

constexpr int kSide = 128, kStep = 64, kStages = 4;
constexpr int kConsumerWarps = 8;
constexpr int kThreads = 384;
constexpr int kCount = kSide / 2;  ///< Of a lane's sums.
/// Below this, a scale times a sum may be subnormal.
constexpr float kLeastScale = 0x1p-90F;

using Tiles = Schedule<kSide, kSide>;
using LayoutA = Swizzled<kSide, 2 * kStep, kStages>;
using LayoutB = decltype(cute::tile_to_shape(gmma::Layout_K_SW64_Atom<std::uint8_t>{},
                                             Extents<kSide, kStep, kStages>{}));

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

  template <class Pipeline>
  __device__ void multiply(const Panel& panel, Pipeline& pipeline, int warp) {
    SplitMma<kSide> mma;
    const auto a =
        mma.get_slice(warp / 4 * 128).partition_fragment_B(cute::get<0>(pipeline.buffers()));
    const int line = warp * kStripRows + row_of(0), q = lane_id() % 4;
    std::uint32_t source = cute::cast_smem_ptr_to_uint(
                               cute::raw_pointer_cast(cute::get<1>(pipeline.buffers()).data())) +
                           line * kStep + line / 2 % 4 * 16 + q / 2 * 4;
    asm volatile("mov.u32 %0, %0;" : "+r"(source));  // As in address_of.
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
      asm volatile("prefetch.global.L2 [%0];" ::"l"(lines[i] + min(q * 32 + 8, groups - 1)));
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
        const int stage = pipeline.wait();
        const std::uint32_t from = source + stage * kSide * kStep;
        std::uint32_t words[16];
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          words[i] = decode_pair((from ^ i / 4 * 16) + i % 2 * 8 * kStep + i / 2 % 2 * 8, selector);
          cute::warpgroup_fence_operand(words[i]);
        }
        // Along k, a has two blocks of hi and two of lo, twice. The small terms go first.
        multiply_blocks<8>(mma, words, a(_, 0, _, stage), m_recent,
                           [](int i) { return int2{i % 4, i % 4 / 2 * 4 + (i < 4) * 2 + i % 2}; });
        pipeline.release();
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
    unsigned doubts[kCount / 32] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const LineFacts facts = panel.a_facts[m_row + column_of(i)];
      const int line = i / 2 % 2;
      held &= isfinite(m_sums[i]);
      // A sum may have cancelled, but hardly both it and its last step.
      const float evidence = fmaxf(fabsf(m_sums[i]), fabsf(m_recent[i]) * m_last[line]);
      if (evidence < facts.needed * units[line]) doubts[i / 32] |= 1U << i % 32;
      if (column_of(i) < rows && row_of(i) < columns) {
        corner[column_of(i) * panel.c_pitch + row_of(i)] = m_sums[i] * facts.scale;
      }
    }
#pragma unroll
    for (int word = 0; word < kCount / 32; ++word) {
      if (doubts[word] == 0 || !held) continue;
      held = out_of_line([&panel, top = m_row, left = m_column, word, bits = doubts[word],
                          upper = units[0], lower = units[1]] {
        return for_all_bits(bits, [&](int bit) {
          const int i = top + column_of(32 * word + bit);
          return has_large_terms(panel, i, left + row_of(bit), panel.a_facts[i],
                                 {bit / 2 % 2 == 0 ? upper : lower, 0}, {});
        });
      });
    }
    return held;
  }

 private:
  int m_row, m_column;
  float m_sums[kCount] = {}, m_recent[kCount];
  /// For the lane's two columns: the largest and the last of their scales.
  float m_most[2] = {}, m_last[2];
};

/// Whether it holds in every consumer thread. It also orders their stores.
__device__ bool holds_in_all(bool holds) {
  int all;
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %1, 0; barrier.red.and.pred p, 1, %2, p; selp.b32 %0, 1, 0, "
      "p; }"
      : "=r"(all)
      : "r"(static_cast<int>(holds)), "n"(32 * kConsumerWarps)
      : "memory");
  return all != 0;
}

template <class Pipeline>
struct Storage {
  Staging staging[kConsumerWarps];
  typename Pipeline::Storage pipeline;
};

template <class A, class B>
__global__ __launch_bounds__(kThreads, 1) void int8_product(const __grid_constant__ A a,
                                                            const __grid_constant__ B b,
                                                            const __grid_constant__ Panel panel,
                                                            const Tiles tiles) {
  using Pipeline = block::TmaPipeline<FencelessConsumer<kSide>, A, B>;
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<Pipeline>*>(bytes);
  Pipeline pipeline(shared.pipeline, a, b);
  const int warp = cutlass::canonical_warp_idx_sync();

  if (warp >= kConsumerWarps) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (warp != kConsumerWarps) return;
    const auto tiles_a = cute::flat_divide(a.tma_tensor, Extents<kSide, 2 * kStep>{});
    const auto tiles_b = cute::flat_divide(b.tma_tensor, Extents<kSide, kStep>{});
    follow_previous_kernel();
    tiles.for_each(panel, blockIdx.x, gridDim.x, [&](const Work& work) {
#pragma unroll 1
      for (int step = 0; step < static_cast<int>(panel.k) / kStep; ++step) {
        pipeline.push(tiles_a(_, _, work.row / kSide, step),
                      tiles_b(_, _, work.column / kSide, step));
      }
    });
  } else {
    cutlass::arch::warpgroup_reg_alloc<232>();
    follow_previous_kernel();
    tiles.for_each(panel, blockIdx.x, gridDim.x, [&](const Work& work) {
      Transposed part(work.row, work.column + warp * kStripRows);
      asm volatile("prefetch.global.L1 [%0];" ::"l"(panel.a_facts + work.row + lane_id() * 4));
      part.multiply(panel, pipeline, warp);
      if (holds_in_all(part.store(panel))) return;
      const Slab<kSide> slab{work.row + warp * kStripRows, work.column, {}};
      if (slab.lies_in(panel)) slab.redo(panel, shared.staging[warp]);
    });
  }
}

}  // namespace

void multiply_int8(const Panel& panel, cudaStream_t stream) {
  const auto a = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<half_t, true>(panel.packed_a.data, panel.m, panel.depth, panel.packed_a.pitch),
      LayoutA{}, Extents<kSide, 2 * kStep>{});
  const auto b = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<std::uint8_t, true>(panel.b.data, panel.n, panel.k, panel.b.pitch), LayoutB{},
      Extents<kSide, kStep>{});
  using A = std::remove_const_t<decltype(a)>;
  using B = std::remove_const_t<decltype(b)>;
  const Tiles tiles(panel);
  const Launch shape{dim3(tiles.count()), kThreads,
                     sizeof(Storage<block::TmaPipeline<FencelessConsumer<kSide>, A, B>>), 1,
                     /*persistent=*/true};
  launch<int8_product<A, B>>(panel.op, shape, stream, a, b, panel, tiles);
}

}  // namespace warpsmith::detail::products
