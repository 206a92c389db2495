#include <algorithm>
#include <numeric>
#include <string>

#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

constexpr const char* kAxes[] = {"H", "W", "D"};

struct PoolKind {
  int rank;
  bool maximum;
};

/// The windows along one axis. The default stands for an axis that the array lacks.
struct PoolAxis {
  static PoolAxis of(const Sizes& sizes, PoolKind kind, int axis) {
    if (axis >= kind.rank) return {};
    return {sizes[kAxes[axis]], sizes["kernel_size"], sizes["stride"], sizes["padding"],
            kind.maximum ? sizes["dilation"] : 1};
  }

  /// How far the first window can move before it leaves the padded axis.
  WARPSMITH_HD Index room() const { return length + 2 * padding - dilation * (taps - 1) - 1; }
  WARPSMITH_HD Index outputs() const { return length == 0 ? 0 : room() / stride + 1; }
  WARPSMITH_HD Index position(Index output, Index tap) const {
    return output * stride - padding + tap * dilation;
  }
  WARPSMITH_HD bool holds(Index position) const { return position >= 0 && position < length; }

  Index length = 1;
  Index taps = 1;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
};

void expect_pooled(Reference& ref, PoolKind kind) {
  const auto x = ref.input("input");
  // Missing axes go first, so that the innermost loop is a real one.
  const auto from_last = [&](int back) {
    return back < kind.rank ? PoolAxis::of(ref, kind, kind.rank - 1 - back) : PoolAxis{};
  };
  const PoolAxis h = from_last(2), w = from_last(1), d = from_last(0);
  const Index rows = w.outputs(), columns = d.outputs();
  const bool maximum = kind.maximum;
  ref.expect("output", [=] WARPSMITH_HD(Index i) {
    const Index plane = i / (rows * columns), row = i / columns % rows, column = i % columns;
    double total = maximum ? -INFINITY : 0;
    for (Index a = 0; a < h.taps; ++a) {
      for (Index b = 0; b < w.taps; ++b) {
        if (!h.holds(h.position(plane, a)) || !w.holds(w.position(row, b))) continue;
        const Index line = (h.position(plane, a) * w.length + w.position(row, b)) * d.length;
        for (Index c = 0; c < d.taps; ++c) {
          if (!d.holds(d.position(column, c))) continue;
          const double value = x[line + d.position(column, c)];
          total = maximum ? Larger{}(total, value) : total + value;
        }
      }
    }
    return maximum ? total : total / static_cast<double>(h.taps * w.taps * d.taps);
  });
}

/// A case of any of the six ops: a window, and three extents of which an op takes the last.
struct PoolCase {
  Values values(PoolKind kind) const {
    Values values{taps, stride, padding};
    if (kind.maximum) values.emplace_back(dilation);
    values.insert(values.end(), extents.end() - kind.rank, extents.end());
    return values;
  }

  std::vector<Index> extents;
  Index taps;
  Index stride;
  Index padding;
  Index dilation = 1;
};

std::vector<PoolCase> public_cases(PoolKind kind) {
  const auto sides = [](Index n) { return std::vector{n, n, n}; };
  if (kind.rank == 1) {
    return {{{1 << 21}, 7, 4, 3},    {{1 << 22}, 2, 1, 0}, {{1 << 23}, 3, 2, 1},
            {{1 << 24}, 4, 2, 1, 2}, {{1 << 25}, 3, 1, 1}, {{1 << 26}, 5, 3, 2}};
  }
  if (kind.rank == 2) {
    return {{{kind.maximum ? 4096 : 8192, 4096}, 2, 2, 0},
            {sides(8192), 3, 2, 1},
            {sides(16384), 4, 4, 2},
            {sides(kind.maximum ? 1024 : 8192), 3, 3, 1, 2},
            {sides(2048), 5, 2, 2},
            {sides(4096), 7, 3, 3}};
  }
  if (kind.maximum) {
    return {{sides(256), 2, 2, 0, 2}, {sides(512), 3, 2, 1},     {sides(1024), 4, 4, 2},
            {sides(512), 3, 3, 1, 3}, {sides(1024), 5, 2, 2, 2}, {sides(1024), 7, 3, 3}};
  }
  return {{sides(192), 5, 2, 2},
          {sides(224), 7, 3, 3},
          {sides(512), 3, 3, 1},
          {sides(784), 5, 2, 2},
          {sides(1024), 3, 3, 1}};
}

