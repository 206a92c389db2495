#include <cuda_fp16.h>

#include <cmath>

#include "ops/gpu.hpp"
// The library hides its planner, so the test builds its own.
#include "ops/matmul/plan.cpp"  // NOLINT(bugprone-suspicious-include)
#include "warpsmith/ops/matmul.hpp"

namespace warpsmith::testing {
namespace {

using detail::Format, detail::Gemm;
using detail::products::Kernel, detail::products::Plan;

/// Never read, as the arguments are refused first. Different slots lie apart.
View<float> fake(int slot, const Shape& shape) {
  return {reinterpret_cast<float*>(std::uintptr_t{1} << (40 + slot)), shape};  // NOLINT
}

TEST(Matmul, NamesWhatIsWrong) {
  const auto a = fake(0, {2, 3}), b = fake(1, {3, 4}), c = fake(2, {2, 4});
  const auto square = fake(3, {3, 3});
  EXPECT_THAT([&] { matmul(a, fake(1, {5, 4}), c); },
              refuses("matmul: b has shape (5, 4), but must have shape (3, 4)"));
  EXPECT_THAT([&] { matmul(a, fake(1, {3}), c); }, refuses("but must have rank 2"));
  EXPECT_THAT([&] { matmul(fake(0, {}), b, c); }, refuses("matmul: the input has rank 0"));
  EXPECT_THAT([&] { matmul(a, b, fake(2, {4, 2})); }, refuses("the output has shape (4, 2)"));
  EXPECT_THAT([&] { matmul(a, b, fake(1, {2, 4})); }, refuses("matmul: b overlaps the output"));
  EXPECT_THAT([&] { matmul(View<float>{nullptr, {2, 3}}, b, c); }, refuses("is null"));
  EXPECT_THAT([&] { upper_triangular_matmul(a, b, c); }, refuses("must be a square matrix"));
  EXPECT_THAT([&] { matrix_power(square, -1, fake(2, {3, 3})); }, refuses("the exponent is -1"));
  EXPECT_THAT([&] { matrix_vector(a, fake(1, {2}), fake(2, {2})); },
              refuses("matrix_vector: the vector has shape (2)"));
  EXPECT_THAT([&] { linear_relu(a, fake(1, {4, 3}), fake(3, {3}), c); },
              refuses("linear_relu: the bias has shape (3)"));
  EXPECT_THAT([&] { matmul_gated_leaky_relu(a, b, square, 0.1F, c); }, refuses("the gate has"));
  EXPECT_THAT([&] { matmul_sigmoid_sum(a, b, c); }, refuses("must hold 1 element"));
}

Gemm product_of(std::int64_t m, std::int64_t n, std::int64_t k, Format input = Format::f32) {
  return {.m = m, .n = n, .k = k, .input = input, .a = {nullptr, k}, .b = {nullptr, n, false}};
}

Plan plan_of(const Gemm& product, bool wgmma = true) {
  detail::products::Gpu gpu{132, wgmma};
  if (wgmma) gpu.clusters = {0, 132, 66, 39, 30, 22, 17, 15, 15};
  return {product, detail::products::choose_tiling(product, gpu)};
}

TEST(MatmulPlan, FollowsTheShape) {
  EXPECT_EQ(plan_of(product_of(70, 90, 100)).tiling.kernel, Kernel::plain_small);
  EXPECT_EQ(plan_of(product_of(5000, 5000, 31)).tiling.kernel, Kernel::plain_large);
  EXPECT_EQ(plan_of(product_of(60, 132, 516)).tiling.kernel, Kernel::direct_small);
  EXPECT_EQ(plan_of(product_of(500, 508, 500), false).tiling.kernel, Kernel::direct_large);
  EXPECT_EQ(plan_of(product_of(3001, 260, 28)).tiling.kernel, Kernel::shallow);
  EXPECT_EQ(plan_of(product_of(500, 508, 500)).tiling.kernel, Kernel::online_narrow);
  EXPECT_EQ(plan_of(product_of(100, 380, 4100)).tiling.splits, 8);
  EXPECT_EQ(plan_of(product_of(1000, 1016, 1028)).tiling.kernel, Kernel::online_square);
  EXPECT_EQ(plan_of(product_of(1020, 2040, 4100)).tiling.kernel, Kernel::online_square);
  EXPECT_EQ(plan_of(product_of(1000, 1016, 1027)).tiling.kernel, Kernel::narrow);
  EXPECT_EQ(plan_of(product_of(40, 72, 2051)).tiling.kernel, Kernel::narrow);
  EXPECT_EQ(plan_of(product_of(1403, 1411, 1027)).tiling.kernel, Kernel::square);
  EXPECT_EQ(plan_of(product_of(30000, 256, 64)).tiling.kernel, Kernel::tall);
  EXPECT_EQ(plan_of(product_of(50001, 391, 252)).tiling.kernel, Kernel::tall);
  EXPECT_EQ(plan_of(product_of((1 << 21) + 300, 132, 36)).tiling.kernel, Kernel::tall);
  EXPECT_EQ(plan_of(product_of(4000, 4104, 1096), false).tiling.kernel, Kernel::portable);
  EXPECT_EQ(plan_of(product_of(4000, 4088, 1096, Format::f16)).tiling.kernel, Kernel::wide);
  EXPECT_GT(plan_of(product_of(131, 197, 8191)).tiling.splits, 1);
}

// The shapes that tests/python/test_matmul.py runs under compute-sanitizer.
TEST(MatmulPlan, SmallShapesReachEveryKernel) {
  struct Row {
    Index m, n, k;
    Kernel kernel;
    bool shares_k = false;
    Format input = Format::f32;
  };
  const Row rows[] = {
      {70, 90, 23, Kernel::plain_small, true},
      {130, 2900, 23, Kernel::plain_large, true},
      {70, 132, 132, Kernel::direct_small, true},
      {130, 1412, 132, Kernel::direct_large, true},
      {70, 132, 28, Kernel::shallow},
      {130, 2900, 260, Kernel::online_narrow},
      {70, 132, 1028, Kernel::online_narrow, true},
      {4000, 260, 516, Kernel::online_square},
      {260, 1412, 516, Kernel::online_square, true},
      {70, 1412, 131, Kernel::narrow},
      {70, 90, 1027, Kernel::narrow, true},
      {260, 2900, 131, Kernel::square},
      {260, 1412, 1027, Kernel::square, true},
      {4000, 1016, 131, Kernel::wide},
      {33000, 132, 196, Kernel::tall},
      {70, 90, 23, Kernel::narrow, false, Format::f16},
      {70, 90, 1027, Kernel::narrow, true, Format::f16},
      {4000, 1016, 23, Kernel::wide, false, Format::f16},
      {130, 2900, 131, Kernel::portable},
      {70, 2900, 259, Kernel::portable, true},
      {70, 90, 23, Kernel::portable, false, Format::f16},
      {70, 90, 515, Kernel::portable, true, Format::f16},
  };
  for (const Row& row : rows) {
    SCOPED_TRACE(::testing::Message() << row.m << " x " << row.n << " x " << row.k);
    Gemm product = product_of(row.m, row.n, row.k, row.input);
    for (const bool k_major : {false, true}) {
      product.b = {nullptr, k_major ? row.k : row.n, k_major};
      const auto tiling = plan_of(product, row.kernel != Kernel::portable).tiling;
      EXPECT_EQ(tiling.kernel, row.kernel);
      EXPECT_EQ(tiling.splits > 1, row.shares_k);
    }
  }
}

TEST(MatmulPlan, MultipliesInt8AsItIsWhereItCan) {
  const auto plan = [](Index m, Index n, Index k, int group_size, bool wgmma = true) {
    Gemm product = product_of(m, n, k);
    product.b = {.pitch = k, .group_size = group_size, .scales = fake(0, {1}).data};
    return plan_of(product, wgmma);
  };
  EXPECT_EQ(plan(1100, 2051, 1152, 128).tiling.kernel, Kernel::int8);
  EXPECT_EQ(plan(70, 50, 192, 64).tiling.kernel, Kernel::int8);
  EXPECT_FALSE(plan(1100, 2051, 1152, 128).packs_b);
  EXPECT_GT(plan(70, 200, 4096, 64).tiling.splits, 1);
  EXPECT_TRUE(plan(1100, 2051, 1056, 48).packs_b);
  EXPECT_TRUE(plan(1100, 2051, 1152, 128, false).packs_b);
}

TEST(MatmulPlan, ReadsAligned16BitOperandsInPlace) {
  EXPECT_EQ(plan_of(product_of(4000, 4104, 1096, Format::f16)).bytes, 0);
  EXPECT_TRUE(plan_of(product_of(4000, 4104, 1095, Format::f16)).packs_a);
}

TEST(MatmulPlan, KeepsTheRowsOfATallProductOutOfScratch) {
  EXPECT_LT(plan_of(product_of(1 << 21, 768, 256)).bytes, 1 << 20);
  EXPECT_TRUE(plan_of(product_of(1 << 21, 768, 260)).packs_a);
  EXPECT_TRUE(plan_of(product_of(1 << 21, 768, 255)).packs_a);
}

TEST(MatmulPlan, KeepsScratchUnder2GiB) {
  Random random(1, 0);
  for (int i = 0; i < 3000; ++i) {
    const auto size = [&](float most) { return static_cast<Index>(random.log_uniform(1, most)); };
    const Index m = size(1e9F), n = size(1e9F), k = size(8e6F);
    Gemm product = product_of(m, n, k, i % 3 == 0 ? Format::f16 : Format::f32);
    product.total = (m + 15) * (n + 31) <= Index{1} << 36;
    const Plan plan = plan_of(product, i % 2 == 0);
    ASSERT_LE(plan.bytes, std::size_t{2} << 30) << m << " x " << n << " x " << k;
    ASSERT_GT(std::min(plan.panel_m, plan.panel_n), 0);
  }
}

TEST(MatmulPlan, RefusesPastItsLimits) {
  EXPECT_THAT([] { plan_of(product_of(1, 1, (1 << 27) + 1)); }, refuses("at most 2^27"));
  EXPECT_THAT([] { plan_of(product_of(99, 99, (1 << 24) + 1, Format::f16)); },
              refuses("at most 2^23"));
  Gemm total = product_of(1 << 19, 1 << 19, 1);
  total.total = true;
  EXPECT_THAT([&] { plan_of(total); }, refuses("can be summed"));
}

using GpuMatmul = GpuTest;

TEST_F(GpuMatmul, PlainArithmeticKeepsAll24Bits) {
  constexpr int kSide = 1100;
  const Tensor<float> a({kSide, kSide}, normal(0, 1));
  const Tensor<float> identity({kSide, kSide}), c({kSide, kSide});
  matrix_power(a, 0, identity);
  matmul(a, identity, c, {nullptr, Arithmetic::plain});
  EXPECT_TRUE(c.values() == a.values());
  matmul(a, identity, c);
  EXPECT_FALSE(c.values() == a.values()) << "this shape was not split, so the test shows nothing";
}

TEST_F(GpuMatmul, ReplaysFromAGraph) {
  Tensor<float> a({200, 3000});
  const Tensor<float> b({3000, 200}, uniform(-1, 1), 2);
  const Tensor<float> c({200, 200}), cube({200, 200}), sum({1});
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  const auto enqueue = [&] {
    matmul(a, b, c, stream);
    matrix_power(c, 3, cube, stream);
    matmul_sigmoid_sum(a, b, sum, stream);
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  enqueue();
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph), cudaSuccess);
  for (const int seed : {3, 4}) {
    a.buffer.fill(uniform(-1, 1), seed);
    ASSERT_EQ(cudaGraphLaunch(runnable, stream), cudaSuccess);
    const auto replayed = std::pair(cube.values(), sum.values());
    enqueue();
    EXPECT_TRUE(replayed == std::pair(cube.values(), sum.values()));
  }
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace warpsmith::testing
