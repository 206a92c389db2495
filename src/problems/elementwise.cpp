#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

/// The values of a case from its sizes, followed or preceded by any scalar.
using Arrange = std::function<Values(Index n, Index m)>;

/// The public inputs stay within 1, which reaches no clamp, saturated tail or overflow of exp.
void add_activation_edges(Problem& problem, const Arrange& values) {
  problem.edge("one element", values(1, 1))
      .edge("tiny", values(1, 3))
      .edge("odd", values(33, 1025))
      .edge("odd", values(1031, 67))
      .edge("many rows", values(70001, 2))
      .edge("clamps and tails", values(61, 300), {{{"input", uniform(-12, 12)}}})
      .edge("exp overflows", values(61, 300), {{{"input", uniform(-200, 200)}}})
      .edge("extreme values", values(61, 300),
            {{{"input", sprinkled(magnitudes(1e-38F, 1e38F), 0, 0.01F)}}})
      .misaligned(values(36, 64))
      .strict("empty", values(0, 5))
      .strict("NaN and infinity", values(9, 100), {{{"input", with_specials(uniform(-4, 4), 10)}}});
}

void add_activation_cases(Problem& problem, const Arrange& values) {
  problem.timed({values(4096, 4096), values(6144, 4096), values(4096, 7168), values(4096, 8192),
                 values(8192, 8192)});
  add_activation_edges(problem, values);
}

template <class F>
Problem activation(const char* name, const std::string& formula, Tolerance tolerance, F f) {
  Problem problem(name, "elementwise");
  problem.describe("Each element x of an n x m matrix becomes " + formula + ".")
      .input("input", {"n", "m"}, uniform(-1, 1))
      .output("output", {"n", "m"})
      .size("n")
      .size("m")
      .tolerance(tolerance.rtol, tolerance.atol)
      .reference([f](Reference& ref) {
        const auto x = ref.input("input");
        ref.expect("output", [=] WARPSMITH_HD(Index i) { return f(x[i]); });
      });
  add_activation_cases(problem, [](Index n, Index m) { return Values{n, m}; });
  return problem;
}

Problem leaky_relu() {
  Problem problem("leaky-relu", "elementwise");
  problem.describe("Each element x of an n x m matrix becomes x if x > 0, else alpha * x.")
      .input("input", {"n", "m"}, uniform(-1, 1))
      .scalar("alpha")
      .output("output", {"n", "m"})
      .size("n")
      .size("m")
      .tolerance(1e-4, 1e-6)
      .reference([](Reference& ref) {
        const auto x = ref.input("input");
        const double alpha = ref.scalar("alpha");
        ref.expect("output", [=] WARPSMITH_HD(Index i) { return x[i] > 0 ? x[i] : alpha * x[i]; });
      });
  for (const Index n : {4096, 6144}) {
    for (const double alpha : {0.01, 0.05, 0.1, 0.2}) problem.timed({{alpha, n, 4096}});
  }
  add_activation_edges(problem, [](Index n, Index m) { return Values{0.3, n, m}; });
  return problem.edge("alpha above 1", {2.5, 19, 31}).edge("negative alpha", {-0.5, 19, 31});
}

Problem elu() {
  Problem problem("elu", "elementwise");
  problem
      .describe("Each element x of an n x m matrix becomes x if x > 0, else alpha * (exp(x) - 1).")
      .input("input", {"n", "m"}, uniform(-1, 1))
      .output("output", {"n", "m"})
      .size("n")
      .size("m")
      .scalar("alpha")
      .tolerance(1e-4, 5e-5)
      .reference([](Reference& ref) {
        const auto x = ref.input("input");
        const double alpha = ref.scalar("alpha");
        ref.expect("output", [=] WARPSMITH_HD(Index i) {
          return x[i] > 0 ? x[i] : alpha * std::expm1(x[i]);
        });
      });
  add_activation_cases(problem, [](Index n, Index m) { return Values{n, m, 1.0}; });
  return problem.edge("another alpha", {19, 31, 0.35});
}

Problem matrix_scalar() {
  Problem problem("matrix-scalar", "elementwise");
  problem.describe("Multiplies an n x n matrix by scalar.")
      .input("input_matrix", {"n", "n"}, uniform(-1, 1))
      .scalar("scalar")
      .output("output_matrix", {"n", "n"})
      .size("n")
      .tolerance(1e-4, 7e-6)
      .reference([](Reference& ref) {
        const auto x = ref.input("input_matrix");
        const double scalar = ref.scalar("scalar");
        ref.expect("output_matrix", [=] WARPSMITH_HD(Index i) { return x[i] * scalar; });
      });
  for (const Index n : {8192, 9216}) {
    for (const double scalar : {0.1, 0.2, -0.3, 0.4, -0.5}) problem.timed({{scalar, n}});
  }
  return problem.edge("one element", {0.7, 1})
      .edge("tiny", {-3.0, 3})
      .edge("odd", {1.5, 257})
      .edge("zero", {0.0, 19})
      .edge("extreme values", {1e6, 100}, {{{"input_matrix", magnitudes(1e-30F, 1e30F)}}})
      .misaligned({0.7, 48})
      .strict("empty", {0.7, 0})
      .strict("NaN and infinity", {0.0, 30},
              {{{"input_matrix", with_specials(uniform(-1, 1), 10)}}});
}

