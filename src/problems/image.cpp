#include <algorithm>

#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

Generator pixels() { return uniform(0, 255); }
Generator flat(float value) { return uniform(value, value); }

Twist image_of(const Generator& generator, std::optional<Tolerance> tolerance = {}) {
  return {{{"input_image", generator}}, tolerance};
}

Problem grayscale() {
  const auto rgb_of = [](const Generator& generator, std::optional<Tolerance> tolerance = {}) {
    return Twist{{{"rgb_image", generator}}, tolerance};
  };
  return Problem("grayscale", "image")
      .describe("0.299 R + 0.587 G + 0.114 B, not rounded. Each pixel's R, G and B lie together.")
      .input("rgb_image", {"height", "width", "channels"}, pixels())
      .output("grayscale_output", {"height", "width"})
      .size("height")
      .size("width")
      .integer("channels", true)
      .require([](const Sizes& sizes) { return sizes["channels"] == 3; }, "channels must be 3")
      .tolerance(1e-5, 1e-5)
      .timed({{512, 512, 3}, {1024, 768, 3}, {1920, 1080, 3}, {3840, 2160, 3}})
      .edge("one pixel", {1, 1, 3})
      .edge("tiny", {2, 3, 3})
      .edge("odd", {37, 1023, 3})
      .edge("huge values", {20, 50, 3}, rgb_of(uniform(1e38F, 3e38F)))
      .edge("tiny values", {20, 50, 3}, rgb_of(uniform(1e-31F, 1e-30F), Tolerance{1e-5, 0}))
      .misaligned({36, 64, 3})
      .strict("empty", {4, 0, 3})
      .strict("NaN and infinity", {20, 50, 3}, rgb_of(with_specials(pixels(), 20)))
      .reference([](Reference& ref) {
        const auto rgb = ref.input("rgb_image");
        ref.expect("grayscale_output", [=] WARPSMITH_HD(Index i) {
          return 0.299 * rgb[3 * i] + 0.587 * rgb[3 * i + 1] + 0.114 * rgb[3 * i + 2];
        });
      });
}

Problem threshold() {
  Problem problem("threshold", "image");
  problem.describe("255 where a pixel is strictly greater than threshold_value, else 0.")
      .input("input_image", {"height", "width"}, pixels())
      .scalar("threshold_value")
      .output("output_image", {"height", "width"})
      .size("height")
      .size("width");
  for (const auto& [height, width] : {std::pair{1024, 768}, {1920, 1080}, {3840, 2160}}) {
    for (const double level : {64, 128, 192}) problem.timed("", {level, height, width}, {});
  }
  return problem.edge("one pixel", {-1.0, 1, 1})
      .edge("tiny", {128.0, 2, 3})
      .edge("odd", {100.5, 37, 1023})
      .edge("pixels at the threshold", {128.0, 20, 50}, image_of(integers(127, 129)))
      .edge("a negative threshold", {-0.25, 20, 50}, image_of(uniform(-1, 1)))
      .edge("extreme values", {0.0, 20, 50}, image_of(magnitudes(1e-37F, 1e38F)))
      .misaligned({128.0, 36, 64})
      .strict("empty", {128.0, 4, 0})
      .strict("NaN and infinity", {128.0, 20, 50}, image_of(with_specials(pixels(), 20)))
      .reference([](Reference& ref) {
        const auto x = ref.input("input_image");
        const double level = ref.scalar("threshold_value");
        ref.expect("output_image", [=] WARPSMITH_HD(Index i) { return x[i] > level ? 255 : 0; });
      });
}

/// The part of a centred window that lies on an axis.
struct Covered {
  WARPSMITH_HD Covered(Index centre, Index radius, Index length)
      : first(centre > radius ? centre - radius : 0),
        count((centre + radius < length ? centre + radius + 1 : length) - first) {}

  Index first;
  Index count;
};

