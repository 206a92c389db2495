#include <algorithm>

#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

/// An image has depth 1, and a signal has height 1 too.
struct Box {
  WARPSMITH_HD Index count() const { return depth * height * width; }

  Index depth;
  Index height;
  Index width;
};

struct Geometry {
  Box size;
  Box taps;
};

using GeometryOf = Geometry (*)(const Sizes&);

/// Element i of the centred cross-correlation. The zeros around the input are multiplied too, as
/// in PyTorch, where an infinite tap makes them NaN.
struct Correlation {
  WARPSMITH_HD double operator()(Index i) const {
    const auto [size, taps] = geometry;
    const Index front = i / size.width / size.height - taps.depth / 2;
    const Index top = i / size.width % size.height - taps.height / 2;
    const Index left = i % size.width - taps.width / 2;
    double total = 0;
    Index tap = 0;
    for (Index plane = front; plane < front + taps.depth; ++plane) {
      for (Index row = top; row < top + taps.height; ++row) {
        const bool row_exists = plane >= 0 && plane < size.depth && row >= 0 && row < size.height;
        const Index row_start = (plane * size.height + row) * size.width;
        double sum = 0;
        for (Index column = left; column < left + taps.width; ++column) {
          const bool exists = row_exists && column >= 0 && column < size.width;
          sum += (exists ? x[row_start + column] : 0) * filter[tap++];
        }
        total += sum;
      }
    }
    return total;
  }

  const double* x;
  const double* filter;
  Geometry geometry;
};

/// An input as plain numbers, since each is read once for every tap.
const double* decoded(Reference& ref, const char* name) {
  const auto input = ref.input(name);
  double* const values = ref.scratch<double>(input.size());
  ref.for_each(input.size(), [=] WARPSMITH_HD(Index i) { values[i] = input[i]; });
  return values;
}

/// A problem, with what its cases and its reference need to know of it.
struct Convolution {
  Convolution(const char* name, const char* input, const char* filter, GeometryOf geometry_of)
      : problem(name, "conv"), input(input), filter(filter), geometry_of(geometry_of) {
    problem
        .require([=](const Sizes& sizes) { return geometry_of(sizes).taps.count() % 2 == 1; },
                 "the filter's extents must be odd")
        .passes(0)
        .flops([=](const Sizes& sizes) {
          const auto [size, taps] = geometry_of(sizes);
          return 2.0 * static_cast<double>(size.count()) * static_cast<double>(taps.count());
        });
  }

  Twist with(const Generator& x, const Generator& taps,
             std::optional<Tolerance> tolerance = {}) const {
    return {{{input, x}, {filter, taps}}, tolerance};
  }

  /// Inputs that a narrower type, a shared scale or a transform would get wrong. Their terms are
  /// positive, so that every output can be held to a relative error.
  void add_hard_values(const Values& values, float taps) {
    const Tolerance relative{2e-5, 0};
    const Generator unit = uniform(0.5F, 1);
    const Generator bell = generate([] WARPSMITH_HD(Element e) {
      const auto half = static_cast<float>(e.columns - 1) / 2;
      return expf(-40 * square((static_cast<float>(e.column()) - half) / (half + 1)));
    });
    const float rare = 0.3F / taps;
    problem
        .edge("huge by tiny", values,
              with(uniform(1e36F, 1e37F), uniform(1e-37F, 1e-36F), relative))
        .edge("large by small", values,
              with(uniform(1e24F, 1e25F), uniform(1e-21F, 1e-20F), relative))
        .edge("huge products", values, with(uniform(1e16F, 1e17F), uniform(1e16F, 1e17F), relative))
        .edge("spikes", values, with(sprinkled(unit, 1e7, rare), unit, relative))
        .edge("huge spikes", values, with(sprinkled(unit, 1e30, rare), unit, relative))
        .edge("impulses under a bell", values,
              with(sprinkled(uniform(0, 0), 3, 4 * rare), bell, relative))
        .strict("NaN and infinity", values,
                with(with_specials(uniform(-1, 1), 3 * taps), uniform(-1, 1)))
        .strict("infinity by zero taps", values,
                with(sprinkled(unit, INFINITY, rare), sprinkled(unit, 0, 0.5F)))
        .strict("infinite taps", values, with(unit, sprinkled(unit, INFINITY, 3 / taps)));
  }

