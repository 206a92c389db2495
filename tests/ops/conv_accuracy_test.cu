// Holds every kernel to direct sums, at sizes that are too large for the judge's edge cases.
#include <cmath>
#include <cuda/cmath>
#include <vector>

#include "ops/conv/convolution.hpp"
#include "ops/gpu.hpp"
#include "ops/replay.hpp"
#include "warpsmith/ops/conv.hpp"

namespace warpsmith::testing {
namespace {

using detail::conv::Box;
using GpuConvAccuracy = GpuTest;

struct Case {
  Shape size;
  Shape taps;
};

/// Both sides of each threshold between kernels, with rows that are aligned and rows that are not.
const std::vector<Case>& cases() {
  static const std::vector<Case> all = {
      // Signals: FP32, tensor cores in one piece and in many, and transforms.
      {{1, 1, 20000}, {1, 1, 63}},
      {{1, 1, 20001}, {1, 1, 65}},
      {{1, 1, 9001}, {1, 1, 97}},
      {{1, 1, 20000}, {1, 1, 511}},
      {{1, 1, 20000}, {1, 1, 513}},
      {{1, 1, 20000}, {1, 1, 8191}},
      {{1, 1, 70001}, {1, 1, 8193}},
      {{1, 1, 600000}, {1, 1, 6001}},
      {{1, 1, 60000}, {1, 1, 10239}},
      {{1, 1, 60000}, {1, 1, 10241}},
      // Images: FP32, strips, and transforms in one batch and in two.
      {{1, 2047, 2048}, {1, 9, 9}},
      {{1, 2048, 2048}, {1, 9, 9}},
      {{1, 2100, 2001}, {1, 11, 11}},
      {{1, 11000, 384}, {1, 13, 13}},
      {{1, 11000, 383}, {1, 13, 13}},
      {{1, 3001, 2803}, {1, 13, 13}},
      {{1, 2900, 2900}, {1, 7, 7}},
      {{1, 700, 901}, {1, 37, 51}},
      {{1, 30, 500}, {1, 101, 449}},
      {{1, 4200, 330}, {1, 449, 9}},
      // Volumes: FP32, marches that share their ends, and marches that do not.
      {{100, 100, 104}, {3, 3, 3}},
      {{101, 101, 103}, {3, 3, 3}},
      {{100, 100, 104}, {5, 5, 5}},
      {{101, 101, 103}, {5, 5, 5}},
      {{63, 64, 64}, {7, 7, 7}},
      {{64, 64, 64}, {7, 7, 7}},
      {{70, 50, 101}, {9, 9, 9}},
      {{40, 33, 68}, {11, 11, 11}},
      {{30, 20, 35}, {13, 13, 13}},
      {{3000, 40, 41}, {7, 7, 7}},
      {{3, 500, 600}, {9, 9, 9}},
  };
  return all;
}

struct Errors {
  double squares;
  double direct_squares;  ///< Of adding one product at a time in FP32, as PyTorch's kernels do.
  double inexact;         ///< Outputs that are not the exact sum.
  double wrong;  ///< Outputs further from it than that, and far for the size of their terms.
};

__global__ void compare(const float* x, const float* filter, const float* y, Box<Index> size,
                        Box<Index> taps, Errors* errors) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= size.depth * size.height * size.width) return;
  const Index front = i / size.width / size.height - taps.depth / 2;
  const Index top = i / size.width % size.height - taps.height / 2;
  const Index left = i % size.width - taps.width / 2;
  double exact = 0, magnitude = 0;
  float direct = 0;
  for (Index plane = front; plane < front + taps.depth; ++plane) {
    for (Index row = top; row < top + taps.height; ++row) {
      const bool row_exists = plane >= 0 && plane < size.depth && row >= 0 && row < size.height;
      for (Index column = left; column < left + taps.width; ++column, ++filter) {
        const bool exists = row_exists && column >= 0 && column < size.width;
        const float value = exists ? x[(plane * size.height + row) * size.width + column] : 0;
        exact += static_cast<double>(value) * *filter;
        magnitude += fabs(static_cast<double>(value) * *filter);
        direct = fmaf(value, *filter, direct);
      }
    }
  }
  if (isfinite(exact)) {
    atomicAdd(&errors->squares, (y[i] - exact) * (y[i] - exact));
    atomicAdd(&errors->direct_squares, (direct - exact) * (direct - exact));
  }
  if (y[i] == exact || (isnan(y[i]) && isnan(exact))) return;
  atomicAdd(&errors->inexact, 1);
  const double allowed = fmax(1e-5 * magnitude, fabs(direct - exact));
  if (!isfinite(exact) || !(fabs(y[i] - exact) <= allowed)) atomicAdd(&errors->wrong, 1);
}

