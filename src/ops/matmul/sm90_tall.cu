// The Hopper product of a tall, shallow FP32 a. Splitting it beforehand would write it out and read
// it again, which for such a shape takes a third as long as the product. Here a block takes 128
// whole rows into shared memory, each warp splits its 16 where they lie, and they stay while all of
// b, which was split beforehand, streams past them.
//
// The operands have a ring and a TMA warp each. A stage is 32 steps of k.
#include <warpsmith/block.cuh>

#include <cutlass/arch/reg_reconfig.h>

#include "ops/matmul/launch.cuh"
#include "ops/matmul/split.cuh"
#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {
namespace {

constexpr int kSide = 128;
constexpr int kStep = step_depth(Format::f32);
constexpr int kStagesA = kTallDepth / kStep, kStagesB = 4;
constexpr int kStageBytes = kSide * kLineBytes;
constexpr int kConsumerWarps = 8;
constexpr int kThreads = 384;

template <class Load>
using Ring = block::TmaPipeline<FencelessConsumer<kSide>, Load>;

/// A warp's rows of a, in as many stages as the product has steps.
template <class A>
class Rows {
 public:
  __device__ Rows(Ring<A>& ring, int steps)
      : m_ring(ring),
        m_stages(cute::raw_pointer_cast(cute::get<0>(ring.buffers()).data())),
        m_steps(steps) {}

  /// Waits for the next rows and splits them. Two lanes share a row, and both return its facts.
  __device__ LineFacts split() {
    m_first = m_ring.wait();
    unsigned peak = 0;
#pragma unroll 1
    for (int step = 0; step < m_steps; ++step) {
      if (step > 0) m_ring.wait();
      const Half half = read(step);
#pragma unroll
      for (int i = 0; i < 2 * kSplitRun; ++i) {
        peak = max(peak, magnitude_bits(half.runs[i / kSplitRun][i % kSplitRun]));
      }
    }
    const LineSplit line(max(peak, __shfl_xor_sync(kAllLanes, peak, kStripRows)));

    unsigned small = 0;
#pragma unroll 1
    for (int step = 0; step < m_steps; ++step) {
      const Half half = read(step);
      __syncwarp();
#pragma unroll
      for (int run = 0; run < 2; ++run) {
        const int his = lane_id() / kStripRows * 2 + run;
        small += line.write(half.runs[run], piece(step, his), piece(step, his + 4));
      }
    }
    cutlass::arch::fence_view_async_shared();  // TMA will write over them.
    __syncwarp();
    return line.facts(small + __shfl_xor_sync(kAllLanes, small, kStripRows));
  }

  /// Adds the product with the next tile of b to `sums`. The rows are given back with the `last`.
  template <class B>
  __device__ void multiply(Ring<B>& tiles, int group, bool last, float (&sums)[kSide / 2]) {
    SplitMma<kSide> mma;
    const auto b = mma.get_slice(128 * group).partition_fragment_B(cute::get<0>(tiles.buffers()));
    const std::uint32_t source = address_of(m_stages, row(), lane_id() / kStripRows);
#pragma unroll 1
    for (int step = 0; step < m_steps; ++step) {
      std::uint32_t words[16];
      read_fragments(source + stage(step) * kStageBytes, words);
      float recent[kSide / 2];
      multiply_step(mma, words, b(_, 0, _, tiles.wait()), recent);
      tiles.release();
      if (last) m_ring.release();
#pragma unroll
      for (int i = 0; i < kSide / 2; ++i) sums[i] += recent[i];
    }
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
    return static_cast<uint4*>(m_stages) + (stage(step) * kSide + row()) * 8 + (index ^ row() % 8);
  }

  __device__ Half read(int step) const {
    Half half;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      reinterpret_cast<uint4*>(&half)[i] = *piece(step, lane_id() / kStripRows * 4 + i);
    }
    return half;
  }

  Ring<A>& m_ring;
  void* m_stages;
  int m_steps, m_first = 0;
};

template <class A, class B>
struct Storage {
  Staging staging[kConsumerWarps];
  typename Ring<A>::Storage a;
  typename Ring<B>::Storage b;
  LineFacts facts[kConsumerWarps][kStripRows];
};