  auto correlation() const {
    return [input = input, filter = filter, geometry_of = geometry_of](Reference& ref) {
      return Correlation{decoded(ref, input), decoded(ref, filter), geometry_of(ref)};
    };
  }

  Problem problem;
  const char* input;
  const char* filter;
  GeometryOf geometry_of;
};

void expect_sums(Reference& ref, const char* output, const Correlation& sum, bool activated) {
  ref.expect(
      output,
      [=] WARPSMITH_HD(Index i) {
        if (!activated) return sum(i);
        const double r = at_least(sum(i), 0);
        return r < 3 ? r * (r + 3) / 6 : r;
      },
      sum.geometry.taps.count());
}

Problem finished(Convolution& conv, const char* output, bool activated = false) {
  return conv.problem.reference([=, correlation = conv.correlation()](Reference& ref) {
    expect_sums(ref, output, correlation(ref), activated);
  });
}

Problem conv_1d() {
  Convolution conv("conv-1d", "A", "B",
                   [](const Sizes& s) { return Geometry{{1, 1, s["N"]}, {1, 1, s["K"]}}; });
  conv.problem
      .describe(
          "C[i] = sum over j of A[i + j - K/2] * B[j], with zeros outside A. K is odd, and C has N "
          "values.")
      .input("A", {"N"}, uniform(-1, 1))
      .input("B", {"K"}, uniform(-1, 1))
      .output("C", {"N"})
      .size("N")
      .integer("K", true)
      .tolerance(2e-4, 5e-3)
      .timed({{32768, 8191}, {65536, 8191}, {131072, 8191}, {524288, 8191}})
      .edge("one element", {1, 1})
      .edge("a filter longer than the input", {5, 31})
      .edge("a filter longer than the input", {100, 4001})
      .edge("a long filter", {4500, 1027})
      .misaligned({3200, 7})
      .misaligned({4200, 161})
      .strict("empty", {0, 3});
  for (const int taps : {1, 3, 5, 63, 65, 127, 129, 131, 133, 511, 513, 953, 955}) {
    conv.problem.edge("each length of filter", {taps % 3 == 0 ? 4700 : 4701, taps});
  }
  conv.add_hard_values({2000, 9}, 9);
  conv.add_hard_values({4400, 131}, 131);
  return finished(conv, "C");
}

/// Its sizes are (H, W, Kh, Kw), and no case that it adds is square in both.
Convolution image_convolution(const char* name, const char* input, const char* filter,
                              const char* output) {
  Convolution conv(name, input, filter, [](const Sizes& s) {
    return Geometry{{1, s["H"], s["W"]}, {1, s["Kh"], s["Kw"]}};
  });
  conv.problem.input(input, {"H", "W"}, uniform(-1, 1))
      .input(filter, {"Kh", "Kw"}, uniform(-1, 1))
      .output(output, {"H", "W"})
      .size("H")
      .size("W")
      .integer("Kh", true)
      .integer("Kw", true)
      .edge("one tap", {3, 7, 1, 1})
      .edge("one row", {1, 300, 1, 5})
      .edge("one row", {1, 300, 3, 5})
      .edge("one column", {300, 1, 5, 1})
      .edge("a filter larger than the image", {3, 5, 7, 7})
      .edge("a filter larger than the image", {9, 6, 41, 53})
      .edge("a wide filter", {70, 132, 3, 13})
      .edge("a tall filter", {131, 67, 35, 3})
      .misaligned({36, 72, 5, 5})
      .misaligned({66, 68, 5, 9})
      .strict("no rows", {0, 4, 3, 3})
      .strict("no columns", {4, 0, 3, 3});
  conv.add_hard_values({40, 72, 5, 5}, 25);
  conv.add_hard_values({70, 76, 7, 13}, 91);
  return conv;
}

