#include "warpsmith/ops/attention.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "ops/gpu.hpp"

namespace warpsmith::testing {
namespace {

using enum AttentionMask;

struct Dimensions {
  Index heads, queries, keys, width;
};

template <class T>
struct Operands {
  explicit Operands(const Dimensions& d, const Generator& values = normal(0, 1))
      : d(d),
        q({d.heads, d.queries, d.width}, normal(0, 1), 1),
        k({d.heads, d.keys, d.width}, normal(0, 1), 2),
        v(k.shape, values, 3),
        output(q.shape, uniform(7, 7)) {}

  void run(AttentionMask mask, cudaStream_t stream = nullptr) const {
    scaled_dot_attention<T>(q, k, v, mask, output, stream);
  }

  /// Runs, and gives the worst row's |got - want| / |want| against FP64. NaN counts as infinite.
  double error(AttentionMask mask) const {
    run(mask);
    const auto qs = q.values(), ks = k.values(), vs = v.values(), got = output.values();
    double worst = 0;
    for (Index row = 0; row < d.heads * d.queries; ++row) {
      const Index first = row / d.queries * d.keys;
      const Index keys = mask == causal ? std::min(d.keys, row % d.queries + 1) : d.keys;
      const double* const query = &qs[row * d.width];
      std::vector<double> sums(d.width);
      double total = 0;
      for (Index key = first; key < first + keys; ++key) {
        const double score = std::inner_product(query, query + d.width, &ks[key * d.width], 0.0);
        const double weight = std::exp(score / std::sqrt(d.width));
        total += weight;
        for (Index e = 0; e < d.width; ++e) sums[e] += weight * vs[key * d.width + e];
      }
      double miss = 0, size = 0;
      for (Index e = 0; e < d.width; ++e) {
        miss = std::hypot(miss, got[row * d.width + e] - sums[e] / total);
        size = std::hypot(size, sums[e] / total);
      }
      worst = std::isnan(miss) ? INFINITY : std::max(worst, miss / size);
    }
    return worst;
  }

