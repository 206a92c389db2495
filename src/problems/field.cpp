#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

using Word = std::uint64_t;

constexpr Index kPrime31 = (Index{1} << 31) - 1;
constexpr Index kPrime61 = (Index{1} << 61) - 1;

Twist both_factors(const Generator& generator) {
  return {{{"d_input1", generator}, {"d_input2", generator}}};
}

Problem product_problem(const char* name, const char* text, const Extents& output) {
  const Generator residues = integers(0, kPrime31 - 1);
  return Problem(name, "field")
      .describe(text)
      .input("d_input1", {"n"}, residues, DType::u32)
      .input("d_input2", {"n"}, residues, DType::u32)
      .output("d_output", output, DType::u32)
      .size("n")
      .edge("one element", {1})
      .edge("tiny", {3})
      .edge("odd", {1023})
      .edge("the largest residues", {1500}, both_factors(integers(kPrime31 - 3, kPrime31 - 1)))
      .edge("zeros and ones", {1500},
            both_factors(sprinkled(sprinkled(residues, 0, 0.3F), 1, 0.3F)))
      .misaligned({1028})
      .strict("empty", {0});
}

Problem vector_multiply() {
  return product_problem("vector-multiply-ff", "n outputs: a[i] * b[i] mod 2^31 - 1.", {"n"})
      .timed({Values{1 << 20}, Values{1 << 22}, Values{1 << 24}, Values{1 << 25}})
      .edge("long and odd", {150001})
      .reference([](Reference& ref) {
        const auto a = ref.input<Word>("d_input1");
        const auto b = ref.input<Word>("d_input2");
        ref.expect("d_output", [=] WARPSMITH_HD(Index i) { return a[i] * b[i] % kPrime31; });
      });
}

Problem poly_multiply() {
  const auto length = [](const Sizes& sizes) {
    return std::vector{std::max<Index>(2 * sizes["n"] - 1, 0)};
  };
  return product_problem("poly-multiply-ff",
                         "The 2n - 1 coefficients of the product of two polynomials mod 2^31 - 1, "
                         "lowest degree first.",
                         length)
      .timed({Values{64}, Values{256}, Values{1024}})
      .edge("long", {4096})
      .edge("long and odd", {4097})
      .edge("long, with the largest residues", {4100},
            both_factors(integers(kPrime31 - 3, kPrime31 - 1)))
      .reference([](Reference& ref) {
        const auto a = ref.input<Word>("d_input1");
        const auto b = ref.input<Word>("d_input2");
        const Index n = ref["n"];
        const auto coefficient = [=] WARPSMITH_HD(Index t) {
          Word sum = 0;
          for (Index i = t < n ? 0 : t - n + 1; i <= t && i < n; ++i)
            sum += a[i] * b[t - i] % kPrime31;
          return sum % kPrime31;
        };
        ref.expect("d_output", coefficient, 1 + n / 2);
      });
}

/// Uniform in [0, multiple * p), with the given share of values next to a multiple of p.
Generator coordinates(float extremes, Word multiple = 1) {
  return Generator([=](const Draw& draw) {
    const auto p = static_cast<Word>(draw.sizes["p"]);
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      const Word any = e.random.bits() % (multiple * p);
      return e.random.chance(extremes) ? (any - any % p + p - 1 + any % 3) % (multiple * p) : any;
    });
  });
}

Problem point_negation() {
  const Twist extremes{{{"ys", coordinates(0.5F)}}};
  Problem problem("ecc-point-negation", "field");
  // y = 0 practically never occurs in the public inputs, and a bare p - y would pass.
  problem.describe("2n outputs, interleaved: xs[i] unchanged, and (p - ys[i] mod p) mod p.")
      .input("xs", {"n"}, coordinates(0), DType::u64)
      .input("ys", {"n"}, alternating(coordinates(0), coordinates(0.01F)), DType::u64)
      .integer("p", /*wide=*/true)
      .output(
          "out_xy", [](const Sizes& sizes) { return std::vector<Index>{sizes["n"], 2}; },
          DType::u64)
      .size("n")
      .require([](const Sizes& sizes) { return sizes["p"] > 0; }, "p must be positive");
  for (int bits = 18; bits <= 21; ++bits) problem.timed({{kPrime61, 1 << bits}});
  return problem.edge("one point", {kPrime61, 1})
      .edge("y is 0, 1 or p - 1", {kPrime61, 1023}, extremes)
      .edge("long and odd", {kPrime61, 70001}, extremes)
      .edge("a small prime", {97, 1000})
      .edge("a 63-bit prime", {INT64_MAX - 24, 1000}, extremes)
      .edge("unreduced coordinates", {kPrime61, 1000},
            {{{"xs", coordinates(0.2F, 4)}, {"ys", coordinates(0.2F, 4)}}})
      .misaligned({kPrime61, 1028}, extremes)
      .strict("empty", {kPrime61, 0})
      .reference([](Reference& ref) {
        const auto xs = ref.input<Word>("xs");
        const auto ys = ref.input<Word>("ys");
        const auto p = static_cast<Word>(ref["p"]);
        ref.expect("out_xy", [=] WARPSMITH_HD(Index i) {
          return i % 2 == 0 ? xs[i / 2] : (p - ys[i / 2] % p) % p;
        });
      });
}

}  // namespace

std::vector<Problem> field_problems() {
  return {vector_multiply(), poly_multiply(), point_negation()};
}

}  // namespace warpsmith::detail