Problem conv_2d() {
  Convolution conv = image_convolution("conv-2d", "A", "B", "C");
  conv.problem
      .describe(
          "C[i,j] = sum over u, v of A[i + u - Kh/2, j + v - Kw/2] * B[u,v], with zeros outside A. "
          "Kh and Kw are odd.")
      .tolerance(2e-4, 1e-3)
      .timed({{4096, 4096, 9, 9},
              {8192, 8192, 11, 11},
              {16384, 16384, 13, 13},
              {1024, 1024, 31, 31},
              {2048, 2048, 63, 63},
              {4096, 4096, 127, 127}})
      .edge("a large filter", {66, 68, 33, 31})
      .edge("few taps", {70, 68, 3, 9});
  for (const int taps : {3, 5, 7, 9, 11, 13, 15}) {
    conv.problem.edge("each square filter", {67, taps % 4 == 1 ? 132 : 131, taps, taps});
  }
  for (const int taps : {7, 17, 19, 25, 33, 35, 63, 127}) {
    conv.problem.edge("each width of filter", {20, 140, 5, taps});
  }
  return finished(conv, "C");
}

Problem conv2d_relu_hardswish() {
  Convolution conv = image_convolution("conv2d-relu-hardswish", "image", "kernel", "output");
  conv.problem
      .describe(
          "With c the result of conv-2d and r = max(c, 0), the output is r * min(r + 3, 6) / 6.")
      .tolerance(9e-5, 2e-4)
      .timed({{512, 512, 3, 3},
              {1024, 1024, 5, 5},
              {2048, 2048, 7, 7},
              {512, 512, 9, 9},
              {1024, 1024, 11, 11},
              {2048, 2048, 13, 13}});
  return finished(conv, "output", true);
}

Problem conv_square_3d() {
  Convolution conv("conv-square-3d", "A", "B", [](const Sizes& s) {
    return Geometry{{s["size"], s["size"], s["size"]}, {s["K"], s["K"], s["K"]}};
  });
  conv.problem
      .describe(
          "As conv-2d, for a cube A of side size and a cube B of odd side K. The offset is -K/2 on "
          "all three axes.")
      .input("A", {"size", "size", "size"}, uniform(-1, 1))
      .input("B", {"K", "K", "K"}, uniform(-1, 1))
      .output("C", {"size", "size", "size"})
      .size("size")
      .integer("K", true)
      .tolerance(1e-3, 1e-2)
      .timed({{64, 3}, {32, 9}, {96, 11}, {128, 5}, {256, 7}, {512, 9}})
      .edge("one element", {1, 1})
      .edge("a filter larger than the cube", {2, 5})
      .edge("a filter larger than the cube", {5, 19})
      .edge("several tiles", {35, 3})
      .edge("several tiles", {66, 1})
      .edge("large and odd", {53, 3})
      .edge("large", {52, 5})
      .edge("large", {51, 7})
      .misaligned({12, 3})
      .misaligned({8, 13})
      .strict("empty", {0, 3});
  for (const int taps : {5, 7, 9, 11, 13, 15}) {
    conv.problem.edge("each filter", {std::min(taps + 5, 16), taps});
  };
  conv.add_hard_values({12, 3}, 27);
  conv.add_hard_values({10, 13}, 2197);
  return finished(conv, "C");
}

struct Pooling {
  explicit Pooling(const Sizes& s)
      : length(s["n"]),
        size(s["kernel_size"]),
        stride(s["stride"]),
        padding(s["padding"]),
        dilation(s["dilation"]) {}

  /// How far a window can move within the padded input.
  Index play() const { return length + 2 * padding - dilation * (size - 1) - 1; }
  Index count() const { return length == 0 ? 0 : play() / stride + 1; }
  bool valid() const {
    return std::min({size, stride, dilation}) >= 1 && padding >= 0 && padding <= size / 2 &&
           (length == 0 || play() >= 0);
  }

  Index length, size, stride, padding, dilation;
};

