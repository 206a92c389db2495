// A convolution whose arguments have been checked, and the kernels that can compute it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <limits>

#include "warpsmith/error.hpp"

namespace warpsmith::detail::conv {

/// Lets the kernels count taps, and the padding around them, in an int.
inline constexpr std::int64_t kMaxTaps = std::int64_t{1} << 30;

/// The extents of a volume. An image has depth 1, and a signal has height 1 too.
template <class Integer>
struct Box {
  std::int64_t count() const { return std::int64_t{depth} * height * width; }
  bool is_line() const { return depth == 1 && height == 1; }

  Integer depth;
  Integer height;
  Integer width;
};

enum class Activation { none, relu_hardswish };

struct Convolution {
  const float* x;
  const float* filter;
  float* y;
  Box<std::int64_t> size;
  Box<int> taps;
  Activation activation = Activation::none;
};

/// Maxima over the results of a 1D convolution. The default windows keep each result as it is.
struct Windows {
  std::int64_t span() const { return std::int64_t{dilation} * (size - 1) + 1; }

  std::int64_t count;
  int size = 1;
  int stride = 1;
  int padding = 0;
  int dilation = 1;
};

/// The windows over `length` results, of which an empty input has none. Throws if they are invalid.
Windows checked_windows(const char* op, std::int64_t length, int size, int stride, int padding,
                        int dilation);

struct Call {
  const char* op;
  cudaStream_t stream;
};

inline unsigned grid_size(const char* op, std::int64_t tiles) {
  if (tiles > std::numeric_limits<int>::max()) {
    fail(op, ": the output needs ", tiles, " tiles, but at most 2^31 - 1 are allowed");
  }
  return static_cast<unsigned>(tiles);
}

/// Short 1D filters, pooled or not. Returns false, and does nothing, for anything else.
bool try_line(const Call& call, const Convolution& job, const Windows& windows);

/// As try_line, for longer filters on Hopper.
bool try_long_line(const Call& call, const Convolution& job, const Windows& windows);

/// Small square and cubic filters. Returns false, and does nothing, for anything else.
bool try_square(const Call& call, const Convolution& job);

/// Cubic filters of side 7 to 13, on Hopper. Returns false, and does nothing, for anything else.
bool try_cube(const Call& call, const Convolution& job);

/// Square filters of side 7 to 13, on Hopper. Returns false, and does nothing, for anything else.
bool try_strip(const Call& call, const Convolution& job);

/// Large 1D and 2D filters. Returns false, and does nothing, for anything else.
bool try_spectral(const Call& call, const Convolution& job);

/// Any filter.
void run_toeplitz(const Call& call, const Convolution& job);

/// y = the maxima over windows of x, which has `length` elements.
void run_maxima(const Call& call, const float* x, std::int64_t length, const Windows& windows,
                float* y);

}  // namespace warpsmith::detail::conv
