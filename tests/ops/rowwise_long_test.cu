// The kernels for long lines, at sizes that the problems' edge cases would take too long on. The
// shapes lie on both sides of each threshold on a GPU of 132 multiprocessors.
#include <cuda_fp16.h>

#include <cmath>
#include <vector>

#include "ops/large.hpp"
#include "ops/replay.hpp"
#include "warpsmith/ops/rowwise.hpp"

namespace warpsmith::testing {
namespace {

constexpr float kEpsilon = 1e-5F;

/// Far from 0, with another mean and spread in every stretch, so that a missed part shows.
Generator drifting() {
  return generate([] WARPSMITH_HD(Element e) {
    const auto stretch = static_cast<float>(e.index / 2048 % 37);
    return e.random.normal(20 + stretch, 1 + stretch / 4);
  });
}

/// The lines of (outer, lines, inner), each with a mean of 0 and a variance of 1.
std::vector<double> standardized(std::vector<double> x, Index lines, Index inner) {
  const auto for_each = [&](auto f) {
    for (Index run = 0; run < std::ssize(x) / inner; ++run) {
      for (Index i = run * inner; i < (run + 1) * inner; ++i) f(x[i], run % lines);
    }
  };
  const double length = static_cast<double>(x.size()) / static_cast<double>(lines);
  std::vector<double> means(lines);
  std::vector<double> variances(lines);
  for_each([&](double value, Index line) { means[line] += value / length; });
  for_each([&](double& value, Index line) {
    value -= means[line];
    variances[line] += value * value / length;
  });
  for_each([&](double& value, Index line) { value /= std::sqrt(variances[line] + kEpsilon); });
  return x;
}

/// For values of about 1.
template <class T>
void expect_close(const Tensor<T>& y, const std::vector<double>& want) {
  const double tolerance = sizeof(T) == 4 ? 2e-6 : 1e-3;
  const std::vector<double> got = y.values();
  Index wrong = 0;
  for (std::size_t i = 0; i < got.size(); ++i)
    wrong += std::abs(got[i] - want[i]) <= tolerance * (1 + std::abs(want[i])) ? 0 : 1;
  EXPECT_EQ(wrong, 0) << y.shape;
}

template <class T>
struct GpuLongLines : GpuTest {
  /// Elements in 16 bytes.
  static constexpr Index kPack = 16 / sizeof(T);
};
using Types = ::testing::Types<float, __half>;
TYPED_TEST_SUITE(GpuLongLines, Types);

TYPED_TEST(GpuLongLines, LayerNorm) {
  const std::pair<Index, Index> shapes[] = {{3, 8191},    {3, 8192},   {33, 16385},
                                            {34, 16384},  {60, 16384}, {129, 16384},
                                            {15, 130001}, {2, 400001}, {1, 2600001}};
  for (const auto [rows, packs] : shapes) {
    const Index n = packs * this->kPack;
    const Tensor<TypeParam> x({rows, n}, drifting());
    const Tensor<TypeParam> gamma({n}, uniform(-1, 1), 2);
    const Tensor<TypeParam> beta({n}, uniform(-1, 1), 3);
    const Tensor<TypeParam> y(x.shape);
    std::vector<double> want = standardized(x.values(), rows, n);
    const std::vector<double> scales = gamma.values();
    const std::vector<double> shifts = beta.values();
    for (Index i = 0; i < rows * n; ++i) want[i] = want[i] * scales[i % n] + shifts[i % n];
    layer_norm(x, gamma, beta, kEpsilon, y);
    expect_close(y, want);
    layer_norm(x, gamma, beta, kEpsilon, x);
    expect_close(x, want);
  }
}

TYPED_TEST(GpuLongLines, BatchNorm) {
  // Runs of an odd number of packs, so that a block's flags span several.
  for (const Shape& packs :
       {Shape{1, 31, 32767}, Shape{4, 31, 8192}, Shape{3, 20, 25001}, Shape{43001, 12, 3}}) {
    const Tensor<TypeParam> x({packs[0], packs[1], packs[2] * this->kPack}, drifting());
    const Tensor<TypeParam> y(x.shape);
    batch_norm(x, kEpsilon, y);
    expect_close(y, standardized(x.values(), x.shape[1], x.shape[2]));
  }
}

TYPED_TEST(GpuLongLines, L2Norm) {
  const std::pair<Index, Index> shapes[] = {
      {1, 32768}, {1, 32769}, {5, 300001}, {16, 65000}, {1, 3300001}};
  for (const auto [rows, packs] : shapes) {
    const Index n = packs * this->kPack;
    const Tensor<TypeParam> x({rows, n}, drifting());
    const Tensor<TypeParam> y(x.shape);
    l2_norm(x, y);
    const std::vector<double> given = x.values();
    const std::vector<double> got = y.values();
    const double tolerance = sizeof(TypeParam) == 4 ? 1e-6 : 1e-3;
    Index wrong = 0;
    for (Index first = 0; first < rows * n; first += n) {
      double squares = 0;
      for (Index i = first; i < first + n; ++i) squares += given[i] * given[i];
      const double norm = std::sqrt(squares);
      for (Index i = first; i < first + n; ++i)
        wrong += std::abs(got[i] * norm - given[i]) <= tolerance * 100 ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0) << x.shape;
  }
}

using GpuLongRows = GpuTest;

/// One for each kernel.
const Shape kLongRows[] = {{4, 100000}, {129, 65536}};

TEST_F(GpuLongRows, ReplayFromAGraph) {
  for (const Shape& shape : kLongRows) {
    Tensor<float> x(shape);
    Tensor<float> y(shape);
    const Tensor<float> weights({shape[1]});
    expect_replayable(x, y,
                      [&](cudaStream_t s) { layer_norm(x, weights, weights, kEpsilon, y, s); });
  }
}

TEST_F(GpuLongRows, AConstantRowGivesZerosAndAnInfinityStaysInItsRow) {
  for (const Shape& shape : kLongRows) {
    const Index n = shape[1];
    const Tensor<float> x(shape, uniform(0.3F, 0.3F));
    const Tensor<float> gamma({n}, uniform(1, 1));
    const Tensor<float> beta({n}, uniform(0, 0));
    const Tensor<float> y(shape);
    set_element(x, 2 * n + 77, INFINITY);
    layer_norm(x, gamma, beta, kEpsilon, y);
    const std::vector<double> got = y.values();
    for (Index i = 0; i < y.size(); ++i)
      ASSERT_TRUE(i / n == 2 ? std::isnan(got[i]) : got[i] == 0) << i;
  }
}

}  // namespace
}  // namespace warpsmith::testing
