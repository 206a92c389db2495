// The products of quantized matrices.
#include "problems/product.hpp"
#include "problems/quant.hpp"

namespace warpsmith::detail {
namespace {

/// Only the slack of `expect_product`, and the rounding of the output.
constexpr Tolerance kTight{1e-6, 0x1p-149};

/// output = a (m x k) times the transpose of b (n x k), where `a(i)` and `b(i)` count along rows.
/// An output may also be off by a few FP32 roundings of the sum of its terms' magnitudes.
template <class A, class B>
void expect_product(Reference& ref, const char* output, Index m, Index n, A a, B b) {
  const Index k = ref["k"];
  // Decoded once, in FP64 for its range.
  const Space space = ref.output(output).array.space;
  double* const left = ref.scratch<double>(m * k);
  double* const right = ref.scratch<double>(n * k);
  ref.for_each(m * k, [=] WARPSMITH_HD(Index i) { left[i] = a(i); });
  ref.for_each(n * k, [=] WARPSMITH_HD(Index i) { right[i] = b(i); });
  Product(ref, {left, m * k, DType::f64, space}, {right, n * k, DType::f64, space}, m, n, k,
          Product::Form::b_transposed)
      .expect(output, [] WARPSMITH_HD(Index, Sums sums) {
        return Want{sums.sum, std::isfinite(sums.magnitudes) ? 0x1p-20 * sums.magnitudes : 0};
      });
}

double product_flops(const Sizes& sizes) {
  return 2.0 * static_cast<double>(sizes["m"] * sizes["n"]) * static_cast<double>(sizes["k"]);
}

/// The two operands of a block-scaled product.
struct Pair {
  Problem problem(const char* verb, const std::string& text) const {
    Problem problem = block_problem(
        a.format, verb, text + " Both arrays of scales are swizzled, as in nvfp4-quantize.");
    a.add_inputs(problem, a.format.is_mx());
    b.add_inputs(problem, a.format.is_mx());
    return problem.tolerance(2e-2, 5e-2);
  }

  /// Any codes, with scales in the two ranges.
  Twist scaled(int a_low, int a_high, int b_low, int b_high,
               std::optional<Tolerance> tolerance = {}) const {
    return {{{"q" + a.suffix, a.any_codes()},
             {"q" + b.suffix, b.any_codes()},
             {"scale" + a.suffix, a.scales_between(a_low, a_high)},
             {"scale" + b.suffix, b.scales_between(b_low, b_high)}},
            tolerance};
  }

  /// Scales that differ from block to block, about those of the public cases.
  Twist varied() const {
    const int middle = 127 - a.format.element.top_exponent;
    return a.format.is_mx() ? scaled(middle, middle + 5, middle, middle + 5)
                            : scaled(0x60, 0x7e, 0x60, 0x7e);
  }

  Twist with_nan_scales() const {
    Twist twist = varied();
    for (const std::string& name : {"scale" + a.suffix, "scale" + b.suffix}) {
      twist.inputs[name] = sprinkled(twist.inputs[name], 255, 0.02F);
    }
    return twist;
  }

