#include <bit>

#include "problems/matmul.hpp"

namespace warpsmith::detail {
namespace {

Problem square_problem(const char* name, const char* text, const Generator& input,
                       std::initializer_list<Index> timed) {
  Problem problem(name, "matmul");
  problem.describe(text)
      .input("input_a", {"n", "n"}, input)
      .input("input_b", {"n", "n"}, input)
      .output("output_c", {"n", "n"})
      .size("n");
  for (const Index n : timed) problem.timed({Values{n}});
  return problem.edge("one element", {1})
      .edge("tiny", {3})
      .edge("odd", {67})
      .edge("ragged tiles", {261})
      .misaligned({72})
      .strict("empty", {0});
}

Product square_product(Reference& ref, Product::Form form = Product::Form::plain) {
  const Index n = ref["n"];
  return {ref, ref.input("input_a").array, ref.input("input_b").array, n, n, n, form};
}

Problem square_matmul() {
  return square_problem("square-matmul", "c = a * b, all n x n.", uniform(-1, 1),
                        {4096, 6144, 7168, 8192, 9216})
      .tolerance(2e-4, 5e-3)
      .flops(twice_the_product_of({"n", "n", "n"}))
      .strict("NaN and infinity", {40}, {{{"input_b", with_specials(uniform(-1, 1), 300)}}})
      .reference([](Reference& ref) { square_product(ref).expect("output_c"); });
}

constexpr int kBlock = 8;

struct alignas(16) Run {
  float at[kBlock];
};

/// X * X^T / 2 for an X from U(-1, 1). That is n^3 steps, so each call works out a block of 8 x 8
/// and its mirror image.
void fill_symmetric(const Draw& draw) {
  const Array array = draw.array;
  const Index n = draw.columns, blocks = (n + kBlock - 1) / kBlock;
  const std::uint64_t seed = draw.seed;
  Run* const columns = draw.workspace.take<Run>(n * blocks);
  for_each(array.space, n * blocks, [=] WARPSMITH_HD(Index i) {
    Random random(seed, i);
    for (float& value : columns[i].at) value = random.uniform(-1, 1);
  });
  const auto fill_block = [=] WARPSMITH_HD(Index block) {
    const Index down = block / blocks, across = block % blocks;
    if (across < down) return;
    float sums[kBlock * kBlock] = {};
    for (Index k = 0; k < n; ++k) {
      const Run x = columns[k * blocks + down], y = columns[k * blocks + across];
      for (int i = 0; i < kBlock; ++i) {
        for (int j = 0; j < kBlock; ++j) sums[i * kBlock + j] += x.at[i] * y.at[j];
      }
    }
    for (int i = 0; i < kBlock * kBlock; ++i) {
      const Index row = down * kBlock + i / kBlock, column = across * kBlock + i % kBlock;
      if (row > column || column >= n) continue;
      array.set(row * n + column, sums[i] / 2);
      array.set(column * n + row, sums[i] / 2);
    }
  };
  for_each(array.space, blocks * blocks, fill_block, n * kBlock);
}

Problem symmetric_matmul() {
  return square_problem("symmetric-matmul",
                        "c = a * b, all n x n and stored in full. a and b are symmetric; c in "
                        "general is not. The tolerance is below FP32's rounding, so each element "
                        "may also be off by sqrt(n) * 2^-23 times its sum of |a||b|.",
                        Generator([](const Draw& draw) { fill_symmetric(draw); }),
                        {4096, 6144, 7168, 8192, 9216})
      .tolerance(1e-6, 5e-3)
      .flops(twice_the_product_of({"n", "n", "n"}))
      .reference([](Reference& ref) {
        const double unit = ref.input("input_a").array.dtype == DType::f64 ? 0x1p-52 : 0x1p-23;
        const double bound = std::sqrt(static_cast<double>(ref["n"])) * unit;
        square_product(ref).expect("output_c", [=] WARPSMITH_HD(Index, Sums sums) {
          return Want{sums.sum, bound * sums.magnitudes};
        });
      });
}

/// U(-1, 1) in the triangle, and `outside` in the rest.
Generator triangle(bool upper, float outside) {
  return generate([=] WARPSMITH_HD(Element e) {
    const bool inside = upper ? e.column() >= e.row() : e.column() <= e.row();
    return inside ? e.random.uniform(-1, 1) : outside;
  });
}

Problem triangular_matmul(bool upper) {
  const Operands operands{"input_a", "input_b"};
  return square_problem(upper ? "upper-trig-matmul" : "lower-trig-matmul",
                        upper ? "c = a * b for upper triangular n x n matrices, stored in full. "
                                "Inputs below the diagonal count as zero, and c is zero there."
                              : "c = a * b for lower triangular n x n matrices, stored in full. "
                                "Inputs above the diagonal count as zero, and c is zero there.",
                        triangle(upper, 0), {2048, 4096, 6144, 8192})
      .tolerance(upper ? 1e-4 : 8e-4, upper ? 1e-3 : 2e-2)
      .flops([](const Sizes& sizes) {
        const auto n = static_cast<double>(sizes["n"]);
        return n * (n + 1) * (n + 2) / 3;
      })
      .bytes([](const Sizes& sizes) { return 2.0 * sizeof(float) * square<double>(sizes["n"]); })
      .edge("the other triangle is not zero", {70}, operands.both(uniform(-1, 1)))
      .edge("the other triangle is not zero", {700}, operands.both(uniform(-1, 1)))
      .strict("NaN in the other triangle", {70}, operands.both(triangle(upper, NAN)))
      .reference([=](Reference& ref) {
        using enum Product::Form;
        square_product(ref, upper ? upper_triangles : lower_triangles).expect("output_c");
      });
}

void expect_power(Reference& ref) {
  const Index size = ref["size"], exponent = ref["n"];
  const auto x = ref.input("input_matrix");
  if (exponent < 2) {
    return ref.expect("output_matrix", [=] WARPSMITH_HD(Index i) {
      return exponent == 1 ? x[i] : static_cast<double>(i % (size + 1) == 0);
    });
  }
  const auto times = [&](const Array& a, const Array& b) {
    const Array result{ref.scratch<double>(x.size()), x.size(), DType::f64, x.array.space};
    Product(ref, a, b, size, size, size).for_each([=] WARPSMITH_HD(Index i, Sums sums) {
      result.at<double>(i) = sums.sum;
    });
    return result;
  };
  // By repeated squaring. The last product waits, for its terms' magnitudes.
  Array left = x.array, right = x.array;
  for (int bit = std::bit_width<std::uint64_t>(exponent) - 2;; --bit) {
    if ((exponent >> bit & 1) != 0) {
      left = times(left, right);
      right = x.array;
    }
    if (bit == 0) break;
    left = right = times(left, right);
  }
  // A 16-bit solution may round each product.
  const DType dtype = x.array.dtype;
  const double unit = dtype == DType::f16 ? 0x1p-11 : dtype == DType::bf16 ? 0x1p-8 : 0;
  Product(ref, left, right, size, size, size)
      .expect("output_matrix", [=] WARPSMITH_HD(Index, Sums sums) {
        return Want{sums.sum, static_cast<double>(exponent - 2) * unit * sums.magnitudes};
      });
}

Problem matrix_power() {
  const Generator input = generate([] WARPSMITH_HD(Element e) {
    return e.random.normal(0, 0.01F) + (e.row() == e.column() ? 0.1F : 0);
  });
  // The powers of a matrix whose rows add up to about 1 neither vanish nor grow.
  const Twist steady{{{"input_matrix", generate([] WARPSMITH_HD(Element e) {
                         return e.random.uniform(0, 2) / static_cast<float>(e.columns);
                       })}},
                     Tolerance{1e-4, 0}};
  Problem problem("matrix-power", "matmul");
  problem.describe("The size x size input raised to the matrix power n; 0 gives the identity.")
      .input("input_matrix", {"size", "size"}, input)
      .integer("n", /*wide=*/true)
      .output("output_matrix", {"size", "size"})
      .size("size")
      .require([](const Sizes& sizes) { return sizes["n"] >= 0; }, "n must be 0 or more")
      .tolerance(1e-4, 1e-3)
      .atol_at_most([](const Sizes& sizes) {  // A hundredth of a typical output.
        const auto size = static_cast<double>(std::max<Index>(sizes["size"], 1));
        return std::pow(0.01 + 1e-4 * size, static_cast<double>(sizes["n"]) / 2) /
               (100 * std::sqrt(size));
      })
      .flops([](const Sizes& sizes) {
        const auto n = static_cast<std::uint64_t>(std::max<Index>(sizes["n"], 1));
        return 2 * std::pow(sizes["size"], 3) * (std::bit_width(n) + std::popcount(n) - 2);
      })
      .reference([](Reference& ref) { expect_power(ref); });
  for (const int size : {512, 1024, 2048}) problem.timed({{2, size}, {4, size}, {8, size}});
  for (const int exponent : {0, 1, 2, 3, 5, 6}) problem.edge("odd", {exponent, 37});
  return problem.edge("one element", {3, 1})
      .edge("a high power", {27, 48}, steady)
      .misaligned({7, 40}, steady)
      .strict("empty", {3, 0})
      .strict("NaN", {2, 40}, {{{"input_matrix", sprinkled(input, NAN, 0.003F)}}});
}

}  // namespace

std::vector<Problem> square_product_problems() {
  return {square_matmul(), symmetric_matmul(), triangular_matmul(true), triangular_matmul(false),
          matrix_power()};
}

}  // namespace warpsmith::detail
