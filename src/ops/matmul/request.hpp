// From the strided, broadcast arrays that a caller has to the Gemms that multiply them.
#pragma once

#include <optional>

#include "ops/matmul/gemm.hpp"
#include "warpsmith/strided.hpp"

namespace warpsmith::detail::products {

using AnyArray = Strided<const void>;

/// c (..., m, n) from a (..., m, k) and b (..., k, n), which have been checked. The leading axes of
/// a and b, and all those of the extra, broadcast to c's. For a total, c has strides of 0.
struct Request {
  AnyArray a, b, c;
  std::optional<AnyArray> extra;
};

/// `product` has the op, the formats and the epilogue. An operand that has no unit stride in its
/// matrices, or a negative one anywhere, is copied to scratch first.
void multiply_arrays(const Gemm& product, Request request, cudaStream_t stream);

}  // namespace warpsmith::detail::products
