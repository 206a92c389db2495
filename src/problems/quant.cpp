// The quantize and dequantize problems. Their arithmetic is FP32 by definition, whatever the run's
// dtype.
#include "problems/quant.hpp"

namespace warpsmith::detail {
namespace {

constexpr const char* kSwizzle =
    " Scales are swizzled: with T = (k / 16 + 3) / 4, that of row r, block c is at (r / 128 * T + "
    "c / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4, and the padding is 0.";

QuantizedParameter coded_side(const BlockFormat& format) {
  return {format, !format.is_mx(), "m", ""};
}

Values case_of(const BlockFormat& format, Index m, Index k, double factor = kUnitFactor) {
  return format.is_mx() ? Values{m, k} : Values{factor, m, k};
}

/// The cases of both directions. `varied` gives each block a scale of its own.
void add_shapes(Problem& problem, const BlockFormat& format, const Twist& varied) {
  const int block = format.block;
  problem.size("m")
      .size("k")
      .timed({case_of(format, 1024, 1024), case_of(format, 2048, 2048), case_of(format, 4096, 8192),
              case_of(format, 8192, 4096)})
      .edge("one block", case_of(format, 1, block))
      .edge("one block a row", case_of(format, 301, block), varied)
      .edge("one long row", case_of(format, 1, 1031 * block), varied)
      .edge("odd", case_of(format, 131, 7 * block), varied)
      .edge("whole tiles", case_of(format, 256, 8 * block), varied)
      .misaligned(case_of(format, 37, 6 * block), varied)
      .strict("no rows", case_of(format, 0, block))
      .strict("empty rows", case_of(format, 3, 0));
}

/// U(-1, 1) times a magnitude, from `low` to `high`, that is drawn for each block.
Generator varied_blocks(int block, float low, float high) {
  return generate([=] WARPSMITH_HD(Element e) {
    return Random(~e.seed, e.index / block).log_uniform(low, high) * e.random.uniform(-1, 1);
  });
}

/// Each code's value, the tie above it and the floats on both sides of the tie, with both signs. A
/// block's first element sets its scale, which is 2^lowest in row 0 and doubles from row to row.
Generator codes_and_ties(const BlockFormat& format, int lowest) {
  return generate([=] WARPSMITH_HD(Element e) {
    const Minifloat element = format.element;
    const float scale = ldexpf(1, lowest + static_cast<int>(e.row()));
    if (e.column() % format.block == 0) return element.magnitude(element.largest_code) * scale;
    const Index turn = e.column() - e.column() / format.block - 1;
    const int code = static_cast<int>(turn / 8 % (element.largest_code + 1));
    const auto tie = static_cast<float>(element.magnitude(code) + element.magnitude(code + 1)) / 2;
    const double choices[] = {element.magnitude(code), tie, nextafterf(tie, 0),
                              nextafterf(tie, 512)};
    return (turn % 2 == 0 ? scale : -scale) * choices[turn / 2 % 4];
  });
}

void expect_quantized(Reference& ref, const BlockFormat format) {
  const auto x = ref.input<float>("a");
  const auto written = ref.output<int>("q");
  const float factor = format.is_mx() ? 1 : ref.scalar("sf_g");
  const ScaleGrid grid = coded_side(format).grid(ref);
  const float* largest = ref.fold(
      grid.rows * grid.blocks, format.block, 0.0F,
      [=] WARPSMITH_HD(Index block, Index e) { return fabsf(x[block * format.block + e]); },
      Larger{});
  ref.expect("scale", [=] WARPSMITH_HD(Index offset) {
    const Index block = grid.block_at(offset);
    return block < 0 ? 0 : format.scale_code(largest[block], factor);
  });
  // Where more than one code is right, the wanted one is whichever of them was written.
  ref.expect("q", [=] WARPSMITH_HD(Index i) {
    const Minifloat element = format.element;
    const Index first = i * format.per_byte();
    const float scale =
        format.scale(format.scale_code(largest[first / format.block], factor), factor);
    if (!(scale > 0)) return written[i];
    const double doubt = format.is_mx() ? 0 : 0x1p-21;  // Allows an approximate reciprocal.
    int byte = 0;
    for (int part = 0; part < format.per_byte(); ++part) {
      const float scaled = x[first + part] * (1 / scale);
      const int got = format.unpack(written[i], part);
      const bool right = element.value(got) == element.value(element.code(scaled * (1 - doubt))) ||
                         element.value(got) == element.value(element.code(scaled * (1 + doubt)));
      byte += (right ? got : element.code(scaled)) << (part * element.bits);
    }
    return byte;
  });
}

Problem quantize(const BlockFormat& format) {
  const bool mx = format.is_mx();
  const std::string rule =
      mx ? "s = max(E - " + std::to_string(format.element.top_exponent) +
               ", 0), with E the FP32 exponent field of the block's largest |x|. Scales are "
               "row-major."
         : std::string(
               "In FP32, with A the block's largest |x|: s = E4M3(sf_g * (A * (1 / 6))), "
               "and element = E2M1(x * (1 / (s * (1 / sf_g)))). At a tie either neighbour "
               "passes.") +
               kSwizzle;
  Problem problem = block_problem(
      format, "quantize",
      "Encodes a (m x k), rounding to nearest even and saturating. A zero may have either sign. " +
          rule);
  const QuantizedParameter coded = coded_side(format);
  problem.input("a", {"m", "k"}, uniform(-1, 1), mx ? DType::f32 : DType::f16);
  if (!mx) problem.scalar("sf_g");
  problem.output("q", coded.code_extents(), DType::u8)
      .output("scale", coded.scale_extents(), DType::u8)
      .reference([=](Reference& ref) { expect_quantized(ref, format); });

  const auto with = [](const Generator& a) { return Twist{{{"a", a}}}; };
  const int block = format.block;
  const Values some = case_of(format, 40, 9 * block);
  add_shapes(problem, format, with(varied_blocks(block, 1e-3F, 1)));
  problem.edge("zeros", some, with(sprinkled(varied_blocks(block, 1e-3F, 1), 0, 0.95F)))
      .edge("a wide range in each block", some, with(magnitudes(1e-7F, 1)))
      .strict("NaN and infinity", some, with(with_specials(uniform(-1, 1), 200)));
  if (mx) {
    const Index k = (format.element.largest_code * 8 / 31 + 2) * 32;
    return problem.edge("every code and tie", {20, k}, with(codes_and_ties(format, -10)))
        .edge("huge and tiny values", some, with(varied_blocks(block, 1e-33F, 3e38F)))
        .strict("the lowest scales", {12, k}, with(codes_and_ties(format, -132)))
        .strict("subnormals", some, with(varied_blocks(block, 1e-44F, 1e-35F)));
  }
  return problem.edge("every code and tie", {1.0, 18, 80}, with(codes_and_ties(format, -9)))
      .edge("scales that vanish or saturate", {1.5, 40, 144},
            with(varied_blocks(block, 1e-7F, 6e4F)))
      .strict("a huge factor", {3e38, 3, 32}, with(sprinkled(uniform(-1, 1), 0, 0.95F)));
}

Problem dequantize(const BlockFormat& format) {
  const bool mx = format.is_mx();
  const QuantizedParameter coded = coded_side(format);
  Problem problem = block_problem(
      format, "dequantize",
      std::string("Decodes q to m x k floats.") + (mx ? " Scales are row-major." : kSwizzle));
  coded.add_inputs(problem, false);
  problem.output("out", {"m", "k"}, DType::f32)
      .tolerance(1e-3, 1e-3)
      .reference([=](Reference& ref) {
        const QuantizedInput x(ref, coded);
        ref.expect("out", [=] WARPSMITH_HD(Index i) { return static_cast<float>(x[i]); });
      });

  // With no atol, E4M3's subnormals count.
  const Generator scales = mx ? coded.scales_between(30, 230) : coded.scales_between(0, 0x7e);
  add_shapes(problem, format, {{{"q", coded.any_codes()}, {"scale", scales}}, Tolerance{1e-3, 0}});
  const Generator by_column = generate([] WARPSMITH_HD(Element e) { return e.column(); });
  const Generator by_row([=](const Draw& draw) {
    const ScaleGrid grid = coded.grid(draw.sizes);
    fill_with(draw, [=] WARPSMITH_HD(Element e) { return grid.block_at(e.index) / grid.blocks; });
  });
  return problem.timed({case_of(format, 4096, 4096)})
      .strict("every code with every scale, exactly", case_of(format, 256, 256 * format.per_byte()),
              {{{"q", by_column}, {"scale", by_row}}, Tolerance{}});
}

}  // namespace

std::vector<Problem> quant_problems() {
  std::vector<Problem> problems;
  for (const BlockFormat& format : {kMxfp4, kMxfp8, kNvfp4}) {
    problems.push_back(quantize(format));
    problems.push_back(dequantize(format));
  }
  for (Problem& product : quant_product_problems()) problems.push_back(std::move(product));
  return problems;
}

}  // namespace warpsmith::detail
