#include <cmath>
#include <cuda/cmath>
#include <vector>

#include "ops/conv/toeplitz_plan.hpp"
#include "ops/gpu.hpp"
#include "warpsmith/ops/conv.hpp"

namespace warpsmith::testing {
namespace {

using GpuConv = GpuTest;

/// For calls that are refused before they read anything.
struct ConvArguments : ::testing::Test {
  View<float> x(const Shape& shape) { return {memory, shape}; }
  View<float> filter(const Shape& shape) { return {memory + 100, shape}; }
  View<float> y(const Shape& shape) { return {memory + 200, shape}; }

  float memory[300] = {};
};

TEST_F(ConvArguments, NameTheOpAndTheBadValue) {
  EXPECT_THAT([&] { conv_1d(x({2, 4}), filter({3}), y({2, 4})); },
              refuses("conv_1d: the input has rank 2, but must have rank 1"));
  EXPECT_THAT([&] { conv_3d(x({2, 2, 2}), filter({3}), y({2, 2, 2})); },
              refuses("conv_3d: the filter has rank 1"));
  EXPECT_THAT([&] { conv_2d(x({4, 5}), filter({3, 2}), y({4, 5})); },
              refuses("conv_2d: the filter has shape (3, 2), but its extents must be odd"));
  EXPECT_THAT([&] { conv_1d(x({8}), filter({0}), y({8})); }, refuses("must be odd"));
  EXPECT_THAT([&] { conv2d_relu_hardswish(x({4, 5}), filter({3, 3}), y({5, 4})); },
              refuses("conv2d_relu_hardswish: the output has shape (5, 4)"));
  EXPECT_THAT([&] { conv_1d(x({8}), filter({3}), x({8})); }, refuses("the input overlaps"));
  EXPECT_THAT([&] { conv_1d(x({8}), {nullptr, {3}}, y({8})); }, refuses("the filter is null"));
  EXPECT_THAT([&] { conv_1d(filter({8}), y({(1 << 30) + 1}), x({8})); }, refuses("at most 2^30"));
}

TEST_F(ConvArguments, MustDescribeWindows) {
  const auto pooling = [&](int size, int stride, int padding, int dilation, int outputs) {
    return [=, this] {
      conv1d_maxpool1d(x({8}), filter({3}), size, stride, padding, dilation, y({outputs}));
    };
  };
  EXPECT_THAT(pooling(0, 1, 0, 1, 8), refuses("conv1d_maxpool1d: kernel_size is 0"));
  EXPECT_THAT(pooling(2, 0, 0, 1, 8), refuses("stride is 0"));
  EXPECT_THAT(pooling(2, 1, 0, -1, 8), refuses("dilation is -1"));
  EXPECT_THAT(pooling(3, 1, 2, 1, 8), refuses("padding is 2"));
  EXPECT_THAT(pooling(3, 1, 0, 4, 8), refuses("a window spans 9 elements"));
  EXPECT_THAT(pooling(2, 2, 0, 1, 8), refuses("must have shape (4)"));
}

TEST(ConvPlan, CoversEveryTapAndBoundsTheScratch) {
  using namespace detail::conv;
  constexpr int kMultiprocessors = 108;
  for (const std::int64_t side : {1, 100, 1000, 5000}) {
    for (const int height : {1, 5, 15, 17, 301}) {
      for (int width = 1; width < 3000; width += width < 200 ? 2 : 98) {
        SCOPED_TRACE(::testing::Message() << side << ' ' << height << ' ' << width);
        const auto plan = plan_toeplitz("test", {1, height == 1 ? 1 : side, side},
                                        {1, height, width}, kMultiprocessors);
        const int down = plan.bands * plan.lines - (kCell - 1);
        ASSERT_GE(down, height);
        ASSERT_GE((height == 1 ? down : plan.chunks) * plan.steps * kCell,
                  plan.shift + width + kCell - 1);
        ASSERT_LE(plan.lines, most_lines(plan.steps));
        ASSERT_EQ(cuda::ceil_div(plan.pieces, plan.pieces_per_part), plan.parts);
        ASSERT_TRUE(plan.parts == 1 ||
                    plan.parts * plan.tiles <= kBlocksPerMultiprocessor * kMultiprocessors);
      }
    }
  }
}

/// Adds one product at a time in Real, as PyTorch's direct kernels do.
template <class Real>
std::vector<double> direct_sums(const Tensor<float>& x, const Tensor<float>& filter) {
  const std::vector<double> values = x.values();
  const std::vector<double> weights = filter.values();
  std::vector<double> sums;
  for (Index i = 0; i < x.size(); ++i) {
    Real sum = 0;
    for (Index tap = 0; tap < filter.size(); ++tap) {
      Index at = 0;
      bool exists = true;
      for (Index axis = 2, rest = i, tap_rest = tap, stride = 1; axis >= 0; --axis) {
        const Index extent = x.shape[axis], taps = filter.shape[axis];
        const Index position = rest % extent + tap_rest % taps - taps / 2;
        exists = exists && position >= 0 && position < extent;
        at += position * stride;
        rest /= extent, tap_rest /= taps, stride *= extent;
      }
      if (exists) sum = std::fma(Real(values[at]), Real(weights[tap]), sum);
    }
    sums.push_back(sum);
  }
  return sums;
}

double distance(const std::vector<double>& a, const std::vector<double>& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

TEST_F(GpuConv, IsAsAccurateAsDirectSumsOnAnyBox) {
  const std::pair<Shape, Shape> cases[] = {
      {{3, 20, 70}, {1, 3, 3}},   {{7, 9, 36}, {3, 3, 3}},     {{5, 66, 9}, {3, 1, 5}},
      {{4, 10, 70}, {3, 5, 7}},   {{1, 40, 68}, {1, 7, 9}},    {{1, 40, 68}, {1, 13, 13}},
      {{1, 20, 72}, {1, 17, 31}}, {{1, 1, 4200}, {1, 1, 129}}, {{1, 1, 1500}, {1, 1, 1201}}};
  for (const Generator& values : {uniform(-1, 1), uniform(0, 1), magnitudes(1e-3F, 1e3F)}) {
    for (const auto& [size, taps] : cases) {
      const Tensor<float> x(size, values, 1), filter(taps, values, 2), y(size);
      conv_3d(x, filter, y);
      const std::vector<double> exact = direct_sums<double>(x, filter);
      EXPECT_LE(distance(y.values(), exact), 1.5 * distance(direct_sums<float>(x, filter), exact))
          << size << " by " << taps;
    }
  }
}

TEST_F(GpuConv, GivesTheSameBitsFromAGraph) {
  // Long enough for both kinds of scratch: the parts of the filter, and the sums before pooling.
  const Tensor<float> x({9000}), filter({3001}), direct({4500}), replayed({4500});
  conv1d_maxpool1d(x, filter, 2, 2, 0, 1, direct);

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  conv1d_maxpool1d(x, filter, 2, 2, 0, 1, replayed, stream);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(runnable, stream), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(replayed.values(), direct.values());
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST_F(GpuConv, ReachesPast2To31Elements) {
  constexpr Index kWidth = 1 << 12, kCount = (Index{1} << 31) + 64 * kWidth;
  std::size_t free = 0, total = 0;
  ASSERT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  if (free < 3 * kCount * sizeof(float)) GTEST_SKIP() << "too little memory";
  const Tensor<float> x({kCount}, integers(-9, 9)), y({kCount});
  const auto last_row = [](const float* end) {
    std::vector<float> row(kWidth);
    cudaMemcpy(row.data(), end - kWidth, kWidth * sizeof(float), cudaMemcpyDeviceToHost);
    return row;
  };
  // Sums of small whole numbers are exact, so the end of the array must equal a short one's.
  for (const Shape& taps : {Shape{1, 5}, Shape{1, 201}, Shape{3, 3}, Shape{7, 13}}) {
    const Tensor<float> filter(taps, integers(-9, 9));
    const auto run = [&](Index first) {
      const Index count = kCount - first;
      const Shape shape = taps[0] == 1 ? Shape{1, count} : Shape{count / kWidth, kWidth};
      conv_2d({x.data + first, shape}, filter, {y.data, shape});
      return last_row(y.data + count);
    };
    EXPECT_EQ(run(0), run(kCount - 8 * kWidth)) << taps;
  }
}

}  // namespace
}  // namespace warpsmith::testing