  Dimensions d;
  Tensor<T> q, k, v, output;
};

template <class T>
constexpr double kAllowed = std::is_same_v<T, float>    ? 3e-6
                            : std::is_same_v<T, __half> ? 2e-3
                                                        : 1.6e-2;

template <class T>
class GpuAttention : public GpuTest {};
using Types = ::testing::Types<float, __half, __nv_bfloat16>;
TYPED_TEST_SUITE(GpuAttention, Types);

TYPED_TEST(GpuAttention, MasksAndUnequalLengths) {
  for (const Index width : {24, 37, 64, 128, 256, 264}) {
    for (const auto [queries, keys] : {std::pair{1, 300}, {270, 270}, {70, 200}, {260, 65}}) {
      const Operands<TypeParam> operands({2, queries, keys, width});
      for (const AttentionMask mask : {none, causal}) {
        EXPECT_LT(operands.error(mask), kAllowed<TypeParam>)
            << queries << " x " << keys << " x " << width << ", causal " << (mask == causal);
      }
    }
  }
}

// On 132 multiprocessors, the first two fall on either side of the choice of tile height.
TYPED_TEST(GpuAttention, BlocksTakeSeveralTiles) {
  for (const Dimensions d :
       {Dimensions{130, 390, 70, 16}, {150, 70, 140, 16}, {300, 20, 20, 128}, {300, 9, 70, 256}}) {
    const Operands<TypeParam> operands(d);
    for (const AttentionMask mask : {none, causal}) {
      EXPECT_LT(operands.error(mask), kAllowed<TypeParam>) << d.width;
    }
  }
}

TYPED_TEST(GpuAttention, NoKeysGiveZeros) {
  const Operands<TypeParam> operands({2, 5, 0, 8});
  operands.run(none);
  EXPECT_THAT(operands.output.values(), ::testing::Each(0));
}

TYPED_TEST(GpuAttention, ReplaysFromAGraphWithTheSameBits) {
  // The faint values make FP32 redo rows, so that both of its kernels matter.
  Operands<TypeParam> operands({3, 300, 300, 64}, magnitudes(1e-30F, 1));
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  operands.run(causal, stream);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  const std::vector<double> replayed = operands.output.values();

  operands.output.buffer.fill(uniform(9, 9), 1);
  operands.run(causal);
  EXPECT_EQ(operands.output.values(), replayed);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

using GpuAttentionFp32 = GpuTest;

// A sum that stayed in the tensor cores' accumulator would fall short by some 1e-4.
TEST_F(GpuAttentionFp32, LongPositiveSumsDoNotDrift) {
  EXPECT_LT(Operands<float>({1, 16, 32768, 64}, uniform(1, 2)).error(none), 1e-6);
}

Generator rising_rows() {
  return generate(
      [] WARPSMITH_HD(Element e) { return e.random.normal(0, powf(10, e.row() / 5.0F - 20)); });
}

// Each query's last value is far below the later ones that share its block.
TEST_F(GpuAttentionFp32, MaskedValuesCostNoPrecision) {
  EXPECT_LT(Operands<float>({1, 200, 200, 64}, rising_rows()).error(causal), kAllowed<float>);
}

// Never read, as every call is refused first.
float memory[4][64];

TEST(Attention, RefusesBadArguments) {
  const auto call = [](const Shape& q, const Shape& k, const Shape& v, const Shape& output,
                       float* target = memory[3], AttentionMask mask = none) {
    return [=] {
      scaled_dot_attention<float>({memory[0], q}, {memory[1], k}, {memory[2], v}, mask,
                                  {target, output});
    };
  };
  const Shape s{2, 4, 8};
  const Shape wide{0, 1, (1 << 30) + 1};
  EXPECT_THAT(call({8}, {8}, {8}, {8}), refuses("scaled_dot_attention: the input has rank 1"));
  EXPECT_THAT(call(s, {2, 4, 4}, s, s), refuses("k has shape (2, 4, 4)"));
  EXPECT_THAT(call(s, {3, 4, 8}, s, s), refuses("k has shape (3, 4, 8)"));
  EXPECT_THAT(call(s, {4, 8}, s, s), refuses("k has shape (4, 8)"));
  EXPECT_THAT(call(s, s, {2, 3, 8}, s), refuses("v has shape (2, 3, 8)"));
  EXPECT_THAT(call(s, s, s, {2, 3, 8}), refuses("the output has shape (2, 3, 8)"));
  EXPECT_THAT(call(s, s, s, s, nullptr), refuses("the output is null"));
  EXPECT_THAT(call(s, s, s, s, memory[1]), refuses("k overlaps the output"));
  EXPECT_THAT(call(s, s, s, s, memory[3], AttentionMask{2}), refuses("the mask is 2"));
  EXPECT_THAT(call(wide, wide, wide, wide), refuses("the width is 1073741825"));
}

TEST(Attention, RefusesBadOptions) {
  static constexpr bool kSeen[64] = {};
  static constexpr int kLengths[4] = {};
  const Shape s{2, 1, 4, 8};
  const auto call = [&](const AttentionOptions<float>& options, std::int64_t row_stride = 8) {
    return [=] {
      scaled_dot_attention<float>({memory[0], s}, {memory[1], s}, {memory[2], s}, options,
                                  {memory[3], s, {32, 32, row_stride, 1}});
    };
  };
  const Strided<const bool> mask{kSeen, {4, 4}};
  EXPECT_THAT(call({.mask = Strided{kSeen, {4, 3}}}), refuses("must broadcast to (2, 1, 4, 4)"));
  EXPECT_THAT(call({.mask = mask, .bias = Strided<const float>{memory[0], {4}}}),
              refuses("a mask or a bias, but not both"));
  EXPECT_THAT(call({.bias = Strided<const float>{memory[3], {4}}}),
              refuses("the bias overlaps the output"));
  EXPECT_THAT(call({.lengths = Strided{kLengths, {3}}}), refuses("lengths has shape (3)"));
  EXPECT_THAT(call({.mask = mask}, 4), refuses("the output has a stride of 4"));
}

}  // namespace
}  // namespace warpsmith::testing
