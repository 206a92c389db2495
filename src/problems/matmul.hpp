// What the problems of the matmul family share.
#pragma once

#include <functional>
#include <string>

#include "problems/families.hpp"
#include "problems/product.hpp"

namespace warpsmith::detail {

struct Operands {
  Twist both(const Generator& generator, std::optional<Tolerance> tolerance = {}) const {
    return {{{a, generator}, {b, generator}}, tolerance};
  }

  std::string a, b;
};

/// A case's values, for a product of m x k and k x n.
using ValuesOf = std::function<Values(Index m, Index n, Index k)>;

/// Small, odd, deep, misaligned and empty products, and ones with NaN and infinity.
inline void add_product_edges(Problem& problem, const Operands& operands, const ValuesOf& values) {
  // Deep sums are scaled down, so that their rounding stays within each op's tolerance.
  const Generator small = uniform(-0.25F, 0.25F);
  problem.edge("one element", values(1, 1, 1))
      .edge("tiny", values(3, 5, 2))
      .edge("odd", values(67, 45, 131))
      .edge("one row", values(1, 300, 520))
      .edge("one column", values(300, 1, 520))
      .edge("deep and odd", values(131, 37, 2051), operands.both(small))
      .edge("ragged, in whole 16-byte pieces", values(50, 72, 200))
      .misaligned(values(24, 40, 2048), operands.both(small))
      .strict("no rows", values(0, 5, 4))
      .strict("no columns", values(5, 0, 4))
      .strict("no depth", values(5, 4, 0))
      .strict("NaN and infinity", values(20, 24, 36), operands.both(with_specials(small, 300)))
      .strict("NaN and infinity, deep", values(40, 72, 2051),
              operands.both(with_specials(small, 30000)));
}

/// Timed cases on values that programs really multiply, whose speed may differ from that of noise.
void add_real_operands(Problem& problem, const Operands& operands, const Values& values);

/// 2mnk, where the sizes named are the factors of mnk.
inline std::function<double(const Sizes&)> twice_the_product_of(std::vector<std::string> names) {
  return [names = std::move(names)](const Sizes& sizes) {
    double flops = 2;
    for (const std::string& name : names) flops *= static_cast<double>(sizes[name]);
    return flops;
  };
}

/// Products with an activation.
std::vector<Problem> fused_product_problems();

/// Products of square matrices.
std::vector<Problem> square_product_problems();

}  // namespace warpsmith::detail
