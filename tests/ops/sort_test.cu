#include "warpsmith/ops/sort.hpp"

#include <algorithm>

#include "ops/replay.hpp"
#include "ops/sort/sample.hpp"

namespace warpsmith::testing {
namespace {

using GpuSort = GpuTest;

TEST(Sort, RefusesBadArguments) {
  int data[16];
  const View<int> keys{data, {8}};
  EXPECT_THAT([&] { array_sort(keys, keys); }, refuses("array_sort: an input overlaps the output"));
  EXPECT_THAT([&] { array_sort(keys, {data + 8, {7}}); }, refuses("the output has shape (7)"));
  EXPECT_THAT([&] { array_sort(keys, {nullptr, {8}}); }, refuses("the output is null"));
}

TEST(Sort, SamplesEachStretchOfTheKeys) {
  for (const int n : {8193, 65536, 327680}) {
    for (int sample = 0; sample < detail::kSortSamples; ++sample) {
      const double stretch = static_cast<double>(n) / detail::kSortSamples;
      ASSERT_GT(detail::sort_sample_position(sample, n), sample * stretch - 1);
      ASSERT_LT(detail::sort_sample_position(sample, n), (sample + 1) * stretch);
    }
  }
}

TEST_F(GpuSort, SortsABucketThatOutgrowsSharedMemory) {
  constexpr int kN = 30001;
  Tensor<int> keys({kN}, integers(0, 1'000'000));
  std::vector<double> want = keys.values();
  // The sample sees only negative keys, so all the others share the last bucket.
  for (int sample = 0; sample < detail::kSortSamples; ++sample)
    want[detail::sort_sample_position(sample, kN)] = -1 - sample;
  keys.buffer.set(want);
  const Tensor<int> sorted({kN});
  array_sort(keys, sorted);
  std::ranges::sort(want);
  EXPECT_TRUE(sorted.values() == want);
}

// Both sides of each threshold, with buckets of equal width and of equal rank.
TEST_F(GpuSort, SortsInEveryKernel) {
  for (const int n : {4096, 4097, 131072, 131073, 300000}) {
    for (const Generator& given : {integers(-2'000'000'000, 2'000'000'000), normal(0, 1e8F),
                                   integers(0, 40), magnitudes(1, 2e9F)}) {
      const Tensor<int> keys({n}, given);
      const Tensor<int> sorted({n});
      array_sort(keys, sorted);
      std::vector<double> want = keys.values();
      std::ranges::sort(want);
      EXPECT_TRUE(sorted.values() == want) << n;
    }
  }
}

TEST_F(GpuSort, ReplaysFromAGraph) {
  for (const int n : {50000, 400000}) {
    const Tensor<int> keys({n}, integers(-1'000'000, 1'000'000));
    Tensor<int> sorted({n});
    expect_replayable(sorted, [&](cudaStream_t stream) { array_sort(keys, sorted, stream); });
  }
}

}  // namespace
}  // namespace warpsmith::testing
