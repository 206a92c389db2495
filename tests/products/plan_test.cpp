#include "ops/matmul/plan.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "refuses.hpp"

namespace warpsmith::detail::products {
namespace {

using Index = std::int64_t;
using testing::refuses;

Gemm product_of(std::int64_t m, std::int64_t n, std::int64_t k, Format input = Format::f32) {
  return {.m = m,
          .n = n,
          .k = k,
          .input = input,
          .a = {nullptr, k},
          .b = {nullptr, n, false},
          .output = input,
          .c_pitch = n};
}

Gpu h100(bool wgmma = true) {
  Gpu gpu{132, wgmma};
  if (wgmma) gpu.clusters = {0, 132, 66, 39, 30, 22, 17, 15, 15};
  return gpu;
}

Plan plan_of(const Gemm& product, bool wgmma = true) {
  return {product, choose_tiling(product, h100(wgmma)).tiling};
}

TEST(MatmulPlan, FollowsTheShape) {
  EXPECT_EQ(plan_of(product_of(70, 90, 100)).tiling.kernel, Kernel::plain_small);
  EXPECT_EQ(plan_of(product_of(5000, 5000, 31)).tiling.kernel, Kernel::plain_large);
  EXPECT_EQ(plan_of(product_of(60, 132, 516)).tiling.kernel, Kernel::direct_small);
  EXPECT_EQ(plan_of(product_of(500, 508, 500), false).tiling.kernel, Kernel::direct_large);
  EXPECT_EQ(plan_of(product_of(3001, 252, 28)).tiling.kernel, Kernel::shallow);
  EXPECT_EQ(plan_of(product_of(500, 1000, 500)).tiling.kernel, Kernel::online_narrow);
  EXPECT_EQ(plan_of(product_of(100, 380, 4100)).tiling.splits, 8);
  EXPECT_EQ(plan_of(product_of(1000, 1016, 1028)).tiling.kernel, Kernel::online_square);
  EXPECT_EQ(plan_of(product_of(40000, 100, 292)).tiling.kernel, Kernel::online_square);
  EXPECT_EQ(plan_of(product_of(1020, 2040, 4100)).tiling.kernel, Kernel::paired);
  EXPECT_EQ(plan_of(product_of(1000, 1016, 1027)).tiling.kernel, Kernel::narrow);
  EXPECT_EQ(plan_of(product_of(1403, 1411, 1027)).tiling.kernel, Kernel::square);
  EXPECT_EQ(plan_of(product_of(30000, 256, 64)).tiling.kernel, Kernel::tall);
  EXPECT_EQ(plan_of(product_of(50001, 391, 252)).tiling.kernel, Kernel::tall);
  EXPECT_EQ(plan_of(product_of((1 << 21) + 300, 132, 36)).tiling.kernel, Kernel::tall);
  EXPECT_EQ(plan_of(product_of(4000, 4104, 1096), false).tiling.kernel, Kernel::portable);
  EXPECT_EQ(plan_of(product_of(4000, 4088, 1096, Format::f16)).tiling.kernel, Kernel::wide);
  EXPECT_FALSE(plan_of(product_of(4000, 4088, 1096)).marks);
  EXPECT_TRUE(plan_of(product_of(4000, 4088, 2124)).marks);
  EXPECT_FALSE(plan_of(product_of(4000, 4088, 2123)).marks);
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
      {130, 900, 516, Kernel::online_narrow, true},
      {30000, 124, 260, Kernel::online_square},
      {260, 1412, 516, Kernel::online_square, true},
      {130, 4100, 259, Kernel::narrow},
      {260, 700, 1023, Kernel::narrow, true},
      {70, 16392, 131, Kernel::square},
      {3, 90, 23, Kernel::thin, true},
      {260, 1412, 1027, Kernel::square, true},
      {4000, 1016, 131, Kernel::paired},
      {1020, 2040, 2116, Kernel::paired},
      {33000, 132, 196, Kernel::tall},
      {70, 90, 23, Kernel::narrow, false, Format::f16},
      {70, 90, 1027, Kernel::narrow, true, Format::f16},
      {260, 2900, 23, Kernel::square, false, Format::f16},
      {260, 8200, 23, Kernel::broad, false, Format::f16},
      {4000, 1016, 23, Kernel::wide, false, Format::f16},
      {70, 1016, 1032, Kernel::clustered, true, Format::f16},
      {70, 16392, 1032, Kernel::clustered, false, Format::f16},
      {400, 4100, 259, Kernel::portable},
      {260, 1412, 1023, Kernel::portable, true},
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
  static constexpr float kScale = 1;
  const auto plan = [](Index m, Index n, Index k, int group_size, bool wgmma = true) {
    Gemm product = product_of(m, n, k);
    product.b = {.pitch = k, .group_size = group_size, .scales = &kScale};
    return plan_of(product, wgmma);
  };
  EXPECT_EQ(plan(1100, 2051, 1152, 128).tiling.kernel, Kernel::int8);
  EXPECT_EQ(plan(70, 50, 192, 64).tiling.kernel, Kernel::int8);
  EXPECT_FALSE(plan(1100, 2051, 1152, 128).packs_b);
  EXPECT_GT(plan(70, 200, 4096, 64).tiling.splits, 1);
  EXPECT_TRUE(plan(1100, 2051, 1056, 48).packs_b);
  EXPECT_TRUE(plan(1100, 2051, 1152, 128, false).packs_b);
}

// matrix_power counts on this.
TEST(MatmulPlan, AlignedOperandsNeedNoMoreScratch) {
  alignas(16) static const float kFloats[2] = {};
  for (Index side = 4; side < 20000; side += 4 * (side / 40 + 1)) {
    Gemm product = product_of(side, side, side);
    const std::size_t aligned = plan_of(product).bytes;
    product.a.data = product.b.data = kFloats + 1;
    EXPECT_LE(aligned, plan_of(product).bytes) << side;
  }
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

TEST(MatmulPlan, CutsALongDepthIntoChunks) {
  Gemm gram = product_of(128, 128, 1'000'003);
  gram.a = gram.b;
  const Chunks chunks = choose_chunks(gram, h100());
  ASSERT_GE(chunks.count * chunks.estimate.tiling.splits, 60);
  const Gemm most = chunks.part_of(gram, false, nullptr),
             rest = chunks.part_of(gram, true, nullptr);
  EXPECT_EQ(most.k * most.matrices() + rest.k, gram.k);
  EXPECT_EQ(most.matrices() + 1, chunks.count);
  EXPECT_EQ(choose_chunks(product_of(3, 3, 1 << 22), h100()).estimate.tiling.kernel, Kernel::thin);
  EXPECT_EQ(choose_chunks(product_of(4096, 4096, 1 << 16), h100()).depth, 0);
}

TEST(MatmulPlan, KeepsScratchUnder2GiB) {
  std::mt19937 random(1);
  const auto size = [&](double most) {
    return static_cast<Index>(std::pow(most, std::uniform_real_distribution()(random)));
  };
  for (int i = 0; i < 6000; ++i) {
    const Index m = size(1e9), n = size(1e9), k = size(1e8);
    Gemm product = product_of(m, n, k, i % 3 == 0 ? Format::f16 : Format::f32);
    if (i % 5 < 2) {
      product.batch.inner = size(1e6);
    } else {
      product.total = i % 5 == 2 && (m + 15) * (n + 31) <= Index{1} << 36;
    }
    SCOPED_TRACE(::testing::Message()
                 << product.matrices() << " x " << m << " x " << n << " x " << k);
    // What would not fit on any GPU.
    if (1.0 * product.matrices() * (1.0 * (m + n) * k + 1.0 * m * n) > 1e13) continue;
    const Chunks chunks = choose_chunks(product, h100(i % 2 == 0));
    if (std::isinf(chunks.estimate.time)) {  // It meets the limit on copied operands.
      ASSERT_TRUE(product.input == Format::f16 && k > 1 << 23);
      continue;
    }
    const Plan plan(chunks.depth == 0 ? product : chunks.part_of(product, false, nullptr),
                    chunks.estimate.tiling);
    ASSERT_LE(plan.bytes + 4 * chunks.count * product.matrices() * m * n, std::size_t{2} << 30);
    ASSERT_GT(std::min({plan.panel_m, plan.panel_n, plan.panel_matrices}), 0);
  }
}

TEST(MatmulPlan, RefusesPastItsLimits) {
  EXPECT_THAT([] { plan_of(product_of(99, 99, (1 << 24) + 1, Format::f16)); },
              refuses("at most 2^23"));
  Gemm total = product_of(1 << 19, 1 << 19, 1);
  total.total = true;
  EXPECT_THAT([&] { plan_of(total); }, refuses("can be summed"));
}

}  // namespace
}  // namespace warpsmith::detail::products
