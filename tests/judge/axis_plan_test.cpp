#include "warpsmith/detail/axis_plan.hpp"

#include <gtest/gtest.h>

#include <set>

#include "warpsmith/problem/generator.hpp"

namespace warpsmith::detail {
namespace {

constexpr AxisLimits kHopper{
    .multiprocessors = 132, .resident_blocks = 264, .max_cluster = 16, .can_stash = true};

TEST(AxisPlan, WidensFromWarpToBlockToClusterToGrid) {
  const auto plan = [](Index rows, Index length) {
    return plan_axis({rows, length / 4, 1, 16, 8, true}, kHopper);
  };
  EXPECT_EQ(plan(4096, 1024).along, 32);
  EXPECT_EQ(plan(4096, 8192).along, 256);
  EXPECT_EQ(plan(4096, 8192).exchange, Exchange::none);
  EXPECT_EQ(plan(256, 131072).exchange, Exchange::cluster);
  EXPECT_EQ(plan(1, 1 << 24).exchange, Exchange::grid);
}

TEST(AxisPlan, StripsNeedAFittingLengthAndFullColumns) {
  const auto threads = [](Index slabs, Index length, Index inner) {
    return strip_threads(slabs, length, inner, 32, 4);
  };
  EXPECT_EQ(threads(1, 16, 32), 0);
  EXPECT_EQ(threads(1, 17, 32), 64);
  EXPECT_EQ(threads(1, 256, 32), 512);
  EXPECT_EQ(threads(1, 257, 32), 0);
  EXPECT_EQ(threads(1, 64, 52), 0);
  EXPECT_EQ(threads(1, 64, 56), 128);
  EXPECT_EQ(threads(65536, 64, 32), 0);
  EXPECT_EQ(threads(1, 64, 1 << 24), 0);
}

TEST(AxisPlan, EveryPlanCanBeLaunchedAndCoversItsLines) {
  const AxisLimits devices[] = {kHopper,           {132, 264, 1, true}, {108, 216, 1, true},
                                {16, 32, 8, true}, {2, 2, 1, false},    {128, 256, 1, false}};
  Random random(4, 0);
  std::set<Exchange> seen;
  for (int i = 0; i < 200000; ++i) {
    const AxisLimits& limits = devices[i % std::size(devices)];
    const auto any = [&](float most) { return static_cast<Index>(random.log_uniform(1, most)); };
    const Index adjacent = random.chance(0.5F) ? 1 : any(1e5F);
    const AxisWork work{adjacent * any(1e5F),
                        any(1e9F),
                        adjacent,
                        2 << random.integer(0, 3),
                        2 << random.integer(0, 3),
                        random.chance(0.5F),
                        random.chance(0.2F)};
    const AxisPlan plan = plan_axis(work, limits);
    seen.insert(plan.exchange);

    ASSERT_TRUE(std::has_single_bit<unsigned>(plan.threads()));
    ASSERT_GE(plan.threads(), 32);
    ASSERT_LE(plan.threads(), kAxisWideThreads);
    ASSERT_LE(plan.across, 32);
    ASSERT_EQ(plan.teams, cuda::ceil_div(work.lines, plan.across * plan.groups));
    ASSERT_EQ(plan.blocks == 1, plan.exchange == Exchange::none) << i;
    ASSERT_TRUE(plan.blocks == 1 || plan.groups == 1);
    ASSERT_TRUE(limits.can_stash || !plan.stash);
    if (plan.exchange == Exchange::cluster) {
      ASSERT_TRUE(std::has_single_bit<unsigned>(plan.blocks));
      ASSERT_LE(plan.blocks, limits.max_cluster);
    }
    if (plan.exchange == Exchange::grid) {
      ASSERT_LE(plan.teams * plan.blocks, limits.resident_blocks);
      ASSERT_LT(plan.global_slots() * 2,
                work.lines * work.steps);  // Scratch is far below the input.
    }
  }
  EXPECT_EQ(seen.size(), 3U);
}

}  // namespace
}  // namespace warpsmith::detail
