// A manifest's expressions in postfix form. One evaluator serves numbers, ranges of numbers and
// TensorRT's symbolic extents.
#pragma once

#include <span>
#include <vector>

#include "warpsmith/deploy.hpp"

namespace warpsmith::deploy::detail {

using warpsmith::detail::fail;

enum class Op {
  // These push a value.
  constant,
  attribute,
  extent,
  elements,
  sm_count,
  // This takes one.
  next_power_of_2,
  // These take two. All but the last two are also TensorRT's, and keep whole numbers whole.
  add,
  subtract,
  multiply,
  floor_divide,
  ceil_divide,
  min,
  max,
  equal,
  less,
  divide,
  power,
};

struct Step {
  Op op;
  Number value;
  int index = 0;  ///< Of an input or attribute.
  int axis = 0;   ///< From the end if negative.
};

/// Reading a bundle checks that the steps leave one value, and that the indices are in range.
using Expression = std::vector<Step>;

/// As Triton's, up to 2^48. It is spelt in the operators that every Algebra has.
template <class Algebra, class Value>
Value next_power_of_2(const Algebra& algebra, const Value& value) {
  Value power = algebra.constant(0);
  for (std::int64_t next = 1; next <= std::int64_t{1} << 48; next *= 2) {
    const Value needed = algebra.apply(Op::less, algebra.constant(next / 2), value);
    power =
        algebra.apply(Op::max, power, algebra.apply(Op::multiply, needed, algebra.constant(next)));
  }
  return power;
}

/// An Algebra has `constant(Number)`, `rank(input)`, `extent(input, axis)`, `sm_count()` and
/// `apply(Op, a, b)`.
template <class Algebra>
auto evaluate(const Expression& expression, const Algebra& algebra,
              std::span<const Number> attributes) {
  std::vector<decltype(algebra.constant(0))> stack;
  stack.reserve(expression.size());
  for (const Step& step : expression) {
    if (step.op == Op::constant) {
      stack.push_back(algebra.constant(step.value));
    } else if (step.op == Op::attribute) {
      stack.push_back(algebra.constant(attributes[step.index]));
    } else if (step.op == Op::extent) {
      const int rank = algebra.rank(step.index);
      if (step.axis < -rank || step.axis >= rank)
        fail("input ", step.index, " has rank ", rank, ", and so no axis ", step.axis);
      stack.push_back(algebra.extent(step.index, step.axis < 0 ? step.axis + rank : step.axis));
    } else if (step.op == Op::elements) {
      stack.push_back(algebra.constant(1));
      for (int axis = 0; axis < algebra.rank(step.index); ++axis)
        stack.back() = algebra.apply(Op::multiply, stack.back(), algebra.extent(step.index, axis));
    } else if (step.op == Op::sm_count) {
      stack.push_back(algebra.sm_count());
    } else if (step.op == Op::next_power_of_2) {
      stack.back() = next_power_of_2(algebra, stack.back());
    } else {
      const auto right = stack.back();
      stack.pop_back();
      stack.back() = algebra.apply(step.op, stack.back(), right);
    }
  }
  return stack.back();
}

/// Throws for a float.
std::int64_t as_whole(const Number& number);
double as_real(const Number& number);

/// A GPU with more SMs counts as having this many, which bounds a workspace on any GPU.
inline constexpr int kMostSms = 512;

/// Python's arithmetic, except that an overflow of 64 bits is an error.
struct Numbers {
  static Number constant(const Number& value) { return value; }
  int rank(int input) const { return inputs[input].rank; }
  Number extent(int input, int axis) const { return inputs[input].shape[axis]; }
  /// Of the current context's GPU.
  static Number sm_count();
  static Number apply(Op op, const Number& a, const Number& b);

  std::span<const Tensor> inputs;
};

/// Bounds on a whole expression, over all shapes from `least` to `most`.
struct Ranges {
  struct Range {
    std::int64_t low;
    std::int64_t high;
  };

  static Range constant(const Number& value) { return {as_whole(value), as_whole(value)}; }
  int rank(int input) const { return most[input].rank; }
  Range extent(int input, int axis) const {
    return {least[input].shape[axis], most[input].shape[axis]};
  }
  Range sm_count() const { return sms; }
  static Range apply(Op op, Range a, Range b);

  std::span<const Tensor> least;
  std::span<const Tensor> most;
  Range sms = {1, kMostSms};
};

}  // namespace warpsmith::deploy::detail
