#include "ops/gpu.hpp"
#include "warpsmith/ops/elementwise.hpp"
#include "warpsmith/solutions/elementwise.h"

namespace warpsmith::testing {
namespace {

// Arguments are checked before any CUDA call, so these need no GPU.
TEST(ElementwiseArguments, ErrorsNameTheOpAndTheValue) {
  float memory[64];
  const View a{memory, {2, 4}};
  EXPECT_THAT([&] { relu(a, View{memory + 8, {4, 2}}); },
              refuses("relu: the output has shape (4, 2), but must have shape (2, 4)"));
  EXPECT_THAT([&] { relu(a, View{memory + 1, {2, 4}}); },
              refuses("relu: an input overlaps the output"));
  EXPECT_THAT([&] { gelu(View<float>{nullptr, {2, 4}}, a); }, refuses("gelu: an input is null"));
  EXPECT_THAT([&] { vector_addition(a, View{memory + 8, {8}}, a); },
              refuses("an input has shape (8)"));
  EXPECT_THAT([&] { diagonal_matmul(View{memory + 8, {4}}, a, a); },
              refuses("the diagonal has shape (4)"));
  EXPECT_THAT(
      [&] {
        relu(View{reinterpret_cast<float*>(reinterpret_cast<char*>(memory + 20) + 2), {2, 4}}, a);
      },
      refuses("aligned to its 4-byte"));
  EXPECT_THAT([] { Shape({2, -1}); }, refuses("negative"));
  EXPECT_THAT([] { Shape({1 << 30, 1 << 30}); }, refuses("past 2^56"));
}

TEST(ElementwiseArguments, TheCEntryPointsKeepTheirError) {
  warpsmith_solution_relu(nullptr, nullptr, 2, 2);
  EXPECT_STREQ(warpsmith_last_error(), "relu: the output is null, but its shape is (2, 2)");
  warpsmith_solution_relu_f16(nullptr, nullptr, ~size_t{0}, 2);
  EXPECT_THAT(warpsmith_last_error(),
              ::testing::StartsWith("relu: an extent is 18446744073709551615"));
  warpsmith_solution_relu(nullptr, nullptr, 0, 2);
  EXPECT_EQ(warpsmith_last_error(), nullptr);
}

using GpuElementwise = GpuTest;

TEST_F(GpuElementwise, EluIsWithinOneUlp) {
  for (const Generator& inputs : {uniform(-1, 0), uniform(-20, 0), magnitudes(1e-38F, 1e38F)}) {
    const Tensor<float> x({1 << 20}, inputs);
    const Tensor<float> y(x.shape);
    elu(x, 1, y);
    const std::vector<double> given = x.values();
    const std::vector<double> got = y.values();
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double want = given[i] > 0 ? given[i] : std::expm1(given[i]);
      ASSERT_LE(std::abs(got[i] - want), std::ldexp(1, std::ilogb(want + 1e-300) - 23)) << given[i];
    }
  }
}

Generator any_positive() {
  return generate([] WARPSMITH_HD(Element e) { return e.random.log_uniform(2e-10F, 1e28F); });
}

TEST_F(GpuElementwise, KlLossDoesNotCancel) {
  for (const Generator& inputs : {uniform(1e-10F, 1), uniform(1000, 1001), any_positive()}) {
    const Tensor<float> p({1 << 20}, inputs, 1);
    const Tensor<float> t(p.shape, inputs, 2);
    const Tensor<float> loss(p.shape);
    kl_loss(p, t, loss);
    const std::vector<double> predictions = p.values();
    const std::vector<double> targets = t.values();
    const std::vector<double> got = loss.values();
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double want = targets[i] * std::log(targets[i] / predictions[i]);
      ASSERT_NEAR(got[i], want, 3e-7 * std::abs(want)) << predictions[i] << ' ' << targets[i];
    }
  }
}

TEST_F(GpuElementwise, WorksInPlace) {
  const Tensor<float> x({37, 1021});
  const Tensor<float> y(x.shape);
  swish(x, y);
  swish(x, x);
  EXPECT_EQ(x.values(), y.values());
}

}  // namespace
}  // namespace warpsmith::testing
