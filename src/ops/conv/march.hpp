// What the kernels that march along an axis share on the host.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda/cmath>
#include <limits>

namespace warpsmith::detail::conv {

/// How far each block should march, when `columns` of blocks share an axis of `length`. Starting
/// costs as much as `overhead` steps, and a multiprocessor holds `resident` blocks.
inline int march_length(std::int64_t columns, int length, int overhead, int multiprocessors,
                        int resident) {
  // A block alone leaves the tensor cores idle between its products, for about as long as this.
  constexpr double kIdle = 0.7;
  constexpr int kMostWaves = 8;
  const std::int64_t most = std::min<std::int64_t>(
      length, cuda::ceil_div(std::int64_t{kMostWaves} * multiprocessors * resident, columns));
  double least = std::numeric_limits<double>::infinity();
  int best = length;
  for (int parts = 1; parts <= most; ++parts) {
    const int steps = cuda::ceil_div(length, parts);
    const std::int64_t blocks = cuda::ceil_div(columns * parts, multiprocessors);
    const double cost = (blocks + kIdle * cuda::ceil_div(blocks, resident)) * (steps + overhead);
    if (cost >= least) continue;
    least = cost;
    best = steps;
  }
  return best;
}

}  // namespace warpsmith::detail::conv
