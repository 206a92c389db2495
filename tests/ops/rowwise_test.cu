#include <numeric>
#include <thread>

#include "ops/replay.hpp"
#include "warpsmith/ops/rowwise.hpp"

namespace warpsmith::testing {
namespace {

TEST(RowwiseArguments, ErrorsNameTheOpAndTheValue) {
  float memory[64];
  const View x{memory, {2, 4}};
  const View weights{memory + 8, {2}};
  EXPECT_THAT([&] { softmax(x, 3, x); }, refuses("softmax: dim is 3, but the input has rank 2"));
  EXPECT_THAT([&] { layer_norm(x, weights, weights, 1e-5F, x); },
              refuses("the weights have shape (2), but must match the last axes of (2, 4)"));
  EXPECT_THAT([&] { batch_norm(weights, 1e-5F, weights); },
              refuses("rank 1, but must have rank 2 or more"));
  EXPECT_THAT([&] { cosine_distance(x, x, View{memory + 8, {3}}); },
              refuses("must hold 2 elements"));
}

/// One shape for each width of team: a warp, a block, a block with a stash, clusters and the grid.
const Shape kTeamShapes[] = {{300, 100},  {200, 8192},  {300, 32768},
                             {16, 65536}, {20, 600000}, {1, 9000000}};

using GpuRowwise = GpuTest;

TEST_F(GpuRowwise, WorksInPlace) {
  for (const Shape& shape : kTeamShapes) {
    const Tensor<float> x(shape);
    const Tensor<float> y(shape);
    softmax(x, 1, y);
    softmax(x, 1, x);
    EXPECT_TRUE(x.values() == y.values()) << shape;
  }
}

TEST_F(GpuRowwise, ReplaysInAGraphOnNewInputs) {
  for (const Shape& shape : kTeamShapes) {
    Tensor<float> x(shape);
    Tensor<float> y(shape);
    expect_replayable(x, y, [&](cudaStream_t stream) { rms_norm(x, 1e-5F, y, stream); });
  }
}

TEST_F(GpuRowwise, IsSafeFromManyThreadsAndStreams) {
  const auto work = [](int seed) {
    const Shape shape{2, 1000000};  // Takes a cooperative grid and scratch.
    const Tensor<float> x(shape, normal(0, static_cast<float>(seed)), seed);
    const Tensor<float> first(shape);
    const Tensor<float> last(shape);
    cudaStream_t stream = nullptr;
    cudaStreamCreate(&stream);
    l2_norm(x, first, stream);
    for (int i = 0; i < 50; ++i) l2_norm(x, last, stream);
    cudaStreamDestroy(stream);
    const std::vector<double> values = last.values();
    EXPECT_TRUE(first.values() == values);
    EXPECT_NEAR(std::inner_product(values.begin(), values.end(), values.begin(), 0.0), 2, 1e-5);
  };
  std::vector<std::jthread> threads;
  for (int seed = 1; seed <= 6; ++seed) threads.emplace_back(work, seed);
}

}  // namespace
}  // namespace warpsmith::testing