void add_edges(Problem& problem, PoolKind kind) {
  const auto edge = [&](const char* note, const PoolCase& pool, const Twist& twist = {}) {
    if (kind.maximum || pool.dilation == 1) problem.edge(note, pool.values(kind), twist);
  };
  const auto by_rank = [kind](const std::vector<std::vector<Index>>& extents) {
    return extents[kind.rank - 1];
  };
  const auto filled = [](const Generator& input, std::optional<Tolerance> tolerance = {}) {
    return Twist{{{"input", input}}, tolerance};
  };
  // No two extents are equal, so that swapped axes fail.
  const std::vector<Index> even = by_rank({{9000}, {46, 1100}, {22, 38, 140}});
  const std::vector<Index> odd = by_rank({{9001}, {45, 1099}, {21, 37, 139}});
  const std::vector<Index> small = by_rank({{2500}, {26, 132}, {14, 18, 36}});

  edge("one element", {{1, 1, 1}, 1, 1, 0});
  edge("tiny", {{2, 3, 5}, 2, 1, 1});
  edge("a window wider than the input", {{2, 4, 3}, 7, 2, 3});
  edge("one window", {{6, 5, 7}, 5, 9, 0});
  edge("no padding", {odd, 3, 2, 0});
  edge("odd", {odd, 7, 3, 3});
  edge("odd", {odd, 2, 1, 1});
  edge("several tiles", {even, 5, 2, 2});
  edge("several tiles", {even, 4, 4, 2});
  edge("several tiles", {even, 3, 3, 1});
  edge("overlap at a long stride", {even, 6, 4, 1});
  edge("8 taps", {small, 8, 2, 4});
  edge("9 taps", {small, 9, 2, 4});
  edge("gaps between windows", {even, 2, 4, 0});
  edge("wide gaps between windows", {even, 2, 5, 1});
  edge("dilation equals the stride", {even, 5, 2, 2, 2});
  edge("dilation divides the stride", {odd, 3, 4, 1, 2});
  edge("dilation prime to the stride", {odd, 3, 3, 1, 2});
  edge("dilation shares a factor with the stride", {even, 3, 6, 1, 4});
  if (kind.rank == 1) {
    edge("a stride of 32", {{20000}, 40, 32, 7});
    edge("a stride of 33", {{20000}, 40, 33, 7});
    for (const Index taps : {40, 41, 79, 80}) edge("many taps", {{3001}, taps, 1, taps / 3});
    edge("long windows side by side", {{20000}, 4097, 4097, 9}, filled(uniform(0, 1)));
    edge("1025 taps", {{6000}, 1025, 3, 512}, filled(uniform(0, 1)));
    edge("long dilation", {{6000}, 70, 2, 35, 17});
  } else {
    edge("large windows that overlap", {by_rank({{}, {50, 70}, {9, 10, 11}}), 33, 1, 16});
    edge("narrow", {{5, 3000, 3}, 3, 1, 1});
    edge("flat", {{1, 1, 5000}, 3, 2, 1});
    edge("a large window", {by_rank({{}, {150, 200}, {66, 70, 90}}), 65, 40, 20},
         filled(uniform(0, 1)));
    edge("a span of 32", {{33, 35, 68}, 2, 3, 1, 31});
    edge("a span of 33", {{33, 35, 68}, 2, 3, 1, 32});
  }

  const PoolCase usual{small, 3, 2, 1};
  edge("negative values", usual, filled(uniform(-9, -1)));
  edge("huge values", usual, filled(uniform(-1e36F, -1e35F)));
  edge("tiny values", usual, filled(uniform(1e-31F, 1e-30F), Tolerance{2e-4, 0}));
  edge("windows after a huge value", {small, 3, 1, 1},
       filled(sprinkled(uniform(0, 1), 1e20, 0.005F)));
  problem.misaligned(usual.values(kind))
      .strict("empty", PoolCase{{4, 4, 0}, 2, 1, 1}.values(kind))
      .strict("NaN and infinity", usual.values(kind), filled(with_specials(uniform(-1, 1), 100)))
      .strict("NaN and infinity", PoolCase{small, 9, 3, 4}.values(kind),
              filled(with_specials(uniform(-1, 1), 2000)));
  if (kind.maximum) problem.strict("only padding", PoolCase{{1, 1, 1}, 2, 1, 1, 2}.values(kind));
}

