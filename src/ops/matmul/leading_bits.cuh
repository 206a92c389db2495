// Every addition to a sum rounds at the size of the sum, so the error of a long one grows with its
// length. Its leading 16 bits are therefore set aside in shared memory now and then, exactly, and
// the registers go on with the small rest.
#pragma once

#include <cute/arch/copy_sm90_tma.hpp>

#include "ops/matmul/epilogue.cuh"

namespace warpsmith::detail::products {

/// For a whole warp, with kCount sums in each lane. Without kOverflows, none may be infinite.
template <int kCount, bool kOverflows = false>
class LeadingBits {
 public:
  static constexpr int kSteps = 32;  ///< Between two calls of `take_from`.

  __device__ explicit LeadingBits(Staging& staging)
      : m_words(reinterpret_cast<uint4*>(&staging) + lane_id()) {
    static_assert(32 * kCount * 2 <= sizeof staging);
  }

  __device__ void take_from(float (&sums)[kCount], bool first) const {
    if (first) {
      cute::tma_store_wait<0>();  // The last tile's results have left the staging.
      __syncwarp();
    } else {
      give_back(sums);
    }
#pragma unroll
    for (int i = 0; i < kCount; i += 8) {
      const auto take_pair = [&](int j) {
        const unsigned x = bits_of(sums[j]), y = bits_of(sums[j + 1]);
        sums[j] -= __uint_as_float(x & kLeading), sums[j + 1] -= __uint_as_float(y & kLeading);
        return __byte_perm(x, y, 0x7632);
      };
      m_words[4 * i] = {take_pair(i), take_pair(i + 2), take_pair(i + 4), take_pair(i + 6)};
    }
  }

  __device__ void give_back(float (&sums)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; i += 8) {
      const auto add_pair = [&](int j, unsigned word) {
        sums[j] += __uint_as_float(word << 16), sums[j + 1] += __uint_as_float(word & kLeading);
      };
      const uint4 words = m_words[4 * i];
      add_pair(i, words.x), add_pair(i + 2, words.y);
      add_pair(i + 4, words.z), add_pair(i + 6, words.w);
    }
  }

 private:
  static constexpr unsigned kLeading = 0xffff0000U;

  __device__ static unsigned bits_of(float sum) {
    return __float_as_uint(kOverflows && isinf(sum) ? 0 : sum);
  }

  uint4* m_words;
};

}  // namespace warpsmith::detail::products