Problem box_blur() {
  const Generator biased =
      generate([] WARPSMITH_HD(Element e) { return rounding_down(e.random.uniform(0, 255)); });
  Problem problem("box-blur", "image");
  problem
      .describe(
          "The mean of the centred kernel_size x kernel_size window. Only pixels inside the image "
          "count, in both the sum and the divisor.")
      .input("input_image", {"height", "width"}, alternating(pixels(), biased))
      .integer("kernel_size")
      .output("output_image", {"height", "width"})
      .size("height")
      .size("width")
      .require([](const Sizes& sizes) { return sizes["kernel_size"] % 2 == 1; },
               "kernel_size must be odd and positive")
      .tolerance(1e-4, 1e-4);
  for (const auto& [height, width] : {std::pair{1920, 1080}, {2048, 2048}}) {
    for (const int size : {15, 21, 27}) problem.timed("", {size, height, width}, {});
  }
  for (const int size : {1, 3, 5, 7, 13, 15, 33, 35}) problem.edge("odd", {size, 101, 517});
  for (const int size : {129, 131}) problem.edge("a large window", {size, 210, 300});
  for (const int size : {5, 21, 201, 2147483647}) {
    problem.edge("a window wider than the image", {size, 3, 4});
  }
  for (const int size : {5, 21, 131}) {
    const float density = 0.5F / static_cast<float>(size * size);
    problem
        .edge("windows after a huge value", {size, 150, 270},
              image_of(sprinkled(pixels(), 1e20, density)))
        .strict("NaN and infinity", {size, 150, 270},
                image_of(with_specials(pixels(), 3 / density)));
  }
  return problem.edge("one pixel", {3, 1, 1})
      .edge("one row", {15, 1, 1000})
      .edge("one column", {15, 1000, 1})
      .edge("one value", {21, 70, 90}, image_of(flat(200)))
      .edge("tiny values", {15, 40, 50}, image_of(uniform(1e-31F, 1e-30F), Tolerance{1e-4, 0}))
      .misaligned({15, 36, 64})
      .strict("empty", {3, 4, 0})
      .reference([](Reference& ref) {
        const auto x = ref.input("input_image");
        const Index height = ref["height"], width = ref["width"], size = ref["kernel_size"];
        const double* row_sums = ref.sum(x.size(), 1, [=] WARPSMITH_HD(Index i, Index) {
          const Covered columns(i % width, size / 2, width);
          const Index start = i - i % width + columns.first;
          double sum = 0;
          for (Index j = 0; j < columns.count; ++j) sum += x[start + j];
          return sum;
        });
        ref.expect("output_image", [=] WARPSMITH_HD(Index i) {
          const Index column = i % width;
          const Covered rows(i / width, size / 2, height);
          const Covered columns(column, size / 2, width);
          double sum = 0;
          for (Index j = 0; j < rows.count; ++j) sum += row_sums[(rows.first + j) * width + column];
          return sum / static_cast<double>(rows.count * columns.count);
        });
      });
}

/// Faint noise, and bright corners, which are in no gradient inside the border.
Generator bright_corners() {
  return Generator([](const Draw& draw) {
    const Index last_row = draw.sizes["height"] - 1;
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      const bool corner = e.row() % last_row == 0 && e.column() % (e.columns - 1) == 0;
      return corner ? 255 : e.random.uniform(0, 4);
    });
  });
}

