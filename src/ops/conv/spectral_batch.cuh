// What the spectral kernels pass to each other.
#pragma once

#include "ops/conv/fourier.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {

/// An output's error is a few times 2^-53 of the most that any output of its tile could be: the
/// largest input times the sum of the taps' magnitudes. Outputs under this much of that are in
/// doubt, which is the tile's limit.
inline constexpr double kDoubtful = 0x1p-31;
/// Adding this many times the limit, and taking it away, rounds off the error. So a sum of whole
/// numbers, or of no terms, is exact.
inline constexpr double kRounder = 0x1p35;
/// An output whose terms' magnitudes add up to this many times the limit is in no doubt.
inline constexpr double kEnoughMagnitude = 0x1p5;

inline constexpr int kMaskWords = kPoints / 32;

/// A bit for each element of a line.
struct alignas(16) Mask {
  unsigned words[kMaskWords];
};

struct LineMasks {
  Mask non_zero;  ///< And finite.
  Mask non_finite;
};

struct LargestTap {
  float magnitude;
  std::int16_t line;
  std::int16_t column;
};

/// Of half a line of the filter.
struct FilterFacts {
  double weight;  ///< The sum of its magnitudes.
  LargestTap largest;
};

/// What the outputs of a tile are checked by.
struct Guard {
  double limit;  ///< NaN if a tap is not finite.
  LargestTap largest;
  bool has_non_finite;
};

/// The lines that pass through scratch together. Pair i has lines first + i and first + pairs + i.
struct Batch {
  int first;
  int pairs;
  int tiles;
  Complex* spectra;     ///< Of the filter's lines, and then of the input's pairs.
  Complex* products;    ///< The spectra of the output's pairs.
  LineMasks* masks;     ///< Two for each pair of the input.
  FilterFacts* filter;  ///< Two for each line, one from each warp.
  Guard* guards;        ///< For each tile.
  /// For each pair of the input and each warp, the largest finite magnitude. It is negated if some
  /// element is not finite.
  float* peaks;
};

/// Starting the next kernel early too would crowd all its blocks on to the few idle
/// multiprocessors.
__device__ inline void await_spectra() { pdl_wait(); }

/// Whether the columns are so short that direct sums down them beat transforms.
bool sums_columns_directly(const SpectralPlan& plan, int pairs);

/// Fills the batch's products and guards.
void convolve_columns(const KernelQueue& queue, const SpectralPlan& plan, const Batch& batch);

}  // namespace warpsmith::detail::conv