void expect_maxima(Reference& ref, const Correlation& sum) {
  const Pooling pool(ref);
  ref.expect(
      "output",
      [=] WARPSMITH_HD(Index i) {
        double best = -INFINITY;
        for (Index j = 0; j < pool.size; ++j) {
          const Index at = i * pool.stride - pool.padding + j * pool.dilation;
          if (at >= 0 && at < pool.length) best = Larger{}(best, sum(at));
        }
        return best;
      },
      pool.size * sum.geometry.taps.count());
}

Problem conv1d_maxpool1d() {
  Convolution conv("conv1d-maxpool1d", "input", "weight",
                   [](const Sizes& s) { return Geometry{{1, 1, s["n"]}, {1, 1, s["k"]}}; });
  const Twist negative = conv.with(uniform(0.5F, 1), uniform(-1, -0.5F));
  conv.problem
      .describe(
          "conv-1d of input with weight, then the maximum of each window of those n results. "
          "Window "
          "i takes positions i * stride - padding + j * dilation for j < kernel_size, and ignores "
          "those outside [0, n).")
      .input("input", {"n"}, uniform(-1, 1))
      .input("weight", {"k"}, uniform(-1, 1))
      .output("output", [](const Sizes& s) { return std::vector{Pooling(s).count()}; })
      .size("n")
      .integer("k", true)
      .integer("kernel_size")
      .integer("stride")
      .integer("padding")
      .integer("dilation")
      .require([](const Sizes& s) { return Pooling(s).valid(); },
               "kernel_size, stride and dilation must be positive, padding from 0 to kernel_size / "
               "2, and a window no longer than the padded input")
      .tolerance(1e-3, 1e-3)
      .timed({{1 << 20, 5, 3, 2, 1, 1},
              {1 << 22, 3, 2, 2, 0, 1},
              {1 << 24, 9, 4, 2, 1, 2},
              {1 << 24, 31, 3, 1, 1, 1},
              {1 << 22, 251, 3, 3, 0, 1},
              {1 << 26, 5, 3, 2, 1, 1}})
      .edge("one element", {1, 1, 1, 1, 0, 1})
      .edge("a filter longer than the input", {4, 15, 2, 1, 1, 1})
      .edge("odd", {5003, 7, 5, 3, 2, 3})
      .edge("gaps between windows", {9001, 3, 2, 7, 1, 1})
      .edge("a huge stride", {9001, 3, 2, 2000, 0, 1})
      .edge("a wide window", {4000, 5, 2, 1, 1, 767})
      .edge("a wide window", {4000, 5, 2, 1, 1, 768})
      .edge("a window of many taps", {4000, 5, 40, 1, 20, 1})
      .edge("a window of many taps", {4000, 5, 41, 2, 20, 3})
      .edge("a wide window", {4200, 71, 2, 1, 1, 2047})
      .edge("a wide window", {4200, 71, 2, 1, 1, 2048})
      .edge("a long filter", {5003, 127, 3, 2, 1, 2})
      .edge("a long filter", {5003, 129, 3, 2, 1, 2})
      .edge("negative sums beside the padding", {3100, 5, 4, 1, 2, 1}, negative)
      .edge("negative sums beside the padding", {3100, 131, 4, 1, 2, 1}, negative)
      .misaligned({3200, 5, 3, 2, 1, 1})
      .strict("empty", {0, 3, 2, 2, 0, 1})
      .strict("a window of padding alone", {1, 3, 2, 1, 1, 2});
  conv.add_hard_values({2000, 9, 3, 2, 1, 1}, 9);
  conv.add_hard_values({2000, 131, 3, 2, 1, 1}, 131);
  return conv.problem.reference(
      [correlation = conv.correlation()](Reference& ref) { expect_maxima(ref, correlation(ref)); });
}

}  // namespace

std::vector<Problem> conv_problems() {
  return {conv_1d(), conv_2d(), conv_square_3d(), conv2d_relu_hardswish(), conv1d_maxpool1d()};
}

}  // namespace warpsmith::detail
