// How the spectral kernels see a convolution: as one tall image, 512 columns wide. An image is cut
// into overlapping strips, which are stacked with rows of zeros between them. A signal is folded
// into lines that overlap by half, and its filter into lines of half that length.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda/cmath>
#include <limits>
#include <optional>

#include "ops/conv/convolution.hpp"

namespace warpsmith::detail::conv {

/// The length of every transform.
inline constexpr int kPoints = 512;

/// Output i of line v is the sum of element i + t of input line v + u, times tap t of line u.
struct SpectralPlan {
  int filter_lines;
  int filter_pitch;
  int hop;     ///< Outputs in a line, and columns from one strip to the next.
  int step;    ///< Lines of output from a tile of kPoints lines.
  int period;  ///< Lines from one strip to the next.
  int lines;   ///< Of output.
};

/// Nothing for a volume, or if the filter would leave too little of a transform for outputs.
inline std::optional<SpectralPlan> plan_spectral(const Box<std::int64_t>& size,
                                                 const Box<int>& taps) {
  constexpr int kLeastOutputs = 64;
  if (size.depth != 1 || taps.depth != 1) return std::nullopt;
  const bool folded = size.is_line() && taps.is_line();
  const int pitch = folded ? kPoints / 2 : taps.width;
  const int filter_lines = folded ? cuda::ceil_div(taps.width, pitch) : taps.height;
  const int hop = folded ? pitch : kPoints + 1 - pitch;
  const int step = kPoints + 1 - filter_lines;
  if (std::min(hop, step) < kLeastOutputs) return std::nullopt;
  const std::int64_t period = size.height + taps.height / 2;
  const std::int64_t lines = cuda::ceil_div(size.width, hop) * period - taps.height / 2;
  if (lines > std::numeric_limits<int>::max() / 2) return std::nullopt;
  return SpectralPlan{filter_lines,           pitch, hop, step, static_cast<int>(period),
                      static_cast<int>(lines)};
}

}  // namespace warpsmith::detail::conv
