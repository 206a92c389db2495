#include "ops/replay.hpp"
#include "warpsmith/ops/reduce.hpp"
#include "warpsmith/rows.cuh"
#include "warpsmith/solutions/reduce.h"

namespace warpsmith::testing {
namespace {

TEST(ReduceArguments, ErrorsNameTheOpAndTheValue) {
  float memory[64];
  int positions[4];
  const View x{memory, {2, 4}};
  EXPECT_THAT([&] { sum_dim(x, 0, View{memory + 8, {2}}); },
              refuses("sum_dim: the output has shape (2), but must hold 4"));
  EXPECT_THAT([&] { sum_dim(x, 0, View{memory, {4}}); }, refuses("overlaps"));
  EXPECT_THAT([&] { max_dim(View{memory, {0, 4}}, 0, View{memory + 8, {4}}); },
              refuses("max_dim: axis 0 has 0 elements"));
  EXPECT_THAT([&] { argmax(View{memory, {Index{1} << 31}}, 0, View{positions, {}}); },
              refuses("must have 1 to 2147483647"));
}

using GpuReduce = GpuTest;

TEST_F(GpuReduce, TakesTheShapeFromEitherMemory) {
  const Tensor<float> x({3, 5, 7});
  const Tensor<float> from_host({3, 7}, uniform(7, 7));
  const Tensor<float> from_device({3, 7}, uniform(8, 8));
  const size_t shape[] = {3, 5, 7};
  Tensor<size_t> device_shape({3}, integers(1, 1));
  device_shape.buffer.set({3, 5, 7});
  warpsmith_solution_sum_dim(x.data, 1, from_host.data, shape, 3);
  warpsmith_solution_sum_dim(x.data, 1, from_device.data, device_shape.data, 3);
  EXPECT_EQ(from_host.values(), from_device.values());
  warpsmith_solution_sum_dim(x.data, 3, from_host.data, shape, 3);
  EXPECT_STREQ(warpsmith_last_error(), "sum_dim: dim is 3, but the input has rank 3");
}

TEST_F(GpuReduce, TwoKernelsReplayInAGraph) {
  const Shape shape{300, 1000};
  const Tensor<float> a(shape, normal(0, 1), 1), p(shape, normal(0, 1), 2),
      n(shape, normal(0, 1), 3);
  const Tensor<float> replayed({}, uniform(-1, -1)), direct({});
  const Replay replay([&](cudaStream_t stream) { triplet_margin(a, p, n, 1, replayed, stream); });
  replay();
  triplet_margin(a, p, n, 1, direct);
  EXPECT_EQ(replayed.values(), direct.values());
}

struct CountAbove : Sum {
  __device__ float map(float x, float limit) const { return x > limit ? 1 : 0; }
  __device__ int finalise(float count, float /*n*/) const { return static_cast<int>(count); }
};

struct OverRange {
  __device__ float2 identity() const { return {INFINITY, -INFINITY}; }
  __device__ float2 map(float x) const { return {x, x}; }
  __device__ float2 combine(float2 a, float2 b) const { return {fminf(a.x, b.x), fmaxf(a.y, b.y)}; }
  __device__ float2 finalise(float2 range, float /*n*/) const { return range; }
  __device__ float write(float2 range, float x) const {
    return (x - range.x) / (range.y - range.x);
  }
};

TEST_F(GpuReduce, TheSkeletonTakesUsersOpsAlongAnyAxis) {
  Tensor<float> x({2, 3});
  x.buffer.set({1, 5, 3, 9, 0, 4});
  const Tensor<float> limits(x.shape, uniform(2, 2));
  const Tensor<int> counts({3}, integers(7, 7));
  reduce_axis<float>(CountAbove{}, {In<float>(x), In<float>(limits)}, 0, counts);
  EXPECT_THAT(counts.values(), ::testing::ElementsAre(1, 1, 2));
  normalize_axis(OverRange{}, {In<float>(x)}, 0, x);
  EXPECT_THAT(x.values(), ::testing::ElementsAre(0, 1, 0, 1, 0, 1));
}

}  // namespace
}  // namespace warpsmith::testing
