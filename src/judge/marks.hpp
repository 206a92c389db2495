// Sums up an array of bytes, of which 1 marks an element, on the device that holds it.
#pragma once

#include "warpsmith/problem/buffer.hpp"

namespace warpsmith::detail {

struct Spacing {
  Index count = 0, first = 0, last = 0;
  Index step = 0;  ///< The greatest that divides every distance between two marks.
};

Spacing spacing_of(const Array& marks);

/// Marks the indices of an axis at which any element is marked.
Buffer marks_along(const Array& marks, Index stride, Index extent);

}  // namespace warpsmith::detail
