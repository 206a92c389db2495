// The Hopper product of FP32 operands in place: one launch, and no scratch. TMA brings steps of 32
// FP32 elements into a ring of stages. One warpgroup rewrites each step of b as FP16 halves, which
// take the same 128 bytes of a line. The others split their rows of a in registers and multiply.
//
// The blocks of a cluster share a tile's range of k, and add up their sums in shared memory.
//
// The order of k within an MMA is free. Of the eight 16-byte pieces of a step, the even ones make
// up the first MMA and the odd ones the second, so that every access to shared memory is a piece.
#include <warpsmith/block.cuh>

#include <cutlass/arch/reg_reconfig.h>

#include "ops/matmul/cluster_sum.cuh"
#include "ops/matmul/launch.cuh"
#include "ops/matmul/line_splitter.cuh"
#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {
namespace {

using Barrier = cutlass::arch::ClusterBarrier;

constexpr int kStep = step_depth(Format::f32);
constexpr int kRows = 128;
constexpr int kMultiplyingWarps = 8, kSplittingWarps = 4;
constexpr int kThreads = 512;

template <int kTileWidth, bool kBKMajor>
struct Config {
  static constexpr int kWidth = kTileWidth;
  static constexpr bool kKMajor = kBKMajor;
  static constexpr int kStages = kWidth == 128 ? 5 : 7;

  template <int kLines>
  using KMajor = decltype(cute::tile_to_shape(gmma::Layout_K_SW128_Atom<float>{},
                                              Extents<kLines, kStep, kStages>{}));
  using LayoutB = std::conditional_t<kKMajor, KMajor<kWidth>,
                                     decltype(cute::tile_to_shape(
                                         gmma::Layout_MN_SW128_Atom<float>{},
                                         Extents<kWidth, kStep, kStages>{}, Extents<2, 1, 3>{}))>;
  using Mma = SplitMma<kWidth>;
  using Consumer = FencelessConsumer<kWidth>;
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

template <class C, class Pipeline>
struct Storage {
  Staging staging[kMultiplyingWarps];
  typename Pipeline::Storage pipeline;
  Notes<C::kWidth> notes[C::kStages];
  alignas(16) LineFacts rows[kRows], columns[C::kWidth];
  std::uint64_t delivered;  ///< An mbarrier for the strips that this block adds up.
};

__device__ void load_one(std::uint32_t address, float& to) {
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(to) : "r"(address) : "memory");
}

__device__ void load_piece(std::uint32_t address, float* to) {
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
               : "r"(address)
               : "memory");
}

/// Stores every other pair.
__device__ void store_piece(std::uint32_t address, const __half2* pairs) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(word_of(pairs[0])),
               "r"(word_of(pairs[2])), "r"(word_of(pairs[4])), "r"(word_of(pairs[6]))
               : "memory");
}

/// A block's steps of k.
struct Steps {
  int first, last;
};

/// A warp's view of the ring.
template <class C, class Pipeline>
class Ring {
 public:
  __device__ Ring(Pipeline& pipeline, Storage<C, Pipeline>& shared)
      : m_pipeline(pipeline), m_shared(shared) {}

  __device__ float* a(int stage) const { return buffer<0>() + stage * kRows * kStep; }
  __device__ float* b(int stage) const { return buffer<1>() + stage * C::kWidth * kStep; }

