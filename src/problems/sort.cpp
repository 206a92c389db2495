#include <algorithm>
#include <climits>

#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

void expect_sorted(Reference& ref) {
  const auto a = ref.input<int>("a");
  std::vector<int> keys(a.size());
  for (Index i = 0; i < a.size(); ++i) keys[i] = a[i];
  std::ranges::sort(keys);
  const int* const sorted = keys.data();
  ref.expect("b", [=] WARPSMITH_HD(Index i) { return sorted[i]; });
}

Problem array_sort() {
  Problem problem("array-sort", "sort");
  problem.describe("The n signed 32-bit values of a in ascending order, duplicates kept.")
      .input("a", {"n"}, integers(1, 999'999'999), DType::i32)
      .output("b", {"n"}, DType::i32)
      .size("n");
  for (int bits = 14; bits <= 18; ++bits) problem.timed({Values{1 << bits}});

  const Generator any = integers(INT_MIN, INT_MAX);
  for (const int n : {1, 2, 33, 1025, 8192, 8193, 70001, 327680, 327681})
    problem.edge("any keys", {n}, {{{"a", any}}});
  const std::pair<const char*, Generator> patterns[] = {
      {"one value", integers(-7, -7)},
      {"few values", integers(-2, 2)},
      {"many duplicates", integers(-300, 300)},
      {"the extremes", sprinkled(sprinkled(integers(-5000, 5000), INT_MIN, 0.1F), INT_MAX, 0.1F)},
      {"every magnitude", magnitudes(1, 2e9F)},
      {"ascending", generate([] WARPSMITH_HD(Element e) { return e.index - 1000; })},
      {"descending", generate([] WARPSMITH_HD(Element e) { return 1000 - 3 * e.index; })}};
  for (const auto& [note, keys] : patterns) {
    for (const int n : {3001, 40000}) problem.edge(note, {n}, {{{"a", keys}}});
  }
  return problem.misaligned({10000}, {{{"a", any}}})
      .strict("empty", {0})
      .host_reference(expect_sorted);
}

}  // namespace

std::vector<Problem> sort_problems() { return {array_sort()}; }

}  // namespace warpsmith::detail
