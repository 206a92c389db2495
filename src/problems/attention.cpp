// The public inputs are so small that the softmax is almost uniform and every output is under the
// public atol. So atol follows the outputs' size, and every other run and case has inputs near 1.
#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

constexpr float kPublicDeviation = 0.01F;
constexpr Tolerance kPublic{2e-2, 5e-3};

/// The reference holds about this many scores at a time.
constexpr Index kScoresAtOnce = Index{1} << 25;

/// The rounding that weights and sums may have, as a share of the sum of |weight * value|.
double rounding_of(DType dtype) {
  return dtype == DType::f16 ? 0x1p-9 : dtype == DType::bf16 ? 0x1p-7 : 1e-5;
}

/// An input as doubles, with `place(i)` the new index of element i.
template <class Place>
const double* widen(Reference& ref, const char* name, Place place) {
  const auto input = ref.input(name);
  double* const wide = ref.scratch<double>(input.size());
  ref.for_each(input.size(), [=] WARPSMITH_HD(Index i) { wide[place(i)] = input[i]; });
  return wide;
}

void attend(Reference& ref) {
  const Index length = ref["S"];
  const Index width = ref["E"];
  const Index head = length * width;
  const Index rows = width == 0 ? 0 : ref["B"] * ref["H"] * length;
  const auto in_place = [] WARPSMITH_HD(Index i) { return i; };
  const double* q = widen(ref, "Q", in_place);
  const double* v = widen(ref, "V", in_place);
  // With each head's keys transposed, neighbouring GPU threads read neighbouring elements.
  const double* k = widen(ref, "K", [=] WARPSMITH_HD(Index i) {
    return i / head * head + i % width * length + i % head / width;
  });
  const double rounding = rounding_of(ref.input("V").array.dtype);
  const double scale = 1 / std::sqrt(static_cast<double>(width));

  const Index batch = std::min(rows, kScoresAtOnce / (length + 1) + 1);
  double* const scores = ref.scratch<double>(batch * length);
  double* const peaks = ref.scratch<double>(batch);
  Want* const wants = ref.scratch<Want>(rows * width);
  for (Index first = 0; first < rows; first += batch) {
    const auto score = [=] WARPSMITH_HD(Index i) {
      const Index row = first + i / length;
      const double* const key = k + row / length * head + i % length;
      double dot = 0;
      for (Index e = 0; e < width; ++e) dot += q[row * width + e] * key[e * length];
      scores[i] = dot;
    };
    const auto find_peak = [=] WARPSMITH_HD(Index row) {
      double peak = -INFINITY;
      for (Index j = 0; j < length; ++j) peak = Larger{}(peak, scores[row * length + j]);
      peaks[row] = peak == -INFINITY ? 0 : peak;
    };
    const auto weigh = [=] WARPSMITH_HD(Index i) {
      scores[i] = std::exp((scores[i] - peaks[i / length]) * scale);
    };
    const auto average = [=] WARPSMITH_HD(Index i) {
      const double* const weights = scores + i / width * length;
      const double* const values = v + (first + i / width) / length * head + i % width;
      double total = 0, sum = 0, magnitude = 0;
      for (Index j = 0; j < length; ++j) {
        const double term = weights[j] * values[j * width];
        total += weights[j];
        sum += term;
        magnitude += std::fabs(term);
      }
      if (total == 0) total = 1;
      wants[first * width + i] = {sum / total,
                                  std::isfinite(magnitude) ? rounding * magnitude / total : 0};
    };
    const Index count = std::min(batch, rows - first);
    ref.for_each(count * length, score, width);
    ref.for_each(count, find_peak, length);
    ref.for_each(count * length, weigh);
    ref.for_each(count * width, average, length);
  }
  ref.expect("output", [=] WARPSMITH_HD(Index i) { return wants[i]; });
}

/// N(0, 1) times 10^(`decades` * x), where x runs from -1 to 1 along each row.
Generator sloping_columns(float decades) {
  return generate([=] WARPSMITH_HD(Element e) {
    return e.random.normal(0, powf(10, decades * (2.0F * e.column() / (e.columns - 1) - 1)));
  });
}

/// N(0, 1), but `value` throughout every fifth row.
Generator every_fifth_row(float value) {
  return generate(
      [=] WARPSMITH_HD(Element e) { return e.row() % 5 == 2 ? value : e.random.normal(0, 1); });
}

/// Small multiples of `unit`, whose products are exact. Otherwise rounding would pick among the
/// nearly equal of huge scores.
Generator multiples_of(float unit) {
  return generate([=] WARPSMITH_HD(Element e) { return unit * e.random.integer(-3, 3); });
}

/// Grows from row to row, so that a running maximum keeps changing.
Generator rising_rows() {
  return generate([] WARPSMITH_HD(Element e) { return e.random.normal(e.row() / 100.0F, 0.1F); });
}