std::string description_of(PoolKind kind) {
  constexpr const char* kInputs[] = {"a vector of H", "an H x W matrix",
                                     "an H x W x D volume, D fastest"};
  return std::string(kind.maximum ? "The largest value" : "The mean") + " of each window of " +
         kInputs[kind.rank - 1] +
         ". On every axis, output i reads positions i * stride - padding + j" +
         (kind.maximum ? " * dilation" : "") +
         " for j < kernel_size, and there is an output for each window that fits the padded "
         "axis. " +
         (kind.maximum ? "Padding is ignored." : "Padding counts as zeros.");
}

/// Where stride and dilation have a common factor, whole planes and rows are under no tap.
double bytes_moved(const Sizes& sizes, PoolKind kind) {
  double read = 1;
  double written = 1;
  for (int axis = 0; axis < kind.rank; ++axis) {
    const PoolAxis a = PoolAxis::of(sizes, kind, axis);
    const Index step = axis + 1 == kind.rank ? 1 : std::gcd(a.stride, a.dilation);
    const Index tapped = (a.length + step - 1) / step;
    read *= static_cast<double>(tapped);
    written *= static_cast<double>(a.outputs());
  }
  return sizeof(float) * (read + written);
}

Problem pool_problem(PoolKind kind, Tolerance tolerance) {
  Problem problem((kind.maximum ? "max-pool-" : "avg-pool-") + std::to_string(kind.rank) + "d",
                  "pool");
  const auto output = [kind](const Sizes& sizes) {
    std::vector<Index> extents(kind.rank);
    for (int axis = 0; axis < kind.rank; ++axis) {
      extents[axis] = PoolAxis::of(sizes, kind, axis).outputs();
    }
    return extents;
  };
  const Extents inputs[] = {{"H"}, {"H", "W"}, {"H", "W", "D"}};
  problem.describe(description_of(kind))
      .input("input", inputs[kind.rank - 1], uniform(-1, 1))
      .integer("kernel_size")
      .integer("stride")
      .integer("padding");
  if (kind.maximum) problem.integer("dilation");
  problem.output("output", output);
  for (int axis = 0; axis < kind.rank; ++axis) problem.size(kAxes[axis]);

  const auto on_every_axis = [kind](bool (*holds)(const PoolAxis&)) {
    return [=](const Sizes& sizes) {
      for (int axis = 0; axis < kind.rank; ++axis) {
        if (!holds(PoolAxis::of(sizes, kind, axis))) return false;
      }
      return true;
    };
  };
  problem
      .require(on_every_axis(
                   [](const PoolAxis& a) { return std::min({a.taps, a.stride, a.dilation}) > 0; }),
               kind.maximum ? "kernel_size, stride and dilation must be 1 or more"
                            : "kernel_size and stride must be 1 or more")
      .require(on_every_axis(
                   [](const PoolAxis& a) { return a.padding >= 0 && a.padding <= a.taps / 2; }),
               "padding must be from 0 to kernel_size / 2")
      .require(on_every_axis([](const PoolAxis& a) { return a.length == 0 || a.room() >= 0; }),
               "the window must fit each padded axis")
      .bytes([kind](const Sizes& sizes) { return bytes_moved(sizes, kind); })
      .tolerance(tolerance.rtol, tolerance.atol)
      .reference([kind](Reference& ref) { expect_pooled(ref, kind); });
  for (const PoolCase& pool : public_cases(kind)) problem.timed("", pool.values(kind), {});
  add_edges(problem, kind);
  return problem;
}

}  // namespace

std::vector<Problem> pool_problems() {
  return {
      pool_problem({1, false}, {2e-4, 4e-5}), pool_problem({2, false}, {2e-4, 2e-5}),
      pool_problem({3, false}, {2e-4, 1e-5}), pool_problem({1, true}, {1e-4, 7e-5}),
      pool_problem({2, true}, {1e-4, 8e-5}),  pool_problem({3, true}, {9e-5, 9e-5}),
  };
}

}  // namespace warpsmith::detail
