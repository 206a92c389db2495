#include "ops/common/instantiate.hpp"
#include "ops/reduce/functors.cuh"
#include "warpsmith/ops/reduce.hpp"
#include "warpsmith/rows.cuh"

namespace warpsmith {

namespace {

void check_length(const char* op, const Shape& shape, int dim,
                  std::int64_t most = Shape::kMaxElements) {
  const std::int64_t length = detail::AxisExtents::about(op, shape, dim).length;
  if (length < 1 || length > most) {
    detail::fail(op, ": axis ", dim, " has ", length, " elements, but must have 1 to ", most);
  }
}

}  // namespace

template <Floating T>
void max_dim(In<T> x, int dim, View<T> y, cudaStream_t stream) {
  check_length("max_dim", x.shape, dim);
  detail::reduce_axis({"max_dim", stream}, detail::Plain<Max>{}, {x}, dim, y);
}
WARPSMITH_INSTANTIATE(max_dim);

template <Floating T>
void min_dim(In<T> x, int dim, View<T> y, cudaStream_t stream) {
  check_length("min_dim", x.shape, dim);
  detail::reduce_axis({"min_dim", stream}, detail::Plain<detail::Min>{}, {x}, dim, y);
}
WARPSMITH_INSTANTIATE(min_dim);

template <class T>
  requires Floating<std::remove_const_t<T>>
void argmax(View<T> x, int dim, View<int> positions, cudaStream_t stream) {
  check_length("argmax", x.shape, dim, INT_MAX);
  detail::reduce_axis({"argmax", stream}, detail::FirstPositionOf<Max>{}, {View<const T>(x)}, dim,
                      positions);
}
WARPSMITH_INSTANTIATE(argmax);
WARPSMITH_INSTANTIATE_CONST(argmax);

template <class T>
  requires Floating<std::remove_const_t<T>>
void argmin(View<T> x, int dim, View<int> positions, cudaStream_t stream) {
  check_length("argmin", x.shape, dim, INT_MAX);
  detail::reduce_axis({"argmin", stream}, detail::FirstPositionOf<detail::Min>{},
                      {View<const T>(x)}, dim, positions);
}
WARPSMITH_INSTANTIATE(argmin);
WARPSMITH_INSTANTIATE_CONST(argmin);

}  // namespace warpsmith
