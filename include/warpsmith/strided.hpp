#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>

#include "warpsmith/view.hpp"

namespace warpsmith {

/// An array in device memory that someone else owns, with a stride in elements for each axis:
/// `Strided x{pointer, {rows, n}, {pitch, 1}}`. A View converts to one.
template <class T>
struct Strided {
  /// Dense and row-major.
  Strided(T* data, const Shape& shape) : data(data), shape(shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      strides.at(axis) = shape.size(axis + 1, shape.rank());
    }
  }
  Strided(T* data, const Shape& shape, std::initializer_list<std::int64_t> steps)
      : Strided(data, shape, std::span(steps.begin(), steps.size())) {}
  Strided(T* data, const Shape& shape, std::span<const std::int64_t> steps)
      : data(data), shape(shape) {
    if (std::cmp_not_equal(steps.size(), shape.rank())) {
      detail::fail("strided: there are ", steps.size(), " strides, but the shape is ", shape);
    }
    std::copy(steps.begin(), steps.end(), strides.begin());
  }
  template <class U>
    requires std::is_convertible_v<U*, T*>
  Strided(const View<U>& dense) : Strided(dense.data, dense.shape) {}
  template <class U>
    requires std::is_convertible_v<U*, T*>
  Strided(const Strided<U>& other) : data(other.data), shape(other.shape), strides(other.strides) {}

  /// The same memory, with the last two axes swapped.
  Strided transposed() const {
    const int rank = shape.rank();
    if (rank < 2) detail::fail("transposed: the shape is ", shape, ", but must have two axes");
    std::array<std::int64_t, Shape::kMaxRank> extents{}, steps = strides;
    for (int axis = 0; axis < rank; ++axis) extents.at(axis) = shape[axis];
    std::swap(extents.at(rank - 2), extents.at(rank - 1));
    std::swap(steps.at(rank - 2), steps.at(rank - 1));
    return {data, Shape(std::span(extents).first(rank)), std::span(steps).first(rank)};
  }

  /// The stride of an axis with one element means nothing, and nor does any in an empty array.
  bool is_dense() const {
    std::int64_t step = 1;
    for (int axis = shape.rank() - 1; axis >= 0; step *= shape[axis--]) {
      if (shape[axis] != 1 && strides.at(axis) != step) return shape.size() == 0;
    }
    return true;
  }

  friend bool operator==(const Strided&, const Strided&) = default;

  T* data;
  Shape shape;
  std::array<std::int64_t, Shape::kMaxRank> strides{};
};

template <class T>
Strided(const View<T>&) -> Strided<T>;

/// As `In`, with any strides.
template <class T>
using StridedIn = std::type_identity_t<Strided<const T>>;

}  // namespace warpsmith
