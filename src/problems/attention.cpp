#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

// The public inputs are so small that the softmax is almost uniform and every output is under the
// public atol. So atol follows the outputs' size, and every other run and case has inputs near 1.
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

/// One call. Its rows are counted in the order batch, head, query.
struct Form {
  /// Where element i of an array of `count` heads and `tokens` rows is, with the heads outermost.
  WARPSMITH_HD Index by_heads(Index i, Index count, Index tokens) const {
    if (!by_tokens) return i;
    const Index row = i / width;
    return ((row / (count * tokens) * count + row % count) * tokens + row / count % tokens) *
               width +
           i % width;
  }

  /// A row sees the keys before this.
  WARPSMITH_HD Index end_of(Index row) const {
    const Index length = lengths.size() == 0 ? keys : lengths[row / (heads * queries)];
    return causal && row % queries < length ? row % queries + 1 : length;
  }

  WARPSMITH_HD double bias_of(Index row, Index key) const {
    return bias.size() == 0 ? 0 : bias[row % (heads * queries) * keys + key];
  }

  WARPSMITH_HD bool sees(Index row, Index key) const {
    return key < end_of(row) && bias_of(row, key) != -INFINITY;
  }

  Index batch, heads, group, queries, keys, width;
  bool by_tokens = false;  ///< The arrays are (batch, token, head, width).
  bool causal = false;
  Input<double> bias{};
  Input<Index> lengths{};
};

