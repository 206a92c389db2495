// FP32 products on Hopper's BF16 tensor cores. Each value is split into three, which hold all of
// its bits and its exponent, and the six largest of the nine products are taken. Nothing is scaled,
// so nothing needs a guard. What is not finite gives NaN.
#pragma once

#include "ops/attention/split_ring.cuh"
#include "ops/attention/squares.cuh"

namespace warpsmith::detail::attention {

/// Two values as three words of BF16 pairs, the largest first.
__device__ inline uint3 thirds_of(float x, float y) {
  const auto take = [&] {
    const std::uint32_t pair = round_pair<__nv_bfloat16>(x, y);
    x -= __uint_as_float(pair << 16), y -= __uint_as_float(pair & 0xffff0000U);
    return pair;
  };
  return {take(), take(), take()};
}

/// A ring of squares, each as three panels. One warpgroup fills it and others read it.
template <int kStages>
struct ThirdsRing {
  /// For the whole thread block, which it synchronises.
  __device__ void initialize(int reader_warps) {
    if (threadIdx.x < kStages) {
      Mbarrier::init(&full[threadIdx.x], kGroupThreads);
      Mbarrier::init(&empty[threadIdx.x], reader_warps);
    }
    __syncthreads();
  }

  /// For the filling warpgroup: the first kColumns of kSide rows from `row` on. Those outside the
  /// span become zeros.
  template <int kColumns>
  __device__ void push(RingPlace<kStages, 1>& place, const Source<float>& source, int row,
                       const Span& span) {
    constexpr int kAcross = kColumns / 4, kDown = kGroupThreads / kAcross;
    const int thread = threadIdx.x % kGroupThreads, down = thread / kAcross,
              quad = thread % kAcross;
    row += down;
    const float* from = source.data + row * source.pitch + 4 * quad;
    float4 values[kSide / kDown];
#pragma unroll
    for (int i = 0; i < kSide / kDown; ++i, row += kDown, from += kDown * source.pitch) {
      const bool inside = 4 * quad < source.columns && row >= span.first && row < span.last;
      values[i] = inside ? __ldg(reinterpret_cast<const float4*>(from)) : float4{};
    }
    Mbarrier::wait(&empty[place.stage], place.phase ^ 1);
    unsigned char* const target = squares[place.stage] + swizzled(down, quad / 2) + quad % 2 * 8;
#pragma unroll
    for (int i = 0; i < kSide / kDown; ++i) {
      const uint3 left = thirds_of(values[i].x, values[i].y),
                  right = thirds_of(values[i].z, values[i].w);
      const auto panel = [&](int third) -> uint2& {
        return *reinterpret_cast<uint2*>(target + third * kPlaneBytes + i * kDown * kPanelRowBytes);
      };
      panel(0) = {left.x, right.x}, panel(1) = {left.y, right.y}, panel(2) = {left.z, right.z};
    }
    cutlass::arch::fence_view_async_shared();
    Mbarrier::arrive(&full[place.stage]);
    place.advance();
  }

  /// For a reading warp: waits for the next square, and returns its stage.
  __device__ int pop(RingPlace<kStages, 1>& place) {
    const int stage = place.stage;
    Mbarrier::wait(&full[stage], place.phase);
    place.advance();
    return stage;
  }

  __device__ void release(int stage) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) Mbarrier::arrive(&empty[stage]);
  }

  alignas(1024) unsigned char squares[kStages][3 * kPlaneBytes];
  std::uint64_t full[kStages], empty[kStages];
};

/// Operand A of kSteps steps of 16, in registers.
template <int kSteps>
class HeldThirds {
 public:
  /// The values lie as a warp's sums do.
  __device__ explicit HeldThirds(const float (&values)[8 * kSteps]) {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const uint3 thirds = thirds_of(values[2 * i], values[2 * i + 1]);
      m_words[0][i] = thirds.x, m_words[1][i] = thirds.y, m_words[2][i] = thirds.z;
    }
    pin(m_words[0]), pin(m_words[1]), pin(m_words[2]);
  }

  /// For a whole warpgroup, in its turn: the product with a square, from step `first` on.
  template <cute::GMMA::Major kOrder, int N, int kGroups>
  __device__ void multiply(float (&product)[N], const unsigned char* square, int first,
                           const Turns<kGroups>& turns) const {
    const Panels<kSide> b(cute::cast_smem_ptr_to_uint(square));
    // The tensor cores truncate as they add, so the sum starts from zero and with the small terms.
    constexpr int kOfA[] = {2, 0, 1, 1, 0, 0}, kOfB[] = {0, 2, 1, 0, 1, 0};
    turns.take();
    cute::warpgroup_arrive();
#pragma unroll
    for (int i = 0; i < 6 * kSteps; ++i) {
      const int term = i / kSteps, step = i % kSteps, of_b = 4 * kOfB[term] + first + step;
      wgmma<__nv_bfloat16, kOrder>(product, &m_words[kOfA[term]][4 * step],
                                   kOrder == kOverColumns ? b.columns(of_b) : b.rows(of_b), i > 0);
    }
    cute::warpgroup_commit_batch();
    turns.pass();
    cute::warpgroup_wait<0>();
    pin(product);
  }

 private:
  std::uint32_t m_words[3][4 * kSteps];
};

}  // namespace warpsmith::detail::attention
