#include "problems/matmul.hpp"

namespace warpsmith::detail {
namespace {

/// c = a * b, where b's extents are the sizes named.
auto plain_reference(const Operands& operands, const char* c, const char* k, const char* n) {
  return [=](Reference& ref) {
    const Index rows = ref.output(c).size() / std::max<Index>(ref[n], 1);
    Product(ref, ref.input(operands.a).array, ref.input(operands.b).array, rows, ref[n], ref[k])
        .expect(c);
  };
}

/// Each row is the softmax of N(0, 3).
Generator softmax_rows() {
  return Generator([](const Draw& draw) {
    const std::uint64_t seed = draw.seed;
    const Index n = draw.columns;
    const double* totals = fold(
        draw.workspace, draw.array.size / std::max<Index>(n, 1), n, 0.0,
        [=] WARPSMITH_HD(Index row, Index j) {
          return double{expf(Random(seed, row * n + j).normal(0, 3))};
        },
        Plus{});
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      return expf(e.random.normal(0, 3)) / totals[e.row()];
    });
  });
}

/// Positive values, times a factor for each row or column from 10^-power to 10^power. The factors
/// depend on the index alone, so opposite powers cancel.
Generator spread(bool by_row, float power) {
  return generate([=] WARPSMITH_HD(Element e) {
    const float exponent = Random(1, by_row ? e.row() : e.column()).uniform(-1, 1);
    return e.random.uniform(0.1F, 1) * powf(10, power * exponent);
  });
}

/// Nothing cancels in these, so every result must be right to a relative tolerance.
void add_wide_ranges(Problem& problem, const Operands& operands) {
  const Tolerance relative{5e-5, 0};
  const auto add = [&](const char* note, const Generator& a, const Generator& b) {
    for (const int k : {128, 2051})
      problem.edge(note, {40, 72, k}, {{{operands.a, a}, {operands.b, b}}, relative});
  };
  add("rows and columns over 30 decades", spread(true, 15), spread(false, 15));
  add("30 decades along k", spread(false, 15), uniform(0, 1));
  add("30 decades along k, which cancel", spread(false, 15), spread(true, -15));
  add("huge times tiny", uniform(1e35F, 1e36F), uniform(1e-37F, 1e-36F));
  add("tiny results", uniform(1e-18F, 1e-17F), uniform(1e-18F, 1e-17F));
  add("a few outliers", sprinkled(uniform(0, 1e-3F), 1e3, 1e-3F), uniform(0, 1));
  problem.edge("a long positive sum", {18, 34, 20000}, operands.both(uniform(0, 1), relative));
}

Problem matrix_multiplication() {
  const Operands operands{"input_a", "input_b"};
  Problem problem("matrix-multiplication", "matmul");
  problem.describe("c (m x n) = a (m x k) times b (k x n).")
      .input("input_a", {"m", "k"}, uniform(-1, 1))
      .input("input_b", {"k", "n"}, uniform(-1, 1))
      .output("output_c", {"m", "n"})
      .size("m")
      .size("n")
      .size("k")
      .tolerance(2e-4, 5e-3)
      .flops(twice_the_product_of({"m", "n", "k"}))
      .timed({{4096, 4096, 4096}, {8192, 4096, 8192}, {4096, 8192, 4096}, {8192, 8192, 8192}})
      .edge("shallow", {1030, 1100, 5})
      .edge("shallow", {203, 140, 28})
      .edge("ragged tiles", {520, 392, 264})
      .reference(plain_reference(operands, "output_c", "k", "n"));
  add_product_edges(problem, operands, [](Index m, Index n, Index k) { return Values{m, n, k}; });
  add_wide_ranges(problem, operands);
  add_real_operands(problem, operands, {4096, 4096, 4096});
  return problem;
}

Problem matmul_3d() {
  Problem problem("matmul-3d", "matmul");
  problem.describe("C (n, m, l) = A (n, m, k) times one shared B (k, l).")
      .input("A", {"n", "m", "k"}, uniform(-1, 1))
      .input("B", {"k", "l"}, uniform(-1, 1))
      .output("C", {"n", "m", "l"})
      .size("n")
      .size("m")
      .size("k")
      .size("l")
      .tolerance(2e-4, 3e-3)
      .flops(twice_the_product_of({"n", "m", "k", "l"}))
      .timed({{32, 4096, 4096, 4096},
              {16, 8192, 8192, 4096},
              {64, 4096, 4096, 8192},
              {8, 8192, 8192, 8192}})
      .edge("odd in each axis", {3, 7, 33, 19})
      .reference(plain_reference({"A", "B"}, "C", "k", "l"));
  add_product_edges(problem, {"A", "B"},
                    [](Index m, Index n, Index k) { return Values{m, 1, k, n}; });
  add_real_operands(problem, {"A", "B"}, {8, 1024, 1024, 1024});
  return problem;
}

