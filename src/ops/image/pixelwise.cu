// The image ops in which each pixel stands alone.
#include <cuda/cmath>
#include <limits>

#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/map.cuh"
#include "warpsmith/ops/image.hpp"

namespace warpsmith {
namespace detail::image {
namespace {

constexpr int kThreads = 128;
constexpr int kChannels = 3;

struct Threshold {
  __device__ float operator()(float pixel) const { return pixel > level ? 255 : 0; }
  float level;
};

/// Each of the three loads takes a third of the lines that it touches, and L1 serves the rest.
template <int kWidth>
__device__ void convert_pixels(const float* rgb, float* gray, std::int64_t first) {
  Pack<float, kWidth> packs[kChannels];
#pragma unroll
  for (int i = 0; i < kChannels; ++i) {
    packs[i] = load_constant_pack<kWidth>(rgb + first * kChannels + i * kWidth);
  }
  store_pack<kWidth>(gray + first, [&](int pixel) {
    const auto channel = [&](int c) {
      return packs[(pixel * kChannels + c) / kWidth][(pixel * kChannels + c) % kWidth];
    };
    return fmaf(0.587F, channel(1), fmaf(0.299F, channel(0), 0.114F * channel(2)));
  });
}

template <int kWidth>
__global__ void __launch_bounds__(kThreads)
    grayscale_kernel(const float* rgb, float* gray, const std::int64_t pixels) {
  const std::int64_t first = (std::int64_t{blockIdx.x} * kThreads + threadIdx.x) * kWidth;
  if (first + kWidth <= pixels) return convert_pixels<kWidth>(rgb, gray, first);
#pragma unroll 1
  for (std::int64_t i = first; i < pixels; ++i) convert_pixels<1>(rgb, gray, i);
}

}  // namespace
}  // namespace detail::image

void grayscale(In<float> rgb, View<float> gray, cudaStream_t stream) {
  using namespace detail;
  using namespace detail::image;
  constexpr const char* kName = "grayscale";
  constexpr std::int64_t kMostPixels = std::int64_t{std::numeric_limits<int>::max()} * kThreads;
  if (rgb.shape.rank() != 3 || rgb.shape[2] != kChannels) {
    fail(kName, ": the image has shape ", rgb.shape, ", but must be height x width x 3");
  }
  check_shape(kName, "the output", gray.shape, {rgb.shape[0], rgb.shape[1]});
  const std::int64_t pixels = gray.size();
  check_reduction<float>(kName, {&rgb, 1}, gray, pixels);
  if (pixels > kMostPixels) {
    fail(kName, ": ", pixels, " pixels are given, but at most ", kMostPixels, " fit");
  }
  if (pixels == 0) return;
  const bool wide = is_aligned(rgb.data, 16) && is_aligned(gray.data, 16);
  KernelQueue(kName, stream)
      .launch(wide ? grayscale_kernel<4> : grayscale_kernel<1>,
              {cuda::ceil_div(pixels, kThreads * (wide ? 4 : 1)), kThreads}, rgb.data, gray.data,
              pixels);
}

void threshold(In<float> image, float level, View<float> result, cudaStream_t stream) {
  detail::map("threshold", detail::image::Threshold{level}, {image}, result, stream);
}

}  // namespace warpsmith
