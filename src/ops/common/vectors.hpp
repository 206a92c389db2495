// Argument checks for ops whose arrays have rank 1.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail {

/// Checks vectors of one length and an output of shape `wanted`, and returns that length.
template <class T>
std::int64_t check_vectors(const char* op, std::initializer_list<View<const T>> inputs,
                           const View<T>& output, const Shape& wanted, InPlace in_place) {
  const Shape& shape = inputs.begin()->shape;
  if (shape.rank() != 1) fail(op, ": the input has shape ", shape, ", but must have rank 1");
  check_shape(op, "the output", output.shape, wanted);
  check_pointer(op, "the output", output);
  check_inputs<T>(op, "an input", {inputs.begin(), inputs.size()}, shape, output, in_place);
  return shape[0];
}

}  // namespace warpsmith::detail
