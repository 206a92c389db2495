#include "problems/matmul.hpp"

namespace warpsmith::detail {
namespace {

WARPSMITH_HD double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }

/// A * B, for a problem with sizes M, N and K.
Product product_of(Reference& ref) {
  return {ref, ref.input("A").array, ref.input("B").array, ref["M"], ref["N"], ref["K"]};
}

/// The slack of a function of a sum. Tensor cores truncate the sums of 16-bit products, cuBLAS's
/// too, by more than a small atol allows.
struct Truncation {
  explicit Truncation(const Input<double>& operand) : narrow(size_of(operand.array.dtype) == 2) {}

  WARPSMITH_HD double operator()(Sums sums, double slope) const {
    return narrow && std::isfinite(sums.magnitudes) ? 0x1p-20 * fabs(slope) * sums.magnitudes : 0;
  }

  bool narrow;
};

Problem with_a_and_b(const char* name, const std::string& text, const Generator& a = uniform(-1, 1),
                     const Generator& b = uniform(-1, 1)) {
  return Problem(name, "matmul")
      .describe("With z = A (M x K) times B (K x N), " + text)
      .input("A", {"M", "K"}, a)
      .input("B", {"K", "N"}, b);
}

/// Adds the sizes and the cases. `scalars` has the scalar of each public case, if there is one.
Problem& add_m_n_k(Problem& problem, const std::vector<double>& scalars) {
  problem.size("M").size("N").size("K").flops(twice_the_product_of({"M", "N", "K"}));
  const auto values = [&](int scalar, Index m, Index n, Index k) {
    return scalars.empty() ? Values{m, n, k} : Values{scalars[scalar], m, n, k};
  };
  problem.timed({values(0, 512, 512, 512), values(1, 1024, 512, 1024), values(2, 512, 1024, 512),
                 values(3, 1024, 1024, 1024)});
  add_product_edges(problem, {"A", "B"},
                    [&](Index m, Index n, Index k) { return values(3, m, n, k); });
  return problem;
}

Problem gemm_relu() {
  Problem problem("gemm-relu", "matmul");
  problem
      .describe("C (B x M) = max(0, A * W^T + b), where A is B x N, W is M x N and b has M values.")
      .input("A", {"B", "N"}, uniform(-1, 1))
      .input("W", {"M", "N"}, uniform(-1, 1))
      .input("b", {"M"}, uniform(-1, 1))
      .output("C", {"B", "M"})
      .size("B")
      .size("N")
      .size("M")
      .tolerance(3e-3, 2e-4)
      .flops(twice_the_product_of({"B", "N", "M"}))
      .timed({{512, 6144, 1024},
              {512, 8192, 1024},
              {512, 8192, 2048},
              {1024, 2048, 2048},
              {1024, 4096, 2048},
              {1024, 4096, 4096}})
      .reference([](Reference& ref) {
        const auto a = ref.input("A"), bias = ref.input("b");
        const Truncation slack(a);
        const Index n = ref["M"];
        Product(ref, a.array, ref.input("W").array, ref["B"], n, ref["N"],
                Product::Form::b_transposed)
            .expect("C", [=] WARPSMITH_HD(Index i, Sums z) {
              return Want{at_least(z.sum + bias[i % n], 0), slack(z, 1)};
            });
      });
  add_product_edges(problem, {"A", "W"}, [](Index m, Index n, Index k) { return Values{m, k, n}; });
  add_real_operands(problem, {"A", "W"}, {1024, 4096, 4096});
  return problem;
}

Problem gemm_multiply_leakyrelu() {
  Problem problem =
      with_a_and_b("gemm-multiply-leakyrelu",
                   "and y = z times the M x N input C, element by element: output = y if y > 0, "
                   "else alpha * y.");
  problem.input("C", {"M", "N"}, uniform(-1, 1)).scalar("alpha").output("output", {"M", "N"});
  return add_m_n_k(problem, {0.01, 0.05, 0.1, 0.2})
      .tolerance(3e-4, 1e-4)
      .reference([](Reference& ref) {
        const auto gate = ref.input("C");
        const Truncation slack(gate);
        const double alpha = ref.scalar("alpha");
        product_of(ref).expect("output", [=] WARPSMITH_HD(Index i, Sums z) {
          const double y = z.sum * gate[i];
          return Want{y > 0 ? y : alpha * y, slack(z, gate[i])};
        });
      });
}

Problem matmul_swish() {
  Problem problem("matmul-swish", "matmul");
  problem
      .describe(
          "With z = input * weight^T + bias, output (batch_size x out_features) = scaling_factor * "
          "z * sigmoid(z).")
      .input("input_matrix", {"batch_size", "in_features"}, normal(0, 0.1F))
      .input("weight_matrix", {"out_features", "in_features"}, normal(0, 0.1F))
      .input("bias", {"out_features"}, normal(0, 0.1F))
      .scalar("scaling_factor")
      .output("output", {"batch_size", "out_features"})
      .size("batch_size")
      .size("in_features")
      .size("out_features")
      .tolerance(3e-4, 1e-5)
      .flops(twice_the_product_of({"batch_size", "in_features", "out_features"}))
      .timed({{2.0, 128, 1024, 512},
              {1.5, 256, 2048, 1024},
              {0.5, 64, 512, 256},
              {3.0, 512, 4096, 2048},
              {1.0, 32, 256, 128}})
      .edge("saturated", {1.5, 20, 30, 40}, {{{"bias", uniform(-200, 200)}}})
      .reference([](Reference& ref) {
        const auto x = ref.input("input_matrix"), bias = ref.input("bias");
        const Truncation slack(x);
        const Index n = ref["out_features"];
        const double factor = ref.scalar("scaling_factor");
        Product(ref, x.array, ref.input("weight_matrix").array, ref["batch_size"], n,
                ref["in_features"], Product::Form::b_transposed)
            .expect("output", [=] WARPSMITH_HD(Index i, Sums sums) {
              const double z = sums.sum + bias[i % n];
              return Want{factor * z * sigmoid(z), slack(sums, factor)};
            });
      });
  add_product_edges(problem, {"input_matrix", "weight_matrix"},
                    [](Index m, Index n, Index k) { return Values{1.5, m, k, n}; });
  return problem;
}

Problem matmul_swish_scaling() {
  Problem problem = with_a_and_b("matmul-swish-scaling", "output = scale * z * sigmoid(z).");
  problem.scalar("scale").output("output", {"M", "N"});
  return add_m_n_k(problem, {0.5, 1.414, 2.0, 0.707})
      .tolerance(5e-4, 2e-4)
      .reference([](Reference& ref) {
        const Truncation slack(ref.input("A"));
        const double scale = ref.scalar("scale");
        product_of(ref).expect("output", [=] WARPSMITH_HD(Index, Sums z) {
          return Want{scale * z.sum * sigmoid(z.sum), slack(z, scale)};
        });
      });
}

/// Values of one sign, whose rows differ in size. With `per_depth` a column adds up to `total`.
Generator one_sign(float total, bool per_depth) {
  return Generator([=](const Draw& draw) {
    const float unit =
        per_depth ? total / static_cast<float>(std::max<Index>(draw.sizes["K"], 1)) : total;
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      return rounding_down(unit * e.row_random().uniform(0.1F, 2) * e.random.uniform(0.1F, 2));
    });
  });
}