  /// For a splitting warp. Lanes l and l + 16 take a line's even and odd pieces.
  __device__ void split_b(const Panel& panel, Steps work, int warp) {
    constexpr int kLines = C::kWidth / 16 / kSplittingWarps;
    const int first = warp * kLines * 16 + lane_id() % 16, half = lane_id() / 16;
    // If b is not k-major, it comes in boxes of 32 lines, with a row for each k.
    const std::uint32_t source =
        C::kKMajor ? address_of(b(0), first, half)
                   : address_of(b(0) + first % 4, first / 32 * kStep + 4 * half, first % 32 / 4);
    const std::uint32_t target = address_of(b(0), first, 2 * half);
    LineSplitter<kLines, 16, 16> splitter;
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      if (blockIdx.y * C::kWidth + first + 16 * i >= panel.n) splitter.ignore(i);
    }
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      const int stage = m_pipeline.wait();
      const std::uint32_t from = source + stage * C::kWidth * kLineBytes;
      float values[kLines][16];
      const auto load = [&] {
#pragma unroll
        for (int i = 0; i < kLines * 4; ++i) {
          const int line = i / 4, piece = i % 4;
          float* const four = values[line] + piece * 4;
          if constexpr (C::kKMajor) {
            load_piece((from ^ piece * 32) + line * 16 * kLineBytes, four);
          } else {
#pragma unroll
            for (int k = 0; k < 4; ++k) {
              load_one((from ^ (line * 64 + k * 16)) + (piece * 8 + k) * kLineBytes, four[k]);
            }
          }
        }
      };
      SplitValues<16> halves[kLines];
      Notes<C::kWidth>& notes = m_shared.notes[stage];
      float ratios[kLines];
      load();
      Barrier::wait(&notes.read, m_split.phase ^ 1);
      m_split.advance();
      const bool rescaled = splitter.split(values, load, step == work.first, halves, ratios);
      if (rescaled && half == 0) [[unlikely]] {
#pragma unroll
        for (int i = 0; i < kLines; ++i) notes.ratios[first + 16 * i] = ratios[i];
      }
      if constexpr (!C::kKMajor && kLines == 1) {
        cutlass::arch::NamedBarrier::sync(64, warp / 2);  // Two warps read each box.
      } else {
        __syncwarp();
      }

      const std::uint32_t to = target + stage * C::kWidth * kLineBytes;
#pragma unroll
      for (int i = 0; i < kLines * 2; ++i) {
        store_piece((to ^ i % 2 * 16) + i / 2 * 16 * kLineBytes, halves[i / 2].high + i % 2);
        store_piece((to ^ (64 + i % 2 * 16)) + i / 2 * 16 * kLineBytes, halves[i / 2].low + i % 2);
      }
      if (step + 1 == work.last) [[unlikely]] {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          const LineFacts facts = splitter.facts(i);
          if (half == 0) m_shared.columns[first + 16 * i] = facts;
        }
      }
      if (lane_id() == 0) notes.rescaled[warp] = rescaled;
      cutlass::arch::fence_view_async_shared();
      Barrier::arrive(&notes.ready);
    }
  }

  /// For a multiplying warp. Once it has read the ring for the last time, that becomes the
  /// inbox for the cluster's sums. False if the sums fall short of FP32 accuracy.
  __device__ bool multiply(const Panel& panel, Steps work, int warp, Slab<C::kWidth>& slab) {
    typename C::Mma mma;
    const auto split_b =
        mma.get_slice(warp / 4 * 128)
            .partition_fragment_B(cute::make_tensor(cute::make_smem_ptr<half_t>(b(0)),
                                                    Swizzled<C::kWidth, 64, C::kStages>{}));
    const int row = warp * kStripRows + lane_id() / 4, piece = lane_id() % 4 * 2;
    const std::uint32_t source = address_of(a(0), row, piece);
    LineSplitter<2, 8, 3> splitter;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (slab.row + row_of(2 * i) >= panel.m) splitter.ignore(i);
    }
    std::uint32_t from = 0;
    float values[2][8];
    const auto load = [&] {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        load_piece((from ^ i % 2 * 16) + i / 2 * 8 * kLineBytes, values[i / 2] + i % 2 * 4);
      }
    };
    const auto load_next = [&] {
      from = source + m_pipeline.wait() * kRows * kLineBytes;
      load();
    };
    load_next();

    float recent[C::kWidth / 2];