template <class A, class B, class Store>
__global__ __launch_bounds__(kThreads, 1) void tall_product(const __grid_constant__ A a,
                                                            const __grid_constant__ B b,
                                                            const __grid_constant__ Store store,
                                                            const __grid_constant__ Panel panel,
                                                            const Exit exit) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<A, B>*>(bytes);
  Ring<A> ring_a(shared.a, a);
  Ring<B> ring_b(shared.b, b);
  const int warp = cutlass::canonical_warp_idx_sync();
  const int steps = ceil_div(static_cast<int>(panel.k), kStep);
  const int across = ceil_div(static_cast<int>(panel.n), kSide);
  const auto for_each_band = [&](auto f) {
#pragma unroll 1
    for (int band = blockIdx.x; band * kSide < panel.m; band += gridDim.x) f(band);
  };
  const auto push_steps = [&](auto& ring, const auto& load, int tile) {
    const auto tiles = cute::flat_divide(load.tma_tensor, Extents<kSide, 64>{});
#pragma unroll 1
    for (int step = 0; step < steps; ++step) ring.push(tiles(_, _, tile, step));
  };

  if (warp >= kConsumerWarps) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    follow_previous_kernel();
    if (warp == kConsumerWarps) {
      for_each_band([&](int band) { push_steps(ring_a, a, band); });
    } else if (warp == kConsumerWarps + 1) {
      for_each_band([&](int) {
#pragma unroll 1
        for (int tile = 0; tile < across; ++tile) push_steps(ring_b, b, tile);
      });
    }
  } else {
    cutlass::arch::warpgroup_reg_alloc<232>();
    Staging& staging = shared.staging[warp];
    LineFacts* const facts = shared.facts[warp];
    Rows<A> rows(ring_a, steps);
    follow_previous_kernel();
    for_each_band([&](int band) {
      const LineFacts own = rows.split();
      if (lane_id() < kStripRows) facts[lane_id()] = own;
      __syncwarp();
#pragma unroll 1
      for (int tile = 0; tile < across; ++tile) {
        Slab<kSide> slab{band * kSide + warp * kStripRows, tile * kSide, {}};
        prefetch_strips(panel, slab.row, slab.column, kSide);
        asm volatile("prefetch.global.L1 [%0];" ::"l"(panel.b_facts + slab.column + lane_id() * 4));
        rows.multiply(ring_b, warp / 4, tile == across - 1, slab.sums);
        if (!slab.lies_in(panel)) continue;
        if (!slab.unscale(panel, facts)) {
          cute::tma_store_wait<0>();
          slab.redo(panel, staging);
        } else if (exit == Exit::tma) {
          store_slab<true>(panel, store, slab, staging);
        } else if (exit == Exit::pairs) {
          slab.finish_in_pairs(panel);
        } else {
          slab.finish(panel, staging);
        }
      }
    });
    cute::tma_store_wait<0>();
  }
}

}  // namespace

void multiply_tall(const Panel& panel, cudaStream_t stream) {
  // Like the output, a is described as 16-bit elements.
  const auto a = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<half_t, true>(panel.a.data, panel.m, 2 * panel.k, 2 * panel.a.pitch),
      Swizzled<kSide, 64, kStagesA>{}, Extents<kSide, 64>{});
  const auto b = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<half_t, true>(panel.packed_b.data, panel.n, panel.depth, panel.packed_b.pitch),
      Swizzled<kSide, 64, kStagesB>{}, Extents<kSide, 64>{});
  const auto store = store_of(panel, panel.a.data);

  using A = std::remove_const_t<decltype(a)>;
  using B = std::remove_const_t<decltype(b)>;
  static_assert(sizeof(Storage<A, B>) <= 227 << 10);
  const Launch shape{dim3(ceil_div(panel.m, kSide)), kThreads, sizeof(Storage<A, B>), 1,
                     /*persistent=*/true};
  launch<tall_product<A, B, std::remove_const_t<decltype(store)>>>(panel.op, shape, stream, a, b,
                                                                   store, panel, exit_for(panel));
}

}  // namespace warpsmith::detail::products
