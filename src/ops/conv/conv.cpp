// Checks the arguments of the convolutions, and chooses their kernels.
#include "warpsmith/ops/conv.hpp"

#include "ops/conv/convolution.hpp"
#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

namespace warpsmith {
namespace detail::conv {
namespace {

template <class Integer>
Box<Integer> box_of(const Shape& shape) {
  const auto from_end = [&](int back) {
    return static_cast<Integer>(back <= shape.rank() ? shape[shape.rank() - back] : 1);
  };
  return {from_end(3), from_end(2), from_end(1)};
}

/// Checks everything but the shape of the output.
Convolution checked(const char* op, int rank, In<float> x, In<float> filter, View<float> y) {
  check_pointer(op, "the output", y);
  for (const auto& [role, view] : {std::pair{"the input", x}, std::pair{"the filter", filter}}) {
    if (view.shape.rank() != rank) {
      fail(op, ": ", role, " has rank ", view.shape.rank(), ", but must have rank ", rank);
    }
    check_inputs<float>(op, role, {&view, 1}, view.shape, y, InPlace::refused);
  }
  if (filter.size() % 2 == 0) {
    fail(op, ": the filter has shape ", filter.shape, ", but its extents must be odd");
  }
  if (filter.size() > kMaxTaps) {
    fail(op, ": the filter has ", filter.size(), " taps, but at most 2^30 are allowed");
  }
  return {x.data, filter.data, y.data, box_of<std::int64_t>(x.shape), box_of<int>(filter.shape)};
}

bool try_pooled(const Call& call, const Convolution& job, const Windows& windows) {
  return try_long_line(call, job, windows) || try_line(call, job, windows);
}

void run(const Call& call, const Convolution& job) {
  if (job.size.count() == 0) return;
  const bool done = try_pooled(call, job, {job.size.width}) || try_cube(call, job) ||
                    try_strip(call, job) || try_square(call, job) || try_spectral(call, job);
  if (!done) run_toeplitz(call, job);
}

void convolve(const Call& call, int rank, In<float> x, In<float> filter, View<float> y,
              Activation activation = Activation::none) {
  Convolution job = checked(call.op, rank, x, filter, y);
  check_shape(call.op, "the output", y.shape, x.shape);
  job.activation = activation;
  run(call, job);
}

}  // namespace

Windows checked_windows(const char* op, std::int64_t length, int size, int stride, int padding,
                        int dilation) {
  for (const auto& [name, value] : {std::pair{"kernel_size", size}, std::pair{"stride", stride},
                                    std::pair{"dilation", dilation}}) {
    if (value < 1) fail(op, ": ", name, " is ", value, ", but must be 1 or more");
  }
  if (padding < 0 || padding > size / 2) {
    fail(op, ": padding is ", padding, ", but must be from 0 to kernel_size / 2 = ", size / 2);
  }
  Windows windows{0, size, stride, padding, dilation};
  if (length == 0) return windows;
  const std::int64_t padded = length + 2 * std::int64_t{padding};
  if (windows.span() > padded) {
    fail(op, ": a window spans ", windows.span(), " elements, but the padded input has ", padded);
  }
  windows.count = (padded - windows.span()) / stride + 1;
  return windows;
}

}  // namespace detail::conv

void conv_1d(In<float> x, In<float> filter, View<float> y, cudaStream_t stream) {
  detail::conv::convolve({"conv_1d", stream}, 1, x, filter, y);
}

void conv_2d(In<float> x, In<float> filter, View<float> y, cudaStream_t stream) {
  detail::conv::convolve({"conv_2d", stream}, 2, x, filter, y);
}

void conv_3d(In<float> x, In<float> filter, View<float> y, cudaStream_t stream) {
  detail::conv::convolve({"conv_3d", stream}, 3, x, filter, y);
}

void conv2d_relu_hardswish(In<float> x, In<float> filter, View<float> y, cudaStream_t stream) {
  detail::conv::convolve({"conv2d_relu_hardswish", stream}, 2, x, filter, y,
                         detail::conv::Activation::relu_hardswish);
}

void conv1d_maxpool1d(In<float> x, In<float> filter, int kernel_size, int stride, int padding,
                      int dilation, View<float> y, cudaStream_t stream) {
  using namespace detail::conv;
  const Call call{"conv1d_maxpool1d", stream};
  Convolution job = checked(call.op, 1, x, filter, y);
  const Windows windows =
      checked_windows(call.op, x.size(), kernel_size, stride, padding, dilation);
  detail::check_shape(call.op, "the output", y.shape, {windows.count});
  if (windows.count == 0 || try_pooled(call, job, windows)) return;

  const detail::Scratch sums(call.op, x.size() * sizeof(float), stream);
  job.y = static_cast<float*>(sums.data());
  run(call, job);
  run_maxima(call, job.y, x.size(), windows, y.data);
}

}  // namespace warpsmith