Problem diagonal_matmul() {
  const Generator extreme = magnitudes(1e-15F, 1e15F);
  const Generator special = with_specials(uniform(-1, 1), 10);
  return Problem("diagonal-matmul", "elementwise")
      .describe(
          "c[i, j] = a[i] * b[i, j], where a holds the n diagonal values and b and c are n x m.")
      .input("diagonal_a", {"n"}, uniform(-1, 1))
      .input("input_b", {"n", "m"}, uniform(-1, 1))
      .output("output_c", {"n", "m"})
      .size("n")
      .size("m")
      .tolerance(1e-4, 3e-5)
      .timed({{2048, 2048}, {4096, 4096}, {6144, 6144}, {8192, 4096}})
      .edge("one element", {1, 1})
      .edge("one column", {70001, 1})
      .edge("one row", {1, 4099})
      .edge("odd", {33, 1025})
      .edge("odd", {1031, 6})
      .edge("narrow", {1031, 8})
      .edge("extreme values", {61, 300}, {{{"diagonal_a", extreme}, {"input_b", extreme}}})
      .misaligned({36, 64})
      .strict("empty", {5, 0})
      .strict("NaN and infinity", {40, 24}, {{{"diagonal_a", special}, {"input_b", special}}})
      .reference([](Reference& ref) {
        const auto a = ref.input("diagonal_a");
        const auto b = ref.input("input_b");
        const Index m = ref["m"];
        ref.expect("output_c", [=] WARPSMITH_HD(Index i) { return a[i / m] * b[i]; });
      });
}

struct Operand {
  const char* name;
  Generator generator;
};

/// An op on two vectors of length n, timed at the given powers of two.
template <class F>
Problem binary(const char* name, const char* description, const Operand& a, const Operand& b,
               const char* output, Tolerance tolerance, std::initializer_list<int> powers, F f) {
  Problem problem(name, "elementwise");
  problem.describe(description)
      .input(a.name, {"n"}, a.generator)
      .input(b.name, {"n"}, b.generator)
      .output(output, {"n"})
      .size("n")
      .tolerance(tolerance.rtol, tolerance.atol)
      .reference([f, first = a.name, second = b.name, output](Reference& ref) {
        const auto x = ref.input(first);
        const auto y = ref.input(second);
        ref.expect(output, [=] WARPSMITH_HD(Index i) { return f(x[i], y[i]); });
      });
  for (const int power : powers) problem.timed("", {Index{1} << power}, {});
  const Generator special = with_specials(uniform(-2, 2), 8);
  return problem.edge("one element", {1})
      .edge("tiny", {3})
      .edge("odd", {1023})
      .edge("odd", {70001})
      .misaligned({2304})
      .strict("empty", {0})
      .strict("NaN and infinity", {2000}, {{{a.name, special}, {b.name, special}}});
}

/// The softmax of what `logits` gives.
template <class F>
Generator softmax_of(F logits) {
  return Generator([logits](const Draw& draw) {
    const std::uint64_t seed = draw.seed;
    const double* total = fold(
        draw.workspace, 1, draw.array.size, 0.0,
        [=] WARPSMITH_HD(Index, Index i) { return double{expf(logits(Random(seed, i)))}; }, Plus{});
    fill_with(draw, [=] WARPSMITH_HD(Element e) { return expf(logits(e.random)) / *total; });
  });
}

Generator flat_distribution() {
  return softmax_of([] WARPSMITH_HD(Random random) { return random.uniform(0, 1); });
}

/// n / 10 draws with repeats hit a position with probability 1 - exp(-0.1).
Generator sparse_distribution() {
  return softmax_of(
      [] WARPSMITH_HD(Random random) { return random.chance(0.0952F) ? 10.0F : 0.0F; });
}