void attend(Reference& ref, const Form& form) {
  const Index length = form.keys, width = form.width, head = length * width;
  const Index key_heads = form.heads / form.group, rows_per_head = form.group * form.queries;
  const Index rows = width == 0 ? 0 : form.batch * form.heads * form.queries;
  const auto of_queries = [=] WARPSMITH_HD(Index i) {
    return form.by_heads(i, form.heads, form.queries);
  };
  const double* q = widen(ref, "Q", of_queries);
  const double* v =
      widen(ref, "V", [=] WARPSMITH_HD(Index i) { return form.by_heads(i, key_heads, length); });
  // With each head's keys transposed, neighbouring GPU threads read neighbouring elements.
  const double* k = widen(ref, "K", [=] WARPSMITH_HD(Index given) {
    const Index i = form.by_heads(given, key_heads, length);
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
      scores[i] = -INFINITY;
      if (!form.sees(row, i % length)) return;
      const double* const key = k + row / rows_per_head * head + i % length;
      double dot = 0;
      for (Index e = 0; e < width; ++e) dot += q[row * width + e] * key[e * length];
      scores[i] = dot * scale + form.bias_of(row, i % length);
    };
    const auto find_peak = [=] WARPSMITH_HD(Index row) {
      double peak = -INFINITY;
      for (Index j = 0; j < length; ++j) peak = Larger{}(peak, scores[row * length + j]);
      peaks[row] = peak == -INFINITY ? 0 : peak;
    };
    // A hidden key gets a weight of -1, as its values must not count even as NaN.
    const auto weigh = [=] WARPSMITH_HD(Index i) {
      scores[i] =
          form.sees(first + i / length, i % length) ? std::exp(scores[i] - peaks[i / length]) : -1;
    };
    const auto average = [=] WARPSMITH_HD(Index i) {
      const double* const weights = scores + i / width * length;
      const double* const values = v + (first + i / width) / rows_per_head * head + i % width;
      double total = 0, sum = 0, magnitude = 0;
      for (Index j = 0; j < length; ++j) {
        const double weight = weights[j], term = weight * values[j * width];
        if (weight < 0) continue;
        total += weight;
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
  ref.expect("output", [=] WARPSMITH_HD(Index i) { return wants[of_queries(i)]; });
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

Problem scaled_dot_attention() {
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
      .reference([](Reference& ref) {
        attend(ref, {ref["B"], ref["H"], 1, ref["S"], ref["S"], ref["E"]});
      });
  add_edges(problem);
  add_strict_cases(problem);
  return problem;
}

/// The sequences have all, 3/4, 1/2 and 1/4 of the keys in turn, so every run has the same work.
WARPSMITH_HD Index quarters_of(Index keys, Index turn) { return keys - keys * (turn % 4) / 4; }

Generator lengths_in_run(Index keys, Index run) {
  return generate([=] WARPSMITH_HD(Element e) { return quarters_of(keys, e.index + run); });
}

Generator turning_lengths() {
  return Generator([](const Draw& draw) { lengths_in_run(draw.sizes["T"], draw.run)(draw); });
}

/// The fewest that any run has of `f(the keys that count)`, summed over the batch.
template <class F>
double over_sequences(const Sizes& sizes, F f) {
  double sum = 0;
  for (int turn = 0; turn < 4; ++turn) {
    Index keys = sizes["padded"] != 0 ? quarters_of(sizes["T"], turn) : sizes["T"];
    if (sizes["causal"] != 0) keys = std::min(keys, sizes["S"]);
    const Index count = (sizes["B"] + turn) / 4;
    sum += static_cast<double>(count) * f(static_cast<double>(keys));
  }
  return sum;
}

Problem masked_attention() {
  const auto of_queries = [](const Sizes& sizes) {
    return std::vector{sizes["B"], sizes["S"], sizes["G"] * sizes["R"], sizes["E"]};
  };
  const auto of_bias = [](const Sizes& sizes) {
    return std::vector{sizes["biased"] * sizes["G"] * sizes["R"], sizes["S"], sizes["T"]};
  };
  const auto of_lengths = [](const Sizes& sizes) {
    return std::vector{sizes["padded"] * sizes["B"]};
  };
  const auto flops = [](const Sizes& sizes) {
    const double unseen = sizes["causal"] != 0 ? 0.5 : 0;
    return 4.0 * sizes["G"] * sizes["R"] * sizes["E"] * over_sequences(sizes, [&](double keys) {
             return keys * (sizes["S"] - unseen * (keys - 1));
           });
  };
  const auto bytes = [](const Sizes& sizes) {
    const double keys = over_sequences(sizes, [](double count) { return count; });
    return 8.0 * sizes["G"] * sizes["E"] * (keys + 1.0 * sizes["B"] * sizes["S"] * sizes["R"]);
  };
  Problem problem("masked-attention", "attention");
  problem
      .describe(
          "Attention as models call it. Q and output are (B, S, G * R, E), K and V are (B, T, G, "
          "E), "
          "and head h uses the keys of head h / R. output = softmax(Q * K^T / sqrt(E) + bias) * V "
          "over the keys that a query sees. If causal, query i sees keys 0 to i. If padded, "
          "sequence b has lengths[b] keys. If biased, bias is (G * R, S, T), and minus infinity "
          "hides a key. Otherwise those arrays are empty. A query that sees no key gives zeros.")
      .input("Q", of_queries, normal(0, 1))
      .input("K", {"B", "T", "G", "E"}, normal(0, 1))
      .input("V", {"B", "T", "G", "E"}, normal(0, 1))
      .input("bias", of_bias, normal(0, 1))
      .input("lengths", of_lengths, turning_lengths(), DType::i32)
      .output("output", of_queries)
      .size("B")
      .size("S")
      .size("T")
      .size("G")
      .integer("R")
      .size("E")
      .integer("causal")
      .integer("padded")
      .integer("biased")
      .require(
          [](const Sizes& sizes) {
            return sizes["R"] > 0 &&
                   ((sizes["causal"] | sizes["padded"] | sizes["biased"]) & ~1) == 0;
          },
          "R must be at least 1, and causal, padded and biased 0 or 1")
      .tolerance(1e-4, 1e-5)
      .flops(flops)
      .bytes(bytes)
      .reference([](Reference& ref) {
        attend(ref, {ref["B"], ref["G"] * ref["R"], ref["R"], ref["S"], ref["T"], ref["E"], true,
                     ref["causal"] != 0, ref.input("bias"), ref.input<Index>("lengths")});
      });
  const Twist holes{{{"bias", sprinkled(normal(0, 1), -INFINITY, 0.3F)}}};
  const Twist short_lengths{{{"lengths", integers(0, 3)}}};
  // The first is of median size, so a quick run times the one that has every input.
  return problem.timed("padded, with a bias", {8, 512, 512, 12, 1, 64, 0, 1, 1}, {})
      .timed("padded", {16, 256, 256, 12, 1, 64, 0, 1, 0}, {})
      .timed("causal and grouped", {4, 2048, 2048, 4, 4, 128, 1, 0, 0}, {})
      .timed("decoding", {8, 1, 8192, 8, 4, 128, 0, 1, 0}, {})
      .edge("one element", {1, 1, 1, 1, 1, 1, 1, 1, 1})
      .edge("everything, and odd", {5, 131, 197, 2, 3, 37, 1, 1, 1})
      .edge("more queries than keys", {2, 200, 70, 1, 2, 128, 1, 0, 0})
      .edge("one query", {5, 1, 1030, 2, 4, 128, 0, 1, 0})
      .edge("a few queries, with a bias", {2, 5, 700, 2, 2, 64, 0, 1, 1})
      .edge("wide", {1, 70, 90, 1, 2, 264, 0, 1, 1})
      .edge("holes in the bias", {2, 140, 200, 2, 1, 64, 0, 0, 1}, holes)
      .misaligned({2, 70, 80, 1, 2, 64, 1, 1, 1})
      .strict("sequences without keys", {9, 20, 300, 1, 2, 32, 0, 1, 0}, short_lengths)
      .strict("no keys", {2, 5, 0, 1, 2, 8, 0, 0, 0});
}

}  // namespace

std::vector<Problem> attention_problems() { return {scaled_dot_attention(), masked_attention()}; }

}  // namespace warpsmith::detail