Problem matmul_4d() {
  Problem problem("matmul-4d", "matmul");
  problem.describe("C (b, i, j, k) = A (b, i, j, l) times one shared B (l, k). The depth is l.")
      .input("A", {"b", "i", "j", "l"}, uniform(-1, 1))
      .input("B", {"l", "k"}, uniform(-1, 1))
      .output("C", {"b", "i", "j", "k"})
      .size("b")
      .size("i")
      .size("j")
      .size("l")
      .size("k")
      .tolerance(2e-4, 6e-4)
      .flops(twice_the_product_of({"b", "i", "j", "l", "k"}))
      .timed({{16, 256, 512, 256, 768},
              {8, 128, 256, 128, 512},
              {32, 64, 128, 64, 256},
              {4, 32, 64, 32, 128}})
      .edge("odd in each axis", {3, 5, 7, 33, 19})
      .reference(plain_reference({"A", "B"}, "C", "l", "k"));
  add_product_edges(problem, {"A", "B"},
                    [](Index m, Index n, Index k) { return Values{1, m, 1, k, n}; });
  return problem;
}

Problem matrix_vector() {
  const Operands operands{"input_a", "input_b"};
  const Twist positive = operands.both(uniform(0, 1));
  return Problem("matrix-vector", "matmul")
      .describe("c (m values) = a (m x k) times b (k values).")
      .input("input_a", {"m", "k"}, uniform(-1, 1))
      .input("input_b", {"k"}, uniform(-1, 1))
      .output("output_c", {"m"})
      .size("m")
      .size("k")
      .tolerance(2e-4, 3e-3)
      .timed({{4096, 4096}, {6144, 4096}, {7168, 4096}, {8192, 4096}, {9216, 4096}})
      .edge("one element", {1, 1})
      .edge("tiny", {3, 5})
      .edge("odd", {67, 1021})
      .edge("rows that warps share", {37, 2000})
      .edge("many short rows", {70001, 3})
      .edge("many rows of one pack", {7001, 8})
      .edge("long rows", {3, 131072}, positive)
      .edge("long odd rows", {2, 70001}, positive)
      .misaligned({36, 512})
      .strict("no rows", {0, 8})
      .strict("no depth", {5, 0})
      .strict("NaN and infinity", {200, 44}, {{{"input_a", with_specials(uniform(-1, 1), 200)}}})
      .reference([](Reference& ref) {
        const auto a = ref.input("input_a"), b = ref.input("input_b");
        const Index k = ref["k"];
        const double* sums = ref.sum(
            ref["m"], k, [=] WARPSMITH_HD(Index row, Index j) { return a[row * k + j] * b[j]; });
        ref.expect("output_c", [=] WARPSMITH_HD(Index i) { return sums[i]; });
      });
}

}  // namespace

void add_real_operands(Problem& problem, const Operands& operands, const Values& values) {
  const Generator noise = normal(0, 1), sparse = sprinkled(noise, 0, 0.99F);
  const Generator lognormal =
      generate([] WARPSMITH_HD(Element e) { return expf(e.random.normal(0, 2)); });
  const Generator one_hot = generate([] WARPSMITH_HD(Element e) {
    return e.column() == e.row_random().integer(0, e.columns - 1) ? 1 : 0;
  });
  const Generator outlier = Generator([](const Draw& draw) {
    const float massive = draw.array.dtype == DType::f16 ? 1e4F : 1e5F;
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      return e.index == 7 ? massive : e.random.normal(0, 1);
    });
  });
  const auto add = [&](const char* note, const Generator& a, const Generator& b) {
    problem.also_timed(note, values, {{{operands.a, a}, {operands.b, b}}});
  };
  add("softmax weights", softmax_rows(), noise);
  add("heavy tails", lognormal, noise);
  add("sparse", sparse, sparse);
  add("one-hot", one_hot, noise);
  add("a massive outlier", outlier, noise);
}

std::vector<Problem> matmul_problems() {
  std::vector<Problem> all = square_product_problems();
  all.insert(all.begin(), matrix_multiplication());
  all.insert(all.end() - 1, {matmul_3d(), matmul_4d(), matrix_vector()});
  for (const Problem& fused : fused_product_problems()) all.push_back(fused);
  return all;
}

}  // namespace warpsmith::detail
