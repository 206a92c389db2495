// A ring of 64 x 64 blocks that arrive as FP32 and leave as two FP16 panels in the same bytes.
//
// A block is scaled by the power of two that brings its largest value into [2^14, 2^15), and each x
// becomes high = fp16(x) and low = fp16(x - high). Their sum has 22 bits of x, or an error of 2^-25
// where low is subnormal: 2^-39 of the largest value.
//
// A stage passes from TMA to a splitter to the readers, which is one barrier more than a
// TmaPipeline has, and it holds queries, keys or values as they come.
#pragma once

#include "ops/attention/hopper.cuh"

namespace warpsmith::detail::attention {

inline constexpr int kPlaneBytes = kSide * kPanelRowBytes;
using BlockShape = cute::Shape<cute::Int<kSide>, cute::Int<kSide>>;
using BlockLayout = cute::Layout<BlockShape, cute::Stride<cute::Int<kSide>, cute::_1>>;

/// The high panel, then the low one.
struct alignas(1024) Block {
  unsigned char bytes[2 * kPlaneBytes];
};

__device__ inline void split_pair(float x, float y, std::uint32_t& high, std::uint32_t& low) {
  const __half2 rounded = __floats2half2_rn(x, y);
  high = word_of(rounded), low = word_of(low_halves(x, y, rounded, 1));
}

/// Splitting a block is a chain of latencies twice as long as its products, so two warpgroups take
/// alternate blocks.
inline constexpr int kSplitters = 2;

using Mbarrier = cutlass::arch::ClusterTransactionBarrier;

template <int kStages>
struct Ring {
  static_assert(kStages % kSplitters == 0, "each stage belongs to one splitter");

  /// For the whole thread block, which it synchronises.
  __device__ void initialize(int warp, int reader_warps) {
    if (warp == 0 && cute::elect_one_sync()) {
      for (int stage = 0; stage < kStages; ++stage) {
        Mbarrier::init(&loaded[stage], 1);
        Mbarrier::init(&split[stage], kGroupThreads);
        Mbarrier::init(&empty[stage], reader_warps);
      }
      cutlass::arch::fence_barrier_init();
    }
    __syncthreads();
  }

  Block blocks[kStages];
  uint4 largest[kStages];  ///< The bits of the largest magnitude that each splitting warp saw.
  float units[kStages];    ///< What a 1 in the panels stands for.
  std::uint64_t loaded[kStages];
  std::uint64_t split[kStages];
  std::uint64_t empty[kStages];
};

template <int kStages, int kStride>
struct RingPlace {
  __device__ void advance() {
    stage += kStride;
    if (stage >= kStages) {
      stage -= kStages;
      phase ^= 1;
    }
  }

  int stage;
  std::uint32_t phase = 0;
};

/// A warpgroup that loads and splits every other block.
template <int kStages>
class Splitter {
 public:
  /// The warpgroup meets at the named barrier `barrier`.
  __device__ Splitter(Ring<kStages>& ring, int index, int barrier)
      : m_ring(ring), m_load{index}, m_split{index}, m_barrier(barrier) {}

  /// For one of the warps. The block starts at `row` and `column`.
  template <class Load>
  __device__ void load(const Load& source, int batch, int head, int row, int column) {
    using namespace cute;
    Mbarrier::wait(&m_ring.empty[m_load.stage], m_load.phase ^ 1);
    if (elect_one_sync()) {
      std::uint64_t* const loaded = &m_ring.loaded[m_load.stage];
      Tensor from = tile_at(source, BlockShape{}, batch, head, row, column);
      Tensor to =
          make_tensor(make_smem_ptr<float>(m_ring.blocks[m_load.stage].bytes), BlockLayout{});
      Mbarrier::arrive_and_expect_tx(loaded, Load::kTileBytes);
      block::block_copy(source.atom, group_modes<0, 2>(from), group_modes<0, 2>(to), loaded);
    }
    __syncwarp();
    m_load.advance();
  }

  __device__ void split() {
    const int thread = threadIdx.x % kGroupThreads;
    const int stage = m_split.stage;
    unsigned char* const bytes = m_ring.blocks[stage].bytes;
    Mbarrier::wait(&m_ring.loaded[stage], m_split.phase);

    // A thread has four neighbouring columns of every eighth row.
    float4 x[8];
    float peaks[4] = {};
    CUTE_UNROLL
    for (int i = 0; i < 8; ++i) {
      x[i] = reinterpret_cast<const float4*>(bytes)[i * kGroupThreads + thread];
      peaks[0] = fmaxf(peaks[0], fabsf(x[i].x));
      peaks[1] = fmaxf(peaks[1], fabsf(x[i].y));
      peaks[2] = fmaxf(peaks[2], fabsf(x[i].z));
      peaks[3] = fmaxf(peaks[3], fabsf(x[i].w));
    }
    const float peak = fmaxf(fmaxf(peaks[0], peaks[1]), fmaxf(peaks[2], peaks[3]));
    const unsigned in_warp = __reduce_max_sync(kWholeWarp, __float_as_uint(peak));
    if (thread % 32 == 0)
      reinterpret_cast<unsigned*>(&m_ring.largest[stage])[thread / 32] = in_warp;
    // Past this barrier every thread has also read its part, so the block may be overwritten.
    cutlass::arch::NamedBarrier::sync(kGroupThreads, m_barrier);
    const uint4 all = m_ring.largest[stage];
    const unsigned largest = max(max(all.x, all.y), max(all.z, all.w));

    const unsigned unit_exponent = max(largest >> 23, 15U) - 14;
    const float scale = __uint_as_float((254 - unit_exponent) << 23);
    if (thread == 0) m_ring.units[stage] = largest == 0 ? 0 : __uint_as_float(unit_exponent << 23);

    unsigned char* const target = bytes + swizzled(thread / 16, thread % 16 / 2) + thread % 2 * 8;
    CUTE_UNROLL
    for (int i = 0; i < 8; ++i) {
      uint2 high, low;
      split_pair(x[i].x * scale, x[i].y * scale, high.x, low.x);
      split_pair(x[i].z * scale, x[i].w * scale, high.y, low.y);
      *reinterpret_cast<uint2*>(target + i * 8 * kPanelRowBytes) = high;
      *reinterpret_cast<uint2*>(target + i * 8 * kPanelRowBytes + kPlaneBytes) = low;
    }
    cutlass::arch::fence_view_async_shared();
    Mbarrier::arrive(&m_ring.split[stage]);
    m_split.advance();
  }

 private:
  Ring<kStages>& m_ring;
  RingPlace<kStages, kSplitters> m_load, m_split;
  int m_barrier;
};

/// A warp that waits for and releases every block.
template <int kStages>
class Reader {
 public:
  __device__ explicit Reader(Ring<kStages>& ring) : m_ring(ring) {}

  __device__ void wait() const { Mbarrier::wait(&m_ring.split[m_place.stage], m_place.phase); }
  __device__ const Block& current() const { return m_ring.blocks[m_place.stage]; }
  __device__ float unit() const { return m_ring.units[m_place.stage]; }

  /// Ordinary loads from the block need a proxy fence first.
  __device__ void release() {
    __syncwarp();
    if (threadIdx.x % 32 == 0) Mbarrier::arrive(&m_ring.empty[m_place.stage]);
    m_place.advance();
  }

 private:
  Ring<kStages>& m_ring;
  RingPlace<kStages, 1> m_place{0};
};

}  // namespace warpsmith::detail::attention