/// Inputs are N(0, 1) unless given.
Twist with(Tolerance tolerance, std::map<std::string, Generator> inputs = {}) {
  for (const char* name : {"Q", "K", "V"}) inputs.try_emplace(name, normal(0, 1));
  return {inputs, tolerance};
}

void add_edges(Problem& problem) {
  const Twist unit = with(kPublic);
  problem.edge("one element", {1, 1, 1, 1}, unit)
      .edge("one key", {2, 3, 1, 64}, unit)
      .edge("tiny", {2, 3, 5, 3}, unit)
      .edge("odd", {3, 2, 131, 37}, unit)
      .edge("odd and wide", {1, 2, 67, 131}, unit)
      .edge("very wide", {1, 1, 70, 600}, unit)
      .edge("many heads", {23, 29, 9, 8}, unit)
      .edge("many heads of two tiles", {2, 34, 129, 8}, unit)
      .edge("long", {1, 1, 900, 16}, unit)
      .edge("peaked", {1, 2, 200, 64}, with(kPublic, {{"Q", normal(0, 4)}}))
      .edge("exp overflows", {1, 2, 150, 64},
            with(kPublic, {{"Q", multiples_of(4)}, {"K", multiples_of(4)}}))
      .edge("exp underflows", {1, 1, 150, 64},
            with(kPublic, {{"Q", uniform(4, 4)}, {"K", integers(-5, -4)}}))
      .edge("rising scores", {1, 1, 400, 32},
            with(kPublic, {{"Q", uniform(0, 1)}, {"K", rising_rows()}}))
      .misaligned({1, 2, 70, 64}, unit);
}

/// These allow nothing but the rounding of the run's own type.
void add_strict_cases(Problem& problem) {
  constexpr Tolerance kRounding{0, 0};
  const auto add = [&](const char* note, std::map<std::string, Generator> inputs) {
    problem.strict(note, {1, 2, 140, 72}, with(kRounding, std::move(inputs)));
  };
  for (const int width : {32, 40, 64, 72, 128, 136, 256, 264}) {
    problem.strict("full accuracy", {1, 2, 131, width}, with(kRounding));
  }
  add("tiny values", {{"V", normal(0, 1e-30F)}});
  add("huge values", {{"V", normal(0, 1e34F)}});
  add("tiny queries and huge keys", {{"Q", normal(0, 1e-20F)}, {"K", normal(0, 1e20F)}});
  // At this width, scaling Q and K before their product is exact too.
  problem.strict("huge scores", {1, 2, 140, 16},
                 with(kRounding, {{"Q", multiples_of(0x1p14F)}, {"K", multiples_of(0x1p14F)}}));
  add("values over 30 decades", {{"V", sloping_columns(15)}});
  add("queries and keys over 30 decades",
      {{"Q", sloping_columns(15)}, {"K", sloping_columns(-15)}});
  add("huge values without weight",
      {{"Q", uniform(0.5F, 1)}, {"K", every_fifth_row(-40)}, {"V", every_fifth_row(1e12F)}});
  add("zero queries", {{"Q", uniform(0, 0)}});
  for (const char* name : {"Q", "K", "V"}) {
    problem.strict(std::string("NaN and infinity in ") + name, {4, 4, 70, 16},
                   with(kRounding, {{name, with_specials(normal(0, 1), 2000)}}));
  }
  problem.strict("no heads", {2, 0, 5, 8})
      .strict("no rows", {2, 2, 0, 8})
      .strict("no columns", {2, 2, 5, 0});
}

}  // namespace

std::vector<Problem> attention_problems() {
  const Generator small = alternating(normal(0, kPublicDeviation), normal(0, 1));
  Problem problem("scaled-dot-attention", "attention");
  problem
      .describe(
          "For each batch and head, output = softmax(Q * K^T / sqrt(E)) * V, with the softmax over "
          "the keys and no mask.")
      .input("Q", {"B", "H", "S", "E"}, small)
      .input("K", {"B", "H", "S", "E"}, small)
      .input("V", {"B", "H", "S", "E"}, small)
      .output("output", {"B", "H", "S", "E"})
      .size("B")
      .size("H")
      .size("S")
      .size("E")
      .tolerance(kPublic.rtol, kPublic.atol)
      .atol_at_most([](const Sizes& sizes) {
        return 0.05 * kPublicDeviation / std::sqrt(static_cast<double>(sizes["S"]));
      })
      .flops([](const Sizes& sizes) {
        return 4.0 * sizes["B"] * sizes["H"] * sizes["S"] * sizes["S"] * sizes["E"];
      })
      .timed({{8, 16, 512, 64},
              {16, 32, 256, 64},
              {4, 32, 1024, 32},
              {32, 8, 512, 128},
              {8, 16, 512, 256},
              {8, 16, 2048, 64}})
      .reference([](Reference& ref) { attend(ref); });
  add_edges(problem);
  add_strict_cases(problem);
  return {problem};
}

}  // namespace warpsmith::detail