#pragma unroll 1
    for (int step = work.first; step < work.last; ++step) {
      SplitValues<8> halves[2];
      float row_ratios[2];
      const bool rescaled = splitter.split(values, load, step == work.first, halves, row_ratios);
      const Notes<C::kWidth>* const notes = m_shared.notes + m_split.stage;
      Barrier::wait(&notes->ready, m_split.phase);
      const int changed = *reinterpret_cast<const volatile int*>(notes->rescaled);
      std::uint32_t words[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const SplitValues<8>& line = halves[i % 2];
        words[i] = word_of(i < 8 ? line.high[i / 2] : line.low[i / 2 - 4]);
        cute::warpgroup_fence_operand(words[i]);
      }
      multiply_step(mma, words, split_b(_, 0, _, m_split.stage), recent);
      m_split.advance();
      if (rescaled || changed != 0) [[unlikely]] {
        constexpr int kEach = C::kWidth / 2 / kSplittingWarps;
#pragma unroll
        for (int part = 0; part < kSplittingWarps; ++part) {
          if ((changed >> part * 8 & 1) == 0) continue;
#pragma unroll
          for (int i = part * kEach; i < (part + 1) * kEach; ++i) {
            slab.sums[i] *= notes->ratios[column_of(i)];
          }
        }
        if (rescaled) {
#pragma unroll
          for (int i = 0; i < slab.kCount; ++i) slab.sums[i] *= row_ratios[i / 2 % 2];
        }
        __syncwarp();
      }
      m_pipeline.release();
      Barrier::arrive(&notes->read);
      if (step + 1 < work.last) load_next();
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i) slab.sums[i] += recent[i];
    }
    ClusterSum<kMultiplyingWarps, C::kWidth>::free_inbox();

#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const LineFacts facts = splitter.facts(i);
      if (piece == 0) m_shared.rows[row + 8 * i] = facts;
    }
    __syncwarp();
    // A sum may have cancelled, but hardly both it and its last step.
    return slab.unscale(
        panel,
        {m_shared.rows + warp * kStripRows,
         m_shared.columns,
         {work.first * kStep, work.last * kStep}},
        [&] {
          return slab.least_of([&](int i) { return fabsf(slab.sums[i]) + fabsf(recent[i]); }) / 2;
        });
  }

 private:
  template <int kIndex>
  __device__ float* buffer() const {
    return cute::raw_pointer_cast(cute::get<kIndex>(m_pipeline.buffers()).data());
  }

  Pipeline& m_pipeline;
  Storage<C, Pipeline>& m_shared;
  block::detail::Cursor<C::kStages> m_split;
};

struct Shares {
  unsigned reciprocal;  ///< 2^16 / splits, rounded up.
  int each, longer;     ///< Steps for a block, and the blocks that take one more.
};

