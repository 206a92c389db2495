// What the built-in problems share. A family F defines `std::vector<Problem> F_problems()`.
#pragma once

#include <cmath>
#include <vector>

#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

/// `base` with NaN and both infinities, each at about one element in `period`.
inline Generator with_specials(const Generator& base, float period) {
  return sprinkled(sprinkled(sprinkled(base, NAN, 1 / period), INFINITY, 1 / period), -INFINITY,
                   1 / period);
}

/// `value`, moved to where FP16, TF32 and BF16 all round it towards zero. The errors of rounding
/// such inputs add up in a sum, where those of random ones would cancel.
WARPSMITH_HD inline float rounding_down(float value) {
  return bits_as<float>((bits_as<std::uint32_t>(value) & ~0x9fffU) | 0x0f00U);
}

/// For long sums over lines of `length(sizes)` elements. Faint noise, under about `count` large
/// values a line that are often at its ends, and in the same places in all inputs of a run. No
/// sample tells such a sum, and FP32 gets it right in any order.
Generator few_dominate(std::function<Index(const Sizes&)> length, float count, bool biased = false);

/// The larger, or NaN if either is, as torch.maximum.
struct Larger {
  template <class Real>
  WARPSMITH_HD Real operator()(Real a, Real b) const {
    return a > b || std::isnan(a) ? a : b;
  }
};

template <class Real>
WARPSMITH_HD Real at_least(Real x, double low) {
  return Larger{}(x, static_cast<Real>(low));
}

template <class Real>
WARPSMITH_HD Real square(Real x) {
  return x * x;
}

/// The lines of an array along one of its axes.
struct Lines {
  /// For a problem whose parameters are `shape` and `dim`.
  static Lines along_dim(const Sizes& sizes) {
    const std::vector<Index>& shape = sizes.shape("shape");
    const Index dim = sizes["dim"];
    Lines lines{1, shape.at(dim), 1};
    for (Index axis = 0; axis < std::ssize(shape); ++axis) {
      if (axis != dim) lines.count *= shape[axis];
      if (axis > dim) lines.inner *= shape[axis];
    }
    return lines;
  }

  /// The index of element `j` of a line.
  WARPSMITH_HD Index at(Index line, Index j) const {
    return (line / inner * length + j) * inner + line % inner;
  }
  WARPSMITH_HD Index line_of(Index i) const { return i / (length * inner) * inner + i % inner; }

  Index count;
  Index length;
  Index inner = 1;
};

/// The edge cases of an op whose values are `dim` and `shape`. Long lines get `long_lines`.
inline void add_axis_edges(Problem& problem, const Twist& long_lines) {
  problem.edge("one element", {0, {1, 1}})
      .edge("one axis", {0, {7}})
      .edge("an axis of length 1", {1, {2, 1, 3}})
      .edge("five axes", {3, {5, 3, 2, 7, 4}})
      .edge("many short lines", {1, {70001, 3}})
      .edge("many short columns", {0, {2, 70004}})
      .edge("long odd rows", {1, {3, 70001}}, long_lines)
      .edge("long rows", {1, {2, 65536}}, long_lines)
      .edge("long odd columns", {0, {20001, 3}}, long_lines)
      .edge("long columns", {1, {2, 4100, 24}}, long_lines)
      .misaligned({1, {6, 20, 16}})
      .misaligned({2, {6, 20, 16}})
      .strict("no lines", {1, {0, 5, 4}});
  for (const int dim : {0, 1, 2}) problem.edge("odd", {dim, {33, 129, 65}});
}

}  // namespace warpsmith::detail