Problem edge_detect() {
  // The largest gradient of the public noise hardly varies, so the range alternates.
  return Problem("edge-detect", "image")
      .describe(
          "g = sqrt(gx^2 + gy^2), where gx and gy are half the differences of a pixel's two "
          "neighbours, and g = 0 on the outermost rows and columns. The output is 255 g / max(g), "
          "or zeros if max(g) = 0.")
      .input("input_image", {"height", "width"}, alternating(pixels(), uniform(0, 100)))
      .output("output_image", {"height", "width"})
      .size("height")
      .size("width")
      .tolerance(1e-3, 1e-3)
      .timed({{1024, 768}, {1920, 1080}, {2048, 2048}, {2560, 1440}, {4096, 4096}})
      .edge("one pixel", {1, 1})
      .edge("only border", {2, 300})
      .edge("only border", {300, 2})
      .edge("one inner pixel", {3, 3})
      .edge("odd", {101, 517})
      .edge("even", {102, 516})
      .edge("narrow", {9000, 4})
      .edge("wide", {3, 20000})
      .edge("one value", {40, 52}, image_of(flat(200)))
      .edge("a few strong edges", {150, 260}, image_of(sprinkled(uniform(0, 4), 255, 2e-4F)))
      .edge("the strongest edge on the border", {40, 52}, image_of(bright_corners()))
      .edge("huge values", {40, 52}, image_of(uniform(-1e18F, 1e18F)))
      .edge("tiny values", {40, 52}, image_of(uniform(0, 1e-15F)))
      .misaligned({36, 64})
      .strict("empty", {4, 0})
      .strict("NaN", {40, 52}, image_of(sprinkled(pixels(), NAN, 0.005F)))
      .strict("infinity", {40, 52}, image_of(sprinkled(pixels(), INFINITY, 0.002F)))
      .reference([](Reference& ref) {
        const auto x = ref.input("input_image");
        const Index height = ref["height"], width = ref["width"];
        const double* g = ref.sum(x.size(), 1, [=] WARPSMITH_HD(Index i, Index) {
          const Index row = i / width, column = i % width;
          if (row == 0 || row == height - 1 || column == 0 || column == width - 1) return 0.0;
          return std::sqrt(square((x[i + 1] - x[i - 1]) / 2) +
                           square((x[i + width] - x[i - width]) / 2));
        });
        const double* largest =
            ref.fold(1, x.size(), 0.0, [=] WARPSMITH_HD(Index, Index i) { return g[i]; }, Larger{});
        ref.expect("output_image",
                   [=] WARPSMITH_HD(Index i) { return *largest == 0 ? 0 : g[i] / *largest * 255; });
      });
}

/// Every bin's number equally often.
Generator bin_numbers() {
  return Generator([](const Draw& draw) { integers(0, draw.sizes["num_bins"] - 1)(draw); });
}

Problem histogram() {
  const auto filled = [](const Generator& generator) { return Twist{{{"image", generator}}}; };
  Problem problem("histogram", "image");
  problem
      .describe(
          "num_bins counts, as floats. A pixel's bin is its value, clamped to [0, num_bins - 1] "
          "and "
          "truncated. NaN is in no bin.")
      .input("image", {"height", "width"}, bin_numbers())
      .integer("num_bins")
      .output("histogram", {"num_bins"})
      .size("height")
      .size("width")
      .require([](const Sizes& sizes) { return sizes["num_bins"] > 0; },
               "num_bins must be 1 or more");
  for (const auto& [height, width] : {std::pair{2560, 1440}, {2048, 2048}, {4096, 4096}}) {
    for (const int bins : {64, 128, 256}) problem.timed("", {bins, height, width}, {});
  }
  for (const int bins : {1, 100, 1500, 12287, 12288}) {
    const auto top = static_cast<float>(bins);
    problem.edge("fractions, and both clamps", {bins, 101, 517},
                 filled(uniform(-0.1F * top - 2, 1.1F * top + 2)));
  }
  for (const int bins : {256, 20000}) {
    problem.edge("one value", {bins, 300, 300}, filled(flat(77)))
        .strict("NaN and infinity", {bins, 20, 50}, filled(with_specials(bin_numbers(), 20)));
  }
  return problem.edge("one pixel", {4, 1, 1})
      .edge("tiny", {256, 2, 3})
      .edge("skewed", {256, 200, 300}, filled(sprinkled(bin_numbers(), 255, 0.9F)))
      .edge("extreme values", {64, 20, 50}, filled(magnitudes(1e-37F, 1e38F)))
      .misaligned({64, 36, 64})
      .misaligned({64, 1, 2})
      .strict("empty", {64, 4, 0})
      .host_reference([](Reference& ref) {
        const auto x = ref.input("image");
        const Index bins = ref["num_bins"];
        std::vector<Index> counts(bins);
        for (Index i = 0; i < x.size(); ++i) {
          const double pixel = x[i];
          if (std::isnan(pixel)) continue;
          ++counts[static_cast<Index>(std::clamp(pixel, 0.0, static_cast<double>(bins - 1)))];
        }
        // Past 2^24, the nearest float is as exact as the output can be.
        const Index* const data = counts.data();
        ref.expect("histogram", [=] WARPSMITH_HD(Index i) { return static_cast<float>(data[i]); });
      });
}

}  // namespace

std::vector<Problem> image_problems() {
  return {grayscale(), threshold(), box_blur(), edge_detect(), histogram()};
}

}  // namespace warpsmith::detail