Errors errors_of(const Case& shapes, const Generator& values, const Generator& weights) {
  constexpr int kThreads = 128;
  const Tensor<float> x(shapes.size, values, 1), filter(shapes.taps, weights, 2), y(shapes.size);
  conv_3d(x, filter, y);
  const Tensor<std::uint64_t> room({sizeof(Errors) / 8}, integers(0, 0));
  const auto box = [](const Shape& shape) { return Box<Index>{shape[0], shape[1], shape[2]}; };
  compare<<<cuda::ceil_div(x.size(), kThreads), kThreads>>>(x.data, filter.data, y.data,
                                                            box(x.shape), box(filter.shape),
                                                            reinterpret_cast<Errors*>(room.data));
  Errors errors{};
  EXPECT_EQ(cudaMemcpy(&errors, room.data, sizeof errors, cudaMemcpyDeviceToHost), cudaSuccess);
  return errors;
}

TEST_F(GpuConvAccuracy, IsThatOfDirectSums) {
  for (const Case& shapes : cases()) {
    for (const Generator& values : {uniform(-1, 1), uniform(0, 1), magnitudes(1e-3F, 1e3F)}) {
      const Errors errors = errors_of(shapes, values, values);
      EXPECT_LE(std::sqrt(errors.squares / errors.direct_squares), 1.5)
          << shapes.size << " by " << shapes.taps;
      EXPECT_EQ(errors.wrong, 0) << shapes.size << " by " << shapes.taps;
    }
  }
}

// Some of these sums cancel to zero, which a transform cannot vouch for.
TEST_F(GpuConvAccuracy, WholeNumbersGiveExactSums) {
  for (const Case& shapes : cases()) {
    EXPECT_EQ(errors_of(shapes, integers(-9, 9), integers(-9, 9)).inexact, 0)
        << shapes.size << " by " << shapes.taps;
  }
}

TEST_F(GpuConvAccuracy, AnOutputDependsOnlyOnItsWindow) {
  const Generator unit = uniform(0.5F, 1), zero = uniform(0, 0);
  for (const Case& shapes : cases()) {
    const float rare = 0.3F / static_cast<float>(shapes.taps.size());
    const float rarer = 3.0F / static_cast<float>(shapes.size.size());
    const std::pair<Generator, Generator> inputs[] = {
        {zero, unit},
        {unit, zero},
        {sprinkled(unit, 1e7, rare), unit},
        {sprinkled(unit, 1e30, rarer), unit},
        {sprinkled(zero, 3, 4 * rare), magnitudes(1e-20F, 1)},
        {uniform(1e36F, 1e37F), uniform(1e-37F, 1e-36F)},
        {sprinkled(sprinkled(unit, NAN, rarer), INFINITY, rarer), sprinkled(unit, 0, 0.01F)},
        {unit, sprinkled(unit, INFINITY, 10 * rare)}};
    for (const auto& input : inputs) {
      EXPECT_EQ(errors_of(shapes, input.first, input.second).wrong, 0)
          << shapes.size << " by " << shapes.taps << ", input " << &input - inputs;
    }
  }
}

TEST_F(GpuConvAccuracy, EveryKernelReplaysFromAGraph) {
  for (const Case& shapes : cases()) {
    Tensor<float> x(shapes.size), y(shapes.size);
    const Tensor<float> filter(shapes.taps);
    expect_replayable(x, y, [&](cudaStream_t stream) { conv_3d(x, filter, y, stream); });
  }
}

}  // namespace
}  // namespace warpsmith::testing
