// FP32 products on Hopper's BF16 tensor cores. Each value is split into three, which hold all of
// its bits and its exponent, and the six largest of the nine products are taken. Nothing is scaled,
// so nothing needs a guard. What is not finite gives NaN.
#pragma once

#include "ops/attention/split_ring.cuh"
#include "ops/attention/squares.cuh"

namespace warpsmith::detail::attention {

/// Two values as three words of BF16 pairs, the largest first.
__device__ inline uint3 thirds_of(float x, float y) {
  const auto take = [&] { return take_bf16_parts<false>(x, y); };
  return {take(), take(), take()};
}

/// Leaves the little that shared memory spares of L1 to what is read twice.
__device__ inline float4 read_once(const float* from) {
  float4 x;
  asm volatile("ld.global.nc.L1::no_allocate.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(x.x), "=f"(x.y), "=f"(x.z), "=f"(x.w)
               : "l"(from));
  return x;
}

/// A ring of squares, each as three panels. One warpgroup fills it and others read it.
template <int kStages>
struct ThirdsRing {
  using Place = RingPlace<kStages, 1>;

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
  __device__ void push(Place& place, const Source<float>& source, int row, const Span& span) {
    constexpr int kAcross = kColumns / 4, kDown = kGroupThreads / kAcross;
    const int thread = threadIdx.x % kGroupThreads, down = thread / kAcross,
              quad = thread % kAcross;
    row += down;
    const float* from = source.data + row * source.pitch + 4 * quad;
    float4 values[kSide / kDown];
#pragma unroll
    for (int i = 0; i < kSide / kDown; ++i, row += kDown, from += kDown * source.pitch) {
      const bool inside = 4 * quad < source.columns && row >= span.first && row < span.last;
      values[i] = inside ? read_once(from) : float4{};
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

  /// For a reading warp, any number of times until it releases the square.
  __device__ const unsigned char* wait(Place place) {
    Mbarrier::wait(&full[place.stage], place.phase);
    return squares[place.stage];
  }

  __device__ void release(Place place) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) Mbarrier::arrive(&empty[place.stage]);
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
    fence_operands(m_words);
  }

  /// For a whole warpgroup, in its turn: the product with a square, from step `first` on. Waiting
  /// for it here also keeps ptxas from leaving the splitting until the turn has begun.
  template <Major kOrder, int N, class Ring, int kGroups>
  __device__ void multiply(float (&product)[N], Ring& ring, typename Ring::Place place, int first,
                           const Turns<kGroups>& turns) const {
    const Panels<kSide> b(cute::cast_smem_ptr_to_uint(ring.wait(place)));
    turns.take();
    cute::warpgroup_arrive();
#pragma unroll
    for (int i = 0; i < 6 * kSteps; ++i) {
      const int2 term = thirds_of_term(i / kSteps);
      const int step = i % kSteps, of_b = 4 * term.y + first + step;
      wgmma<__nv_bfloat16, kOrder>(product, &m_words[term.x][4 * step],
                                   kOrder == kOverColumns ? b.columns(of_b) : b.rows(of_b), i > 0);
    }
    cute::warpgroup_commit_batch();
    turns.pass();
    cute::warpgroup_wait<0>();
    fence_operands(product);
  }

 private:
  std::uint32_t m_words[3][4 * kSteps];
};

}  // namespace warpsmith::detail::attention
