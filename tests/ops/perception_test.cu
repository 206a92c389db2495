#include "warpsmith/ops/perception.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <iterator>
#include <random>

#include "ops/large.hpp"
#include "ops/replay.hpp"

namespace warpsmith::testing {
namespace {

using GpuPerception = GpuTest;
using Numbers = std::vector<Index>;

constexpr Index kDepths = 100;
constexpr Index kRows = 50;

/// Index vectors on the host.
struct Frustum {
  Numbers depth, feat, bev, starts, lengths;
  Index cells = 0;
};

/// Mostly short intervals and a few of up to `longest` points, in the order of their cells.
Frustum uneven(Index intervals, Index longest, std::uint64_t seed) {
  Random random(seed, 0);
  Frustum frustum;
  for (Index i = 0; i < intervals; ++i) {
    frustum.starts.push_back(std::ssize(frustum.bev));
    frustum.lengths.push_back(random.integer(0, random.chance(0.02F) ? longest : 5));
    frustum.bev.resize(frustum.bev.size() + frustum.lengths.back(), frustum.cells);
    frustum.cells += random.integer(1, 2);
  }
  for (std::size_t p = 0; p < frustum.bev.size(); ++p) {
    frustum.depth.push_back(random.integer(0, kDepths - 1));
    frustum.feat.push_back(random.integer(0, kRows - 1));
  }
  return frustum;
}

/// The vectors on the GPU, each in an allocation of its own, where the sanitizer sees overruns.
template <class Rank>
class DeviceRanks {
 public:
  explicit DeviceRanks(const Frustum& host)
      : m_ranks{upload(host.depth), upload(host.feat), upload(host.bev), upload(host.starts),
                upload(host.lengths)} {}

  const BevRanks<Rank>& get() const { return m_ranks; }

 private:
  View<const Rank> upload(const Numbers& numbers) {
    const std::vector<Rank> values(numbers.begin(), numbers.end());
    void* data = m_buffers.emplace_back(dtype_for<Rank>(), values.size(), Space::device).data();
    detail::copy_bytes(data, Space::device, values.data(), Space::host,
                       sizeof(Rank) * values.size());
    return {static_cast<const Rank*>(data), {std::ssize(values)}};
  }

