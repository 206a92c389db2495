#include <cuda_fp16.h>

#include <cmath>

#include "ops/gpu.hpp"
#include "warpsmith/ops/matmul.hpp"

namespace warpsmith::testing {
namespace {

/// Never read, as the arguments are refused first. Different slots lie apart.
View<float> fake(int slot, const Shape& shape) {
  return {reinterpret_cast<float*>(std::uintptr_t{1} << (40 + slot)), shape};  // NOLINT
}

TEST(Matmul, NamesWhatIsWrong) {
  const auto a = fake(0, {2, 3}), b = fake(1, {3, 4}), c = fake(2, {2, 4});
  const auto square = fake(3, {3, 3});
  EXPECT_THAT([&] { matmul(a, fake(1, {5, 4}), c); },
              refuses("matmul: b has shape (5, 4), but must have shape (3, 4)"));
  EXPECT_THAT([&] { matmul_swish(a, fake(1, {3}), 1, c); }, refuses("but must have rank 2"));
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

using GpuMatmul = GpuTest;

TEST_F(GpuMatmul, TheIdentityKeepsAll24Bits) {
  constexpr int kSide = 1100;
  const Tensor<float> a({kSide, kSide}, normal(0, 1));
  const Tensor<float> identity({kSide, kSide}), c({kSide, kSide});
  matrix_power(a, 0, identity);
  for (const Arithmetic arithmetic : {Arithmetic::fastest, Arithmetic::plain}) {
    matmul(a, identity, c, {nullptr, arithmetic});
    EXPECT_TRUE(c.values() == a.values());
  }
}

TEST_F(GpuMatmul, AddsToATransposedOutputInPlace) {
  constexpr int kSide = 600;
  const Tensor<float> a({kSide, kSide}, normal(0, 1));
  const Tensor<float> identity({kSide, kSide}), c({kSide, kSide});
  matrix_power(a, 0, identity);
  matmul(a, identity, c);
  const auto flipped = Strided(View<float>(c)).transposed();
  addmm(flipped, Strided(View<float>(a)).transposed(), identity, 2, -1, flipped);
  EXPECT_TRUE(c.values() == a.values());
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
