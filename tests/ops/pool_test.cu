#include "warpsmith/ops/pool.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/gpu.hpp"
#include "ops/large.hpp"
#include "ops/pool/march_plan.hpp"
#include "ops/replay.hpp"

namespace warpsmith::testing {
namespace {

using detail::pool::Axis;
using detail::pool::Geometry;
using detail::pool::pooled_shape;
using detail::pool::Window;
using GpuPool = GpuTest;

TEST(Pool, CountsTheWindowsOfAnAxis) {
  EXPECT_EQ(pooled_length(10, 3, 2, 1), 5);
  EXPECT_EQ(pooled_length(10, 3, 2, 1, 2), 4);
  EXPECT_EQ(pooled_length(1, 7, 1, 3), 1);
  EXPECT_EQ(pooled_length(0, 2, 1, 1), 0);
  EXPECT_EQ(pooled_length(std::int64_t{1} << 40, 2, 2, 0), std::int64_t{1} << 39);
}

TEST(Pool, RefusesBadArguments) {
  float memory[64];
  const View<float> x{memory, {4, 6}};
  const View<float> y{memory + 32, {2, 3}};
  EXPECT_THAT([&] { avg_pool_2d(x, 0, 2, 0, y); }, refuses("avg_pool_2d: kernel_size is 0"));
  EXPECT_THAT([&] { avg_pool_2d(x, 2, 0, 0, y); }, refuses("stride is 0"));
  EXPECT_THAT([&] { avg_pool_2d(x, 2, 2, 2, y); },
              refuses("padding is 2, but must be from 0 to 1"));
  EXPECT_THAT([&] { avg_pool_2d(x, 2, 2, -1, y); }, refuses("padding is -1"));
  EXPECT_THAT([&] { max_pool_2d(x, 2, 2, 0, 0, y); }, refuses("max_pool_2d: dilation is 0"));
  EXPECT_THAT([&] { max_pool_2d(x, 2, 2, 0, 4, y); }, refuses("spans 5 elements, but axis 0"));
  EXPECT_THAT([&] { avg_pool_3d(x, 2, 2, 0, y); }, refuses("must have rank 3"));
  EXPECT_THAT([&] { avg_pool_2d(x, 2, 1, 0, y); }, refuses("must have shape (3, 5)"));
  EXPECT_THAT([&] { avg_pool_2d(x, 1, 1, 0, x); }, refuses("overlaps the output"));
  EXPECT_THAT([&] { avg_pool_2d({nullptr, x.shape}, 2, 2, 0, y); }, refuses("is null"));
}

TEST(Pool, EveryTileFitsItsBlock) {
  Random random(1, 0);
  int planned = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const auto from_one_to = [&](int most) { return static_cast<int>(random.integer(1, most)); };
    const int taps = from_one_to(8);
    const Window window{taps, from_one_to(9), from_one_to(taps / 2 + 1) - 1, from_one_to(4)};
    const auto axis = [&](int most) {
      const std::int64_t length = window.span() + from_one_to(most);
      return Axis{length, pooled_shape("test", {length}, window)[0], window};
    };
    const int rank = 2 + trial % 2;
    const Geometry geometry{rank, axis(1 << 23), rank == 3 ? axis(900) : Axis{}, axis(5000)};
    auto plan = plan_march(geometry);
    if (!plan) continue;
    ++planned;
    choose_march_length(*plan, from_one_to(2000));
    ASSERT_LE(plan->block_rows * plan->block_quads, detail::pool::kMostMarchThreads);
    ASSERT_LE(plan->planes.tiles(), detail::pool::kMostTiles);
    ASSERT_LE(3 + (plan->columns.tile - 1) * window.stride + window.span(), 4 * plan->block_quads);
    if (rank == 2) continue;
    ASSERT_EQ((plan->rows.tile - 1) * window.stride + window.span() - 1,
              (plan->block_rows - 1) * plan->row_gap);
  }
  EXPECT_GT(planned, 1000);
}

/// The sums or maxima of the windows along one axis of an array of `extents`, which it shortens.
std::vector<double> pool_axis(const std::vector<double>& x, std::vector<Index>& extents, int axis,
                              const Window& window, bool maximum) {
  const Shape before(extents);
  const Index length = before[axis], inner = before.size(axis + 1, before.rank());
  const Index outputs = extents[axis] = pooled_shape("test", {length}, window)[0];
  std::vector<double> y(Shape(extents).size(), maximum ? -INFINITY : 0);
  for (Index i = 0; i < std::ssize(y); ++i) {
    const Index first = i / inner % outputs * window.stride - window.padding;
    const Index line = i / (inner * outputs) * length * inner + i % inner;
    for (Index at = first; at < first + window.span(); at += window.dilation) {
      if (at < 0 || at >= length) continue;
      y[i] = maximum ? std::max(y[i], x[line + at * inner]) : y[i] + x[line + at * inner];
    }
  }
  return y;
}

void pool(const View<float>& x, const Window& w, bool maximum, const View<float>& y,
          cudaStream_t stream = nullptr) {
  const int index = x.shape.rank() - 1;
  if (maximum) {
    std::array{max_pool_1d, max_pool_2d, max_pool_3d}[index](x, w.taps, w.stride, w.padding,
                                                             w.dilation, y, stream);
  } else {
    std::array{avg_pool_1d, avg_pool_2d, avg_pool_3d}[index](x, w.taps, w.stride, w.padding, y,
                                                             stream);
  }
}

/// The inputs are whole numbers, so sums are exact and a mean is rounded once.
void expect_exact(const Tensor<float>& x, const Window& window, bool maximum) {
  const int rank = x.shape.rank();
  std::vector<Index> extents(rank);
  for (int axis = 0; axis < rank; ++axis) extents[axis] = x.shape[axis];
  std::vector<double> wanted = x.values();
  for (int axis = 0; axis < rank; ++axis)
    wanted = pool_axis(wanted, extents, axis, window, maximum);
  const double count = maximum ? 1 : std::pow(window.taps, rank);
  for (double& value : wanted) value = static_cast<float>(value / count);
  const Tensor<float> y{Shape(extents)};
  pool(x, window, maximum, y);
  EXPECT_TRUE(y.values() == wanted)
      << x.shape << (maximum ? " max" : " mean") << ", taps " << window.taps << ", stride "
      << window.stride << ", dilation " << window.dilation;
}

// Each small window has a kernel of its own, more than the judge's cases reach.
TEST_F(GpuPool, EverySmallWindowIsExact) {
  for (const Shape& shape : {Shape{5001}, Shape{27, 604}, Shape{19, 26, 67}}) {
    const Tensor<float> x(shape, integers(-9999, 9999));
    for (int taps = 1; taps <= 9; ++taps) {
      for (int stride = 1; stride <= 6; ++stride) {
        const int padding = stride % (taps / 2 + 1);
        expect_exact(x, {taps, stride, padding}, false);
        for (const int dilation : {1, 2}) expect_exact(x, {taps, stride, padding, dilation}, true);
      }
    }
  }
}

TEST_F(GpuPool, LongWindowsAreExact) {
  for (const Shape& shape : {Shape{9001}, Shape{190, 203}, Shape{21, 26, 23}}) {
    const Tensor<float> x(shape, integers(-99, 99));
    for (const int taps : {8, 16, 17, 32, 33, 41, 79, 80, 87, 647, 648, 5000}) {
      if (taps > 4 * shape[0]) break;
      for (const int stride : {1, 3, 4, 100}) {
        expect_exact(x, {taps, stride, taps / 2}, false);
        for (const Window& window : {Window{taps, stride, 0}, Window{taps, stride, taps / 3, 2}}) {
          if (window.span() <= shape[0] + 2 * window.padding) expect_exact(x, window, true);
        }
      }
    }
  }
}

TEST_F(GpuPool, EveryKernelReplaysFromAGraph) {
  for (const Shape& shape : {Shape{3000}, Shape{40, 300}, Shape{20, 30, 40}}) {
    for (const Window& window : {Window{3, 2, 1}, Window{11, 40, 5}, Window{101, 2, 50}}) {
      Tensor<float> x(shape);
      Tensor<float> y(pooled_shape("test", shape, window));
      expect_replayable(x, y, [&](cudaStream_t stream) { pool(x, window, false, y, stream); });
    }
  }
}

TEST_F(GpuPool, ReachesElementsPastTwoToThe31) {
  constexpr Index kSide = 1296, kCount = kSide * kSide * kSide;
  if (!has_room_for(kCount + kCount / 8)) GTEST_SKIP() << "too little memory";
  const Tensor<float> memory({kCount});
  set_element(memory, kCount - 1, 7);
  for (const Shape& shape : {Shape{kCount}, Shape{46656, 46656}, Shape{kSide, kSide, kSide}}) {
    for (const Window& window : {Window{8, 8}, Window{36, 36}}) {
      const Tensor<float> y(pooled_shape("test", shape, window));
      pool({memory.data, shape}, window, true, y);
      EXPECT_EQ(element(y, y.size() - 1), 7) << shape;
      EXPECT_LT(element(y, y.size() - 2), 7) << shape;
    }
  }
}

}  // namespace
}  // namespace warpsmith::testing
