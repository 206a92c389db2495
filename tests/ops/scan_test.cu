#include "warpsmith/ops/scan.hpp"

#include <numeric>

#include "ops/large.hpp"
#include "ops/replay.hpp"

namespace warpsmith::testing {
namespace {

using GpuScan = GpuTest;

TEST(Scan, RefusesBadArguments) {
  float data[16];
  const View<float> x{data, {8}};
  const View<float> y{data + 8, {8}};
  EXPECT_THAT([&] { cumsum(View{data, {2, 4}}, {y.data, {2, 4}}); },
              refuses("cumsum: the input has shape (2, 4), but must have rank 1"));
  EXPECT_THAT([&] { cumprod(x, {y.data, {7}}); }, refuses("cumprod: the output has shape (7)"));
  EXPECT_THAT([&] { cumsum(x, {data + 1, {8}}); }, refuses("overlaps the output"));
  EXPECT_THAT([&] { running_sum_1d(x, 4, y); }, refuses("running_sum_1d: the window is 4"));
  EXPECT_THAT([&] { running_sum_1d(x, -1, y); }, refuses("must be odd and positive"));
  EXPECT_THAT([&] { running_sum_1d(x, 3, x); }, refuses("overlaps the output"));
}

TEST_F(GpuScan, CumsumInPlaceDoesNotDrift) {
  for (const int n : {5000, 131072, 131073, 5000003}) {
    Tensor<float> x({n}, uniform(0, 1));
    std::vector<double> want = x.values();
    std::partial_sum(want.begin(), want.end(), want.begin());
    cumsum(x, x);
    const std::vector<double> got = x.values();
    double worst = 0;
    for (int i = 0; i < n; ++i) worst = std::max(std::abs(got[i] - want[i]) / (want[i] + 1), worst);
    EXPECT_LT(worst, 4e-7) << n;
    EXPECT_FLOAT_EQ(got.back(), want.back());
  }
}

// Both sides of each threshold, with the output at every offset from a 16-byte boundary.
TEST_F(GpuScan, CumsumIsExactInEveryKernel) {
  Index offset = 0;
  for (const Index n : {65536, 65537, 100003, 524288, 524289, 2097152, 2097153}) {
    const Tensor<float> x({n}, integers(-9, 9));
    const Tensor<float> memory({n + 4}, uniform(77, 77));
    std::vector<double> want = memory.values();
    const std::vector<double> given = x.values();
    offset = (offset + 1) % 4;
    std::partial_sum(given.begin(), given.end(), want.begin() + offset);
    cumsum(x, {memory.data + offset, {n}});
    EXPECT_TRUE(memory.values() == want) << n;
  }
}

// Whole aligned quads are loaded in a way of their own. The windows give it every phase, middles
// of under a quad, and middles that the array cuts short.
TEST_F(GpuScan, WideWindowsAreExactOnWholeQuads) {
  for (const Index n : {600, 9000, 300000}) {
    const Tensor<float> x({n}, integers(-9, 9));
    const Tensor<float> y({n});
    std::vector<double> before = x.values();
    before.insert(before.begin(), 0);
    std::partial_sum(before.begin(), before.end(), before.begin());
    for (const Index radius : {512, 513, 514, 515, 517, 2049, 4095, 10238}) {
      running_sum_1d(x, 2 * radius + 1, y);
      std::vector<double> want(n);
      for (Index i = 0; i < n; ++i)
        want[i] = before[std::min(i + radius + 1, n)] - before[std::max<Index>(i - radius, 0)];
      EXPECT_TRUE(y.values() == want) << n << ' ' << radius;
    }
  }
}

TEST_F(GpuScan, ReachesPast2To31Elements) {
  constexpr Index kN = (Index{1} << 31) + 4099;
  if (!has_room_for(2 * kN)) GTEST_SKIP() << "too little memory";
  const Tensor<float> x({kN}, uniform(1, 1));
  const Tensor<float> y({kN}, uniform(0, 0));
  cumsum(x, y);
  for (const Index i : {kN / 2, kN - 4000, kN - 1})
    EXPECT_FLOAT_EQ(element(y, i), static_cast<float>(i + 1));
  running_sum_1d(x, 40001, y);
  EXPECT_EQ(element(y, kN / 2), 40001);
  EXPECT_EQ(element(y, kN - 1), 20001);
}

TEST_F(GpuScan, ReplaysFromAGraph) {
  for (const int n : {50000, 100000, 2500000}) {
    const Tensor<float> x({n});
    Tensor<float> y({n});
    expect_replayable(y, [&](cudaStream_t stream) { cumsum(x, y, stream); });
    expect_replayable(y, [&](cudaStream_t stream) { running_sum_1d(x, 50001, y, stream); });
  }
}

}  // namespace
}  // namespace warpsmith::testing