/// The grid is splits x tiles across x tiles down.
template <class C, class A, class B>
__global__ __launch_bounds__(kThreads, 1) void online_product(const __grid_constant__ A a,
                                                              const __grid_constant__ B b,
                                                              const __grid_constant__ Panel panel,
                                                              const Shares shares) {
  using Pipeline = block::TmaPipeline<typename C::Consumer, A, B>;
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<C, Pipeline>*>(bytes);
  const int warp = cutlass::canonical_warp_idx_sync();
  const ClusterSum<kMultiplyingWarps, C::kWidth> sum(panel, shares.reciprocal, shared.delivered);
  if (warp == 1 && lane_id() < C::kStages) {
    Barrier::init(&shared.notes[lane_id()].ready, 32 * kSplittingWarps);
    Barrier::init(&shared.notes[lane_id()].read, 32 * kMultiplyingWarps);
  }
  if (warp == 2 && lane_id() == 0) sum.prepare();
  Pipeline pipeline(shared.pipeline, a, b);
  Ring<C, Pipeline> ring(pipeline, shared);
  const int split = blockIdx.x, first = split * shares.each + min(split, shares.longer);
  const Steps steps{first, first + shares.each + (split < shares.longer)};

  if (warp >= kMultiplyingWarps + kSplittingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<24>();
    if (warp != kMultiplyingWarps + kSplittingWarps) return;
    const auto tiles_a = cute::flat_divide(a.tma_tensor, Extents<kRows, kStep>{});
    const auto tiles_b = cute::flat_divide(b.tma_tensor, Extents<C::kWidth, kStep>{});
    follow_previous_kernel();
#pragma unroll 1
    for (int step = steps.first; step < steps.last; ++step) {
      pipeline.push(tiles_a(_, _, blockIdx.z, step), tiles_b(_, _, blockIdx.y, step));
    }
  } else if (warp >= kMultiplyingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<104>();
    ring.split_b(panel, steps, warp - kMultiplyingWarps);
  } else {
    cutlass::arch::warpgroup_reg_alloc<192>();
    Staging& staging = shared.staging[warp];
    follow_previous_kernel();
    const int row = blockIdx.z * kRows, column = blockIdx.y * C::kWidth;
    Slab<C::kWidth> slab{row + warp * kStripRows, column, {}};
    prefetch_strips(panel, slab.row, column, C::kWidth);
    const bool held = ring.multiply(panel, steps, warp, slab);
    const auto send = [&](int strip, const float* sums) {
      sum.send(sums, warp * slab.kStrips + strip, ring.a(0));
    };
    sum.wait_for_inboxes();
    if (!held && slab.lies_in(panel)) [[unlikely]] {
#pragma unroll 1
      for (int strip = 0; strip < slab.kStrips; ++strip) {
        if (strip % 2 == 0) {
          out_of_line(
              [&panel, &staging, steps, top = slab.row, left = column + strip * kStripColumns] {
                redo_strips(panel, top, left, {steps.first * kStep, steps.last * kStep}, staging);
              });
        }
        float z[kStripRows];
        transform(z, [&](float, int i) {
          return staging.strips[strip % 2][strip_index(row_of(i), column_of(i))];
        });
        send(strip, z);
      }
    } else {
#pragma unroll
      for (int strip = 0; strip < slab.kStrips; ++strip) send(strip, slab.sums + 16 * strip);
    }
    sum.finish(panel, row, column, warp, ring.a(0));
  }
}

template <class C>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const auto a = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{}, as_tensor<float, true>(panel.a.data, panel.m, panel.k, panel.a.pitch),
      typename C::template KMajor<kRows>{}, Extents<kRows, kStep>{});
  const auto b = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<float, C::kKMajor>(panel.b.data, panel.n, panel.k, panel.b.pitch),
      typename C::LayoutB{}, Extents<C::kWidth, kStep>{});

  using A = std::remove_const_t<decltype(a)>;
  using B = std::remove_const_t<decltype(b)>;
  const int steps = ceil_div(panel.k, kStep), splits = panel.splits;
  const Shares shares{ceil_div(1U << 16, splits), steps / splits, steps % splits};
  const int across = ceil_div(panel.n, C::kWidth), down = ceil_div(panel.m, kRows);
  const Launch shape{dim3(splits, across, down), kThreads,
                     sizeof(Storage<C, block::TmaPipeline<typename C::Consumer, A, B>>),
                     panel.splits};
  launch<online_product<C, A, B>>(panel.op, shape, stream, a, b, panel, shares);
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
  check_cuda(
      op, cudaFuncSetAttribute(stand_in, cudaFuncAttributeMaxDynamicSharedMemorySize, kOverHalf));
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {static_cast<unsigned>(size), 1, 1};
  const cudaLaunchConfig_t config{dim3(size), dim3(32), kOverHalf, nullptr, &cluster, 1};
  int count = 0;
  check_cuda(op, cudaOccupancyMaxActiveClusters(&count, stand_in, &config));
  return count;
}

void multiply_online(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  (panel.b.k_major ? multiply_as<true> : multiply_as<false>)(panel, kernel, stream);
}

}  // namespace warpsmith::detail::products