Problem kl_loss() {
  const Generator with_zeros = sprinkled(uniform(0, 1), 0, 0.2F);
  const Generator near_clamp =
      generate([] WARPSMITH_HD(Element e) { return e.random.log_uniform(1e-14F, 1e-8F); });
  Problem problem =
      binary("kl-loss",
             "n outputs and no sum. With p' = max(p, 1e-10) and t' = max(t, 1e-10): "
             "t' * (ln t' - ln p') where t > 0, else 0.",
             {"predictions", flat_distribution()}, {"targets", flat_distribution()}, "output",
             {1e-5, 1e-5}, {20, 22, 24, 26}, [] WARPSMITH_HD(double p, double t) {
               const double target = at_least(t, 1e-10);
               return t > 0 ? target * (std::log(target) - std::log(at_least(p, 1e-10))) : 0;
             });
  const Tolerance unscaled{1e-5, 1e-5};
  return problem
      .atol_at_most([](const Sizes& sizes) { return 0.02 / static_cast<double>(sizes["n"]); })
      .timed("sparse targets", {1 << 20}, {{{"targets", sparse_distribution()}}})
      .edge("zeros", {5000}, {{{"predictions", with_zeros}, {"targets", with_zeros}}, unscaled})
      .edge("negative values", {5000},
            {{{"predictions", uniform(-1, 1)}, {"targets", uniform(-1, 1)}}, unscaled})
      .edge("near the clamp", {5000},
            {{{"predictions", near_clamp}, {"targets", near_clamp}}, Tolerance{1e-4, 1e-12}});
}

}  // namespace

std::vector<Problem> elementwise_problems() {
  const Generator extreme = magnitudes(1e-30F, 1e30F);
  const Generator signs = generate([] WARPSMITH_HD(Element e) { return e.random.sign(); });
  return {
      activation("relu", "max(x, 0)", {6e-5, 3e-5},
                 [] WARPSMITH_HD(double x) { return at_least(x, 0); }),
      leaky_relu(),
      elu(),
      activation("selu",
                 "L * x if x > 0, else L * A * (exp(x) - 1), with L = 1.0507009873554805 and "
                 "A = 1.6732632423543772",
                 {1e-4, 8e-5},
                 [] WARPSMITH_HD(double x) {
                   return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
                 }),
      activation("gelu", "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))", {1e-4, 2e-5},
                 [] WARPSMITH_HD(double x) {
                   return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
                 }),
      activation("sigmoid", "1 / (1 + exp(-x))", {1e-4, 6e-5},
                 [] WARPSMITH_HD(double x) { return 1 / (1 + std::exp(-x)); }),
      activation("hard-sigmoid", "clamp(x + 3, 0, 6) / 6", {1e-4, 6e-5},
                 [] WARPSMITH_HD(double x) { return x > 3 ? 1 : at_least(x + 3, 0) / 6; }),
      activation("soft-plus", "ln(1 + exp(x)), or x itself if x > 20", {1e-4, 9e-5},
                 [] WARPSMITH_HD(double x) { return x > 20 ? x : std::log1p(std::exp(x)); }),
      activation("swish", "x * sigmoid(x)", {1e-4, 4e-5},
                 [] WARPSMITH_HD(double x) { return x / (1 + std::exp(-x)); }),
      activation("tanh", "tanh(x)", {1e-4, 6e-5},
                 [] WARPSMITH_HD(double x) { return std::tanh(x); }),
      binary("vector-addition", "The sum of two vectors of length n.", {"d_input1", uniform(-1, 1)},
             {"d_input2", uniform(-1, 1)}, "d_output", {2e-4, 1e-4}, {20, 22, 23, 25, 26, 29, 30},
             [] WARPSMITH_HD(double a, double b) { return a + b; })
          .edge("extreme values", {5000}, {{{"d_input1", extreme}, {"d_input2", extreme}}}),
      matrix_scalar(),
      diagonal_matmul(),
      binary("hinge-loss", "n outputs and no mean: max(0, 1 - p * t).",
             {"predictions", normal(0, 1)}, {"targets", signs}, "output", {1e-4, 1e-4},
             {20, 22, 24, 26},
             [] WARPSMITH_HD(double p, double t) { return at_least(1 - p * t, 0); })
          .edge("extreme values", {5000}, {{{"predictions", extreme}}}),
      binary("huber-loss",
             "n outputs and no mean. With d = |p - t|: 0.5 * d^2 if d < 1, else d - 0.5.",
             {"predictions", normal(0, 1)}, {"targets", normal(0, 1)}, "output", {2e-4, 1e-4},
             {20, 22, 24, 26},
             [] WARPSMITH_HD(double p, double t) {
               const double d = std::fabs(p - t);
               return d < 1 ? d * d / 2 : d - 0.5;
             })
          .edge("extreme values", {5000}, {{{"predictions", extreme}, {"targets", extreme}}}),
      kl_loss(),
  };
}

}  // namespace warpsmith::detail
