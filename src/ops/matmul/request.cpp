#include "ops/matmul/request.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/matmul/plan.hpp"
#include "ops/matmul/vectors.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

namespace warpsmith::detail::products {
namespace {

/// With fewer rows than this in each matrix, copying a is cheaper than reading one b for each.
constexpr std::int64_t kLeastRowsInPlace = 1024;

/// Counts from the last axis, which is 1. An axis that is missing or has one element gives 0.
std::int64_t stride_of(const AnyArray& array, int from_end) {
  const int axis = array.shape.rank() - from_end;
  return axis >= 0 && array.shape[axis] > 1 ? array.strides.at(axis) : 0;
}

std::int64_t extent_of(const AnyArray& array, int from_end) {
  return array.shape[array.shape.rank() - from_end];
}

bool is_unit(const AnyArray& array, int from_end) {
  return extent_of(array, from_end) <= 1 || stride_of(array, from_end) == 1;
}

bool is_readable(const AnyArray& array) {
  return (is_unit(array, 1) || is_unit(array, 2)) && std::ranges::min(array.strides) >= 0;
}

/// An axis of the output, with each array's stride along it.
struct Axis {
  Axis(const Request& request, int from_end)
      : extent(extent_of(request.c, from_end)),
        a(stride_of(request.a, from_end)),
        b(stride_of(request.b, from_end)),
        c(stride_of(request.c, from_end)),
        extra(request.extra ? stride_of(*request.extra, from_end) : 0) {}

  /// Takes in the next axis further out, if every array just goes on along it.
  bool absorb(const Axis& outer) {
    if (extent == 1) {
      *this = outer;
      return true;
    }
    const bool goes_on =
        outer.extent == 1 || (outer.a == a * extent && outer.b == b * extent &&
                              outer.c == c * extent && outer.extra == extra * extent);
    if (goes_on) extent *= outer.extent;
    return goes_on;
  }

  std::int64_t extent, a, b, c, extra;
};

/// The rows, with all the leading axes that can be more rows, and then the batch's axes.
std::vector<Axis> axes_of(const Request& request) {
  std::vector<Axis> axes{Axis(request, 2)};
  axes[0].b = 0;
  const bool rows_go_on = is_unit(request.a, 1);
  for (int from_end = 3; from_end <= request.c.shape.rank(); ++from_end) {
    const Axis axis(request, from_end);
    if (axis.extent == 1) continue;
    const bool may_join = axes.size() > 1 || (axis.b == 0 && (rows_go_on || axes[0].extent > 1));
    if (!may_join || !axes.back().absorb(axis)) axes.push_back(axis);
  }
  return axes;
}

Operand operand_of(const void* data, std::int64_t lines, std::int64_t line_stride, std::int64_t k,
                   std::int64_t k_stride) {
  const bool k_major = k <= 1 || k_stride == 1;
  // The pitch of a single row is free, so it is one that TMA takes.
  return {data, !k_major ? k_stride : lines > 1 ? line_stride : round_up(k, 8), k_major};
}

/// The first two of `axes` are the product's batch, and it is repeated along the others.
void run_along(Gemm product, std::span<const Axis> axes, cudaStream_t stream) {
  if (axes.size() <= 2) {
    for (std::size_t level = 0; level < axes.size(); ++level) {
      const auto at = level == 0 ? &Batch::inner : &Batch::outer;
      const Axis& axis = axes[level];
      product.batch.*at = axis.extent, product.c_batch.*at = axis.c;
      product.a.batch.*at = axis.a, product.b.batch.*at = axis.b;
      product.extra.batch.*at = axis.extra;
    }
    return gemm(product, stream);
  }
  const Axis& axis = axes.back();
  const auto next = [&](const void* data, std::int64_t stride) {
    return static_cast<char*>(const_cast<void*>(data)) + stride * bytes_of(product.input);
  };
  for (std::int64_t i = 0; i < axis.extent; ++i) {
    run_along(product, axes.first(axes.size() - 1), stream);
    product.a.data = next(product.a.data, axis.a), product.b.data = next(product.b.data, axis.b);
    product.c = next(product.c, axis.c), product.extra.data = next(product.extra.data, axis.extra);
  }
}

}  // namespace

void multiply_arrays(const Gemm& described, Request request, cudaStream_t stream) {
  Gemm product = described;
  if (request.c.shape.size() == 0 && !product.total) return;
  if (!product.total && !is_unit(request.c, 1)) {  // The kernels write rows.
    request = {request.b.transposed(), request.a.transposed(), request.c.transposed(),
               request.extra ? std::optional(request.extra->transposed()) : std::nullopt};
  }
  std::optional<Scratch> copies[2];
  const auto make_dense = [&](AnyArray& array, std::optional<Scratch>& copy) {
    copy.emplace(product.op, array.shape.size() * bytes_of(product.input), stream);
    copy_dense(product.op, array, product.input, copy->data(), stream);
    array = {copy->data(), array.shape};
  };
  if (!is_readable(request.b)) make_dense(request.b, copies[1]);
  std::vector<Axis> axes = axes_of(request);
  const bool shares_b = axes.size() > 1 && request.b.shape.rank() == 2;
  if (!is_readable(request.a) || (shares_b && !request.a.is_dense() &&
                                  (product.total || axes[0].extent < kLeastRowsInPlace))) {
    make_dense(request.a, copies[0]);
    axes = axes_of(request);
  }
  // An empty total has nothing to walk along.
  if (request.c.shape.size() == 0) axes.erase(axes.begin() + 1, axes.end()), axes[0].extent = 0;

  const Axis rows = axes[0], columns(request, 1);
  product.m = rows.extent, product.n = columns.extent;
  product.k = product.alpha == 0 ? 0 : extent_of(request.a, 1);
  product.a = operand_of(request.a.data, product.m, rows.a, product.k, stride_of(request.a, 1));
  product.b = operand_of(request.b.data, product.n, columns.b, product.k, stride_of(request.b, 2));
  product.c = const_cast<void*>(request.c.data), product.c_pitch = rows.c;
  if (request.extra) product.extra = {request.extra->data, rows.extra, columns.extra};
  run_along(product, std::span(axes).subspan(1), stream);
}

}  // namespace warpsmith::detail::products
