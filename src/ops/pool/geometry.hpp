// Where a pool's windows lie.
#pragma once

#include <cstdint>
#include <vector>

#include "warpsmith/error.hpp"
#include "warpsmith/view.hpp"

namespace warpsmith::detail::pool {

/// The default leaves an axis as it is.
struct Window {
  /// From the first tap to the last.
  std::int64_t span() const { return std::int64_t{dilation} * (taps - 1) + 1; }

  int taps = 1;
  int stride = 1;
  int padding = 0;
  int dilation = 1;
};

struct Axis {
  std::int64_t length = 1;
  std::int64_t outputs = 1;
  Window window;
};

/// A matrix has planes and columns, and a vector only columns.
struct Geometry {
  int rank;
  Axis planes;
  Axis rows;
  Axis columns;
};

/// The shape of the output. Refuses a window that is malformed or does not fit.
inline Shape pooled_shape(const char* op, const Shape& input, const Window& window) {
  const auto check_positive = [op](const char* role, int value) {
    if (value < 1) fail(op, ": ", role, " is ", value, ", but must be 1 or more");
  };
  check_positive("kernel_size", window.taps);
  check_positive("stride", window.stride);
  check_positive("dilation", window.dilation);
  if (window.padding < 0 || window.padding > window.taps / 2) {
    fail(op, ": padding is ", window.padding, ", but must be from 0 to ", window.taps / 2,
         ", half of kernel_size");
  }
  std::vector<std::int64_t> extents(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input[axis] == 0) continue;
    const std::int64_t padded = input[axis] + std::int64_t{2} * window.padding;
    if (padded < window.span()) {
      fail(op, ": the window spans ", window.span(), " elements, but axis ", axis, " has only ",
           padded, " with its padding");
    }
    extents[axis] = (padded - window.span()) / window.stride + 1;
  }
  return Shape(extents);
}

}  // namespace warpsmith::detail::pool
