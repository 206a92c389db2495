// Blocks that share a query's keys each leave a part, and a second kernel joins those in order.
#pragma once

#include "ops/attention/call.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

namespace warpsmith::detail::attention {

inline constexpr int kMostSplits = 128;

/// Part s of row r has the index r * splits + s.
struct Parts {
  int splits;
  float2* statistics;
  float* sums;  ///< Rows as wide as the output's, not yet divided by their weights.
};

/// With one split there are no parts, and nothing to join.
class SharedKeys {
 public:
  SharedKeys(const Task& task, int splits, cudaStream_t stream);

  const Parts& parts() const { return m_parts; }
  template <class T>
  void join(const Call<T>& call) const;

 private:
  Scratch m_scratch;
  Parts m_parts;
  cudaStream_t m_stream;
};

}  // namespace warpsmith::detail::attention
