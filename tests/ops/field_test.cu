#include "warpsmith/ops/field.hpp"

#include "ops/field/mersenne.cuh"
#include "ops/replay.hpp"

namespace warpsmith::testing {
namespace {

using GpuField = GpuTest;
using Word = std::uint64_t;
using Words = Tensor<std::uint32_t>;

constexpr Word kPrime = 0x7fffffff;

Generator any_words() {
  return sprinkled(sprinkled(integers(0, UINT32_MAX), kPrime, 0.05F), UINT32_MAX, 0.05F);
}

Word evaluate(const std::vector<double>& coefficients, Word x) {
  Word value = 0;
  for (auto c = coefficients.rbegin(); c != coefficients.rend(); ++c)
    value = (value * x + static_cast<Word>(*c)) % kPrime;
  return value;
}

TEST(Field, RefusesBadArguments) {
  std::uint32_t data[16];
  const View<std::uint32_t> a{data, {4}};
  EXPECT_THAT([&] { vector_multiply_ff(a, {data, {5}}, a); },
              refuses("vector_multiply_ff: an input has shape (5)"));
  EXPECT_THAT([&] { poly_multiply_ff(a, a, {data + 8, {8}}); },
              refuses("poly_multiply_ff: the output has shape (8), but must have shape (7)"));
  const View<std::uint32_t> huge{data, {(1 << 30) + 1}};
  EXPECT_THAT([&] { poly_multiply_ff(huge, huge, a); }, refuses("at most 2^30"));
  Word words[6];
  const View<Word> xs{words, {2}};
  EXPECT_THAT([&] { ecc_point_negation(xs, xs, 0, {words + 2, {2, 2}}); },
              refuses("ecc_point_negation: p is 0"));
  EXPECT_THAT([&] { ecc_point_negation(xs, xs, 7, {words + 2, {4}}); },
              refuses("must have shape (2, 2)"));
}

TEST(Field, ReducesAtTheEndsOfItsRanges) {
  for (const Word base :
       {Word{0}, kPrime - 2, 2 * kPrime - 2, kPrime * kPrime - 2, 2 * kPrime * kPrime - 4}) {
    for (Word x = base; x <= base + 4; ++x) {
      EXPECT_EQ(detail::mersenne::reduce_pair(x), x % kPrime) << x;
      EXPECT_EQ(detail::mersenne::reduce(~x), ~x % kPrime) << ~x;
    }
  }
}

TEST_F(GpuField, MultipliesUnreducedWordsInPlace) {
  const Words a({5003}, any_words(), 1);
  const Words b({5003}, any_words(), 2);
  std::vector<double> want = a.values();
  const std::vector<double> factors = b.values();
  for (std::size_t i = 0; i < want.size(); ++i)
    want[i] =
        static_cast<double>(static_cast<Word>(want[i]) * static_cast<Word>(factors[i]) % kPrime);
  vector_multiply_ff(a, b, a);
  EXPECT_TRUE(a.values() == want);
}

// A wrong product of degree d agrees with the right one at no more than d of the p points.
TEST_F(GpuField, LongProductsAgreeAtRandomPoints) {
  Random random(7, 0);
  for (const int n : {3001, 8192, 8193, 65536, 65537, 1100001}) {
    const Words a({n}, any_words(), 1);
    const Words b({n}, any_words(), 2);
    const Words c({2 * n - 1});
    poly_multiply_ff(a, b, c);
    const std::vector<double> values[] = {a.values(), b.values(), c.values()};
    EXPECT_LT(std::ranges::max(values[2]), kPrime) << n;
    for (int point = 0; point < 2; ++point) {
      const Word x = random.bits() % kPrime;
      EXPECT_EQ(evaluate(values[2], x), evaluate(values[0], x) * evaluate(values[1], x) % kPrime)
          << n;
    }
  }
}

TEST_F(GpuField, NegatesModuloA64BitPrime) {
  constexpr Word kLargest = ~Word{0} - 58;
  const std::vector<Word> ys{0, 1, kLargest - 1, kLargest, kLargest + 5};
  const Tensor<Word> input({5}, integers(0, 0));
  const Tensor<Word> points({5, 2}, integers(0, 0));
  cudaMemcpy(input.data, ys.data(), 5 * sizeof(Word), cudaMemcpyHostToDevice);
  ecc_point_negation(input, input, kLargest, points);
  std::vector<Word> got(10);
  cudaMemcpy(got.data(), points.data, 10 * sizeof(Word), cudaMemcpyDeviceToHost);
  EXPECT_EQ(got,
            (std::vector<Word>{0, 0, 1, kLargest - 1, ys[2], 1, ys[3], 0, ys[4], kLargest - 5}));
}

TEST_F(GpuField, ReplaysFromAGraph) {
  const Words a({10000}, any_words());
  Words c({19999});
  expect_replayable(c, [&](cudaStream_t stream) { poly_multiply_ff(a, a, c, stream); });
}

}  // namespace
}  // namespace warpsmith::testing