  QuantizedParameter a, b;
};

void expect_decoded(Reference& ref, const char* output, const Pair& pair) {
  const QuantizedInput a(ref, pair.a), b(ref, pair.b);
  expect_product(
      ref, output, a.grid.rows, b.grid.rows, [=] WARPSMITH_HD(Index i) { return a[i]; },
      [=] WARPSMITH_HD(Index i) { return b[i]; });
}

Problem block_gemm(const BlockFormat& format) {
  const bool mx = format.is_mx();
  const Pair pair{{format, true, "m", "_a"}, {format, true, "n", "_b"}};
  const auto sizes = [&](Index m, Index n, Index k) {
    return mx ? Values{m, n, k} : Values{kUnitFactor, kUnitFactor, m, n, k};
  };
  Problem problem =
      pair.problem("gemm", "c (m x n) = A * B^T, where A (m x k) and B (n x k) are decoded.");
  problem.output("c", {"m", "n"}, mx ? DType::f32 : DType::f16)
      .size("m")
      .size("n")
      .size("k")
      .flops(product_flops)
      .passes(format.element.bits / 16.0)
      .reference([=](Reference& ref) { expect_decoded(ref, "c", pair); })
      .timed({sizes(1024, 1024, 1024), mx ? sizes(2048, 2048, 1024) : sizes(2048, 1024, 2048),
              mx ? sizes(4096, 4096, 2048) : sizes(4096, 2048, 4096), sizes(4096, 4096, 4096),
              mx ? sizes(8192, 8192, 4096) : sizes(8192, 4096, 8192)})
      .edge("one block", sizes(1, 32, format.block), pair.varied())
      .edge("odd", sizes(131, 160, 7 * format.block), pair.varied())
      .edge("whole tiles", sizes(256, 128, 128), pair.varied())
      .edge("long rows", sizes(3, 32, 8192), pair.varied())
      .misaligned(sizes(37, 32, 3 * format.block), pair.varied())
      .strict("odd n", sizes(70, 131, 5 * format.block), pair.varied())
      .strict("no rows", sizes(0, 32, 32))
      .strict("no columns", sizes(3, 0, 32))
      .strict("empty sums", sizes(3, 32, 0))
      .strict("NaN scales", sizes(40, 64, 128), pair.with_nan_scales());
  if (!mx) {
    return problem.edge("unequal factors", {300.0, 9000.0, 40, 64, 80}, pair.varied())
        .strict("every scale", {700.0, 90.0, 40, 64, 80}, pair.scaled(0, 0x7e, 0x80, 0xfe, kTight))
        .strict("extreme factors", {1e30, 1e-24, 40, 64, 80}, pair.scaled(0, 0x7e, 0, 0x7e, kTight))
        .strict("overflow", {1e-20, 1e-20, 40, 64, 16}, pair.scaled(0, 1, 0, 1));
  }
  const Values some{40, 64, 160};
  if (format.element.bits == 8) {
    problem.strict("NaN codes", some, {{{"q_b", sprinkled(pair.b.any_codes(), 0x7f, 0.002F)}}});
  }
  return problem.edge("scales past FP16's range", some, pair.scaled(186, 190, 62, 66))
      .strict("a wide range", some, pair.scaled(80, 170, 80, 170, kTight))
      .strict("the last scales within BF16", some, pair.scaled(3, 4, 245, 246, kTight))
      .strict("the lowest scales", some, pair.scaled(0, 3, 230, 233, kTight))
      .strict("the highest scales", some, pair.scaled(20, 23, 246, 254, kTight));
}

Problem nvfp4_gemv() {
  const Pair pair{{kNvfp4, true, "m", "_a"}, {kNvfp4, true, nullptr, "_x"}};
  const auto sizes = [](Index m, Index k) { return Values{kUnitFactor, kUnitFactor, m, k}; };
  return pair.problem("gemv", "y (m) = A * x, where A (m x k) and x (1 x k) are decoded.")
      .output("y", {"m"}, DType::f16)
      .size("m")
      .size("k")
      .reference([=](Reference& ref) { expect_decoded(ref, "y", pair); })
      .timed({sizes(2048, 2048), sizes(4096, 2048), sizes(8192, 4096), sizes(11008, 4096),
              sizes(4096, 11008), sizes(28672, 8192)})
      .edge("one block", {3.0, 2e4, 1, 16}, pair.varied())
      .edge("an odd number of blocks", sizes(131, 1040), pair.varied())
      .edge("half a tile of scales", sizes(229, 96), pair.varied())
      .edge("two warps a row", sizes(161, 1056), pair.varied())
      .edge("long rows", sizes(35, 8224), pair.varied())
      .edge("whole tiles of rows", sizes(256, 1056), pair.varied())
      .edge("a whole tile of long rows", sizes(128, 4128), pair.varied())
      .misaligned(sizes(70, 192), pair.varied())
      .strict("every scale", {700.0, 90.0, 300, 64}, pair.scaled(0x80, 0xfe, 0, 0x7e, kTight))
      .strict("extreme factors", {1e30, 1e-24, 300, 64}, pair.scaled(0, 0x7e, 0, 0x7e, kTight))
      .strict("no rows", sizes(0, 32))
      .strict("empty sums", sizes(3, 0))
      .strict("NaN scales", sizes(300, 64), pair.with_nan_scales());
}

void expect_int8_product(Reference& ref) {
  const auto a = ref.input("a"), weights = ref.input("wq"), scales = ref.input("scale");
  const Index group = ref["group_size"];
  expect_product(
      ref, "c", ref["m"], ref["n"], [=] WARPSMITH_HD(Index i) { return a[i]; },
      [=] WARPSMITH_HD(Index i) { return weights[i] * scales[i / group]; });
}

Problem int8_weight_gemm() {
  const auto scale_extents = [](const Sizes& sizes) {
    return std::vector{sizes["n"], sizes["k"] / sizes["group_size"]};
  };
  const auto whole_groups = [](const Sizes& sizes) {
    return sizes["group_size"] > 0 && sizes["k"] % sizes["group_size"] == 0;
  };
  Problem problem("int8-weight-gemm", "quant");
  problem.describe("c[i, j] = the sum over l of a[i, l] * wq[j, l] * scale[j, l / group_size].")
      .input("a", {"m", "k"}, uniform(-1, 1))
      .input("wq", {"n", "k"}, integers(-128, 127), DType::i8)
      .input("scale", scale_extents, uniform(1e-4F, 3e-4F))
      .output("c", {"m", "n"})
      .size("m")
      .size("n")
      .size("k")
      .integer("group_size")
      .require(whole_groups, "k must be a multiple of group_size, which must be positive")
      .tolerance(1e-3, 1e-3)
      .flops(product_flops)
      .passes(1.5)  // The weights are exact in 8 bits, and three more such pieces make up a.
      .reference([](Reference& ref) { expect_int8_product(ref); })
      .timed({{1, 4096, 4096, 128},
              {1, 11008, 4096, 128},
              {16, 4096, 11008, 64},
              {16, 11008, 4096, 128},
              {512, 4096, 4096, 64},
              {512, 11008, 4096, 128},
              {4096, 4096, 4096, 128},
              {4096, 4096, 11008, 128}})
      .edge("one element", {1, 1, 1, 1}, {{{"scale", uniform(1, 2)}}})
      .edge("long rows", {1, 21, 8208, 16})
      .edge("long rows", {3, 21, 8256, 192})
      .edge("ragged tiles", {261, 303, 384, 128})
      .edge("one scale a row", {7, 45, 1120, 1120})
      .strict("no rows", {0, 4, 32, 32})
      .strict("no columns", {4, 0, 32, 32});
  for (const int m : {2, 8, 9, 17, 64, 65}) problem.edge("odd n", {m, 75, 576, 64});
  for (const int m : {1, 4, 5}) problem.edge("odd groups", {m, 37, 1001, 7});
  for (const int m : {4, 5}) problem.edge("small groups", {m, 37, 528, 16});

  const auto tight = [](const Generator& a, const Generator& scale) {
    return Twist{{{"a", a}, {"scale", scale}}, kTight};
  };
  for (const auto& [m, group] : {std::pair{1, 32}, {13, 32}, {70, 32}, {70, 64}}) {
    const Values some{m, 50, 192, group};
    problem
        .edge("huge values", some,
              {{{"a", uniform(-1e30F, 1e30F)}, {"scale", uniform(1e-34F, 3e-34F)}}})
        .strict("FP32 accuracy", some, tight(uniform(-1, 1), uniform(-1, 1)))
        .strict("a wide range", some, tight(magnitudes(1e-15F, 1e15F), magnitudes(1e-10F, 1e10F)))
        .strict("the largest values", some, tight(magnitudes(1e37F, 3e38F), uniform(1e-8F, 1e-7F)))
        .strict("subnormals", some, tight(magnitudes(1e-44F, 1e-37F), uniform(1e20F, 1e21F)))
        .strict("NaN and infinity", some, {{{"a", with_specials(uniform(-1, 1), 400)}}})
        .strict("NaN and infinite scales", some,
                {{{"scale", with_specials(uniform(1e-4F, 3e-4F), 60)}}})
        .strict("empty sums", {m, 4, 0, group});
  }
  return problem.misaligned({1, 20, 128, 64}).misaligned({9, 20, 128, 64});
}

}  // namespace

std::vector<Problem> quant_product_problems() {
  return {block_gemm(kMxfp4), block_gemm(kMxfp8), block_gemm(kNvfp4), nvfp4_gemv(),
          int8_weight_gemm()};
}

}  // namespace warpsmith::detail