Problem matmul_sigmoid_sum() {
  // With values of either sign, the constant M * N / 2 would pass.
  const auto leaning = [](float limit) {
    return Twist{
        {{"A", uniform(0, 0.1F)}, {"B", uniform(std::min(limit, 0.0F), std::max(limit, 0.0F))}},
        Tolerance{1e-4, 0}};
  };
  Problem problem = with_a_and_b("matmul-sigmoid-sum", "one value: the sum of sigmoid(z).",
                                 alternating(uniform(-1, 1), one_sign(1, false)),
                                 alternating(uniform(-1, 1), one_sign(-2, true)));
  return add_m_n_k(problem.output("output", {}), {})
      .tolerance(5e-2, 1e-2)
      .rtol_at_most(5e-5)
      .atol_at_most([](const Sizes&) { return 5e-5; })
      .edge("z is positive", {67, 45, 131}, leaning(0.3F))
      .edge("z is negative", {131, 70, 2051}, leaning(-0.04F))
      .reference([](Reference& ref) {
        const Index count = ref["M"] * ref["N"];
        double* const terms = ref.scratch<double>(count);
        product_of(ref).for_each([=] WARPSMITH_HD(Index i, Sums z) { terms[i] = sigmoid(z.sum); });
        const double* sum =
            ref.sum(1, count, [=] WARPSMITH_HD(Index, Index i) { return terms[i]; });
        ref.expect("output", [=] WARPSMITH_HD(Index) { return *sum; });
      });
}

}  // namespace

std::vector<Problem> fused_product_problems() {
  return {gemm_relu(), gemm_multiply_leakyrelu(), matmul_swish(), matmul_swish_scaling(),
          matmul_sigmoid_sum()};
}

}  // namespace warpsmith::detail