  std::vector<Buffer> m_buffers;
  BevRanks<Rank> m_ranks;
};

bool within(Index index, Index count) { return index >= 0 && index < count; }

/// The inputs are small whole numbers, so that the sums are exact in any order.
template <class T, class Rank>
void expect_exact(const Frustum& frustum, Index channels) {
  const Tensor<T> depth({kDepths}, integers(0, 3));
  const Tensor<T> feat({2, kRows / 2, channels}, integers(-4, 4));
  const Tensor<T> out({1, frustum.cells, channels}, uniform(1, 2));
  bev_pool_v2(depth, feat, DeviceRanks<Rank>(frustum).get(), out);

  const std::vector<double> weights = depth.values();
  const std::vector<double> rows = feat.values();
  std::vector<double> sums(out.size());
  for (std::size_t i = 0; i < frustum.starts.size(); ++i) {
    const Index start = frustum.starts[i];
    const Index end = start + frustum.lengths[i];
    if (start < 0 || end > std::ssize(frustum.bev)) continue;
    for (Index p = start; p < end && within(frustum.bev[start], frustum.cells); ++p) {
      if (!within(frustum.depth[p], kDepths) || !within(frustum.feat[p], kRows)) continue;
      for (Index c = 0; c < channels; ++c) {
        sums[frustum.bev[start] * channels + c] +=
            weights[frustum.depth[p]] * rows[frustum.feat[p] * channels + c];
      }
    }
  }
  Buffer rounded(dtype_for<T>(), out.size());
  rounded.set(sums);
  EXPECT_TRUE(out.values() == rounded.values())
      << channels << " channels of " << sizeof(T) << " bytes, ranks of " << sizeof(Rank);
}

Generator counting_to_1000() {
  return generate([] WARPSMITH_HD(Element e) { return e.index % 1001; });
}

TEST(Perception, RefusesBadArguments) {
  float data[64] = {};
  int numbers[4] = {};
  const View<float> depth{data, {8}};
  const View<float> feat{data + 8, {2, 4}};
  const View<float> out{data + 16, {3, 4}};
  const View<int> four{numbers, {4}};
  const View<int> two{numbers, {2}};
  const BevRanks<int> ranks{four, four, four, two, two};
  const auto with_ranks = [&](const BevRanks<int>& bad) {
    return [=] { bev_pool_v2(depth, feat, bad, out); };
  };
  const auto with_out = [&](View<float> bad) {
    return [=] { bev_pool_v2(depth, feat, ranks, bad); };
  };
  EXPECT_THAT(with_ranks({four, two, four, two, two}),
              refuses("bev_pool_v2: ranks_feat has shape (2), but must have shape (4)"));
  EXPECT_THAT(with_ranks({four, four, four, two, four}), refuses("interval_lengths has shape (4)"));
  EXPECT_THAT(with_ranks({four, four, {nullptr, {4}}, two, two}), refuses("ranks_bev is null"));
  EXPECT_THAT(with_out({data + 16, {4, 3}}), refuses("the channels, must be equal"));
  EXPECT_THAT(with_out({data + 16, {4}}), refuses("must have rank 2 or more"));
  EXPECT_THAT(with_out({data + 12, {3, 4}}), refuses("feat overlaps the output"));
  EXPECT_THAT(with_out({data + 16, {1 << 16, 1 << 15, 4}}), refuses("2147483648 cells"));
  EXPECT_THAT(with_out({data + 16, {1, 1 << 30}}), refuses("channels, but at most 2^29"));
}

TEST_F(GpuPerception, EveryTypeAndWidthOfAccess) {
  const Frustum frustum = uneven(500, 400, 1);
  for (const Index channels : {1, 6, 44, 80, 65, 260, 520}) {
    expect_exact<float, std::int32_t>(frustum, channels);
    expect_exact<float, std::int64_t>(frustum, channels);
    expect_exact<__half, std::int32_t>(frustum, channels);
    expect_exact<__half, std::int64_t>(frustum, channels);
    expect_exact<__nv_bfloat16, std::int32_t>(frustum, channels);
    expect_exact<__nv_bfloat16, std::int64_t>(frustum, channels);
  }
}

TEST_F(GpuPerception, SeveralBatchesAndChunksInEachBlock) {
  Frustum frustum = uneven(1'000'000, 30, 2);
  expect_exact<__half, std::int32_t>(frustum, 4);
  std::ranges::shuffle(frustum.starts, std::mt19937(3));
  std::ranges::shuffle(frustum.lengths, std::mt19937(3));
  expect_exact<float, std::int64_t>(frustum, 2);
  expect_exact<__half, std::int32_t>(uneven(400, 30'000, 4), 129);
}

TEST_F(GpuPerception, IndicesOutOfRangeAreLeftOut) {
  const auto spoilt = [](const Numbers& offsets) {
    Frustum frustum = uneven(900, 300, 5);
    Random random(6, 0);
    const auto spoil = [&](Numbers& numbers, Index first_too_large) {
      for (Index& number : numbers) {
        if (random.chance(0.03F)) number = random.chance(0.5F) ? first_too_large : -1;
        if (random.chance(0.03F)) number += offsets[random.integer(0, std::ssize(offsets) - 1)];
      }
    };
    spoil(frustum.depth, kDepths);
    spoil(frustum.feat, kRows);
    spoil(frustum.bev, frustum.cells);
    spoil(frustum.starts, std::ssize(frustum.bev));
    spoil(frustum.lengths, std::ssize(frustum.bev) + 1);
    return frustum;
  };
  expect_exact<__half, std::int32_t>(spoilt({-(1 << 30), 1 << 30}), 16);
  // Their low halves are in range.
  expect_exact<float, std::int64_t>(spoilt({-(Index{1} << 32), Index{1} << 32}), 5);
}

// As trtexec makes them. Intervals overlap and share cells, so only the bounds can be checked.
TEST_F(GpuPerception, RandomIndicesStayWithinTheOutput) {
  constexpr Index kBand = 128 * 8;
  constexpr Index kCells = 60;
  Frustum frustum;
  Random random(7, 0);
  for (Numbers* numbers : {&frustum.depth, &frustum.feat, &frustum.bev})
    std::generate_n(std::back_inserter(*numbers), 110, [&] { return random.integer(-128, 127); });
  for (Numbers* numbers : {&frustum.starts, &frustum.lengths})
    std::generate_n(std::back_inserter(*numbers), 5000, [&] { return random.integer(-128, 127); });
  const Tensor<float> depth({kDepths});
  const Tensor<float> feat({kRows, 8});
  const Tensor<float> banded({2 * kBand + kCells * 8}, uniform(999, 999));
  const View<float> out{banded.data + kBand, {kCells, 8}};
  bev_pool_v2(depth, feat, DeviceRanks<int>(frustum).get(), out);
  const std::vector<double> values = banded.values();
  for (Index i = 0; i < banded.size(); ++i)
    ASSERT_EQ(values[i] == 999, !within(i - kBand, out.size())) << i;
}

TEST_F(GpuPerception, PastTwoToThe31Elements) {
  constexpr Index kChannels = 64;
  constexpr Index kMany = (Index{1} << 25) + 3;
  if (!has_room_for(Index{kMany} * kChannels)) GTEST_SKIP() << "too little memory";
  const Tensor<__half> depth({1}, uniform(2, 2));
  const Tensor<__half> feat({kMany, kChannels}, counting_to_1000());
  const Tensor<__half> out({kMany, kChannels}, uniform(1, 1));
  const DeviceRanks<int> ranks({{0}, {kMany - 2}, {kMany - 1}, {0}, {1}});
  bev_pool_v2(depth, feat, ranks.get(), out);
  __half last[2][kChannels];
  detail::copy_bytes(last, Space::host, out.data + (kMany - 2) * kChannels, Space::device,
                     sizeof last);
  for (Index c = 0; c < kChannels; ++c) {
    EXPECT_EQ(__half2float(last[0][c]), 0);
    EXPECT_EQ(__half2float(last[1][c]), 2 * (((kMany - 2) * kChannels + c) % 1001));
  }
}

TEST_F(GpuPerception, ReplaysFromAGraphWithTheSameBits) {
  const Frustum frustum = uneven(20'000, 900, 8);
  const DeviceRanks<int> ranks(frustum);
  const Tensor<float> depth({kDepths});
  const Tensor<float> feat({kRows, 44});
  Tensor<float> out({frustum.cells, 44});
  expect_replayable(
      out, [&](cudaStream_t stream) { bev_pool_v2(depth, feat, ranks.get(), out, stream); });
}

}  // namespace
}  // namespace warpsmith::testing
