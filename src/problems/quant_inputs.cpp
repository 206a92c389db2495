#include "problems/quant.hpp"

namespace warpsmith::detail {
namespace {

/// A block of random values, and its scale.
struct DrawnBlock {
  WARPSMITH_HD DrawnBlock(const BlockFormat& format, bool normal, Random random) {
    float largest = 0;
    for (int e = 0; e < format.block; ++e) {
      values[e] = normal ? random.normal(0, 1) : random.uniform(-1, 1);
      largest = fmaxf(largest, fabsf(values[e]));
    }
    scale = format.scale_code(largest, kUnitFactor);
  }

  float values[32];
  int scale;
};

Generator drawn_codes(const BlockFormat& of, bool normal) {
  return Generator([=](const Draw& draw) {
    const BlockFormat format = of;
    const bool is_normal = normal;
    const Array array = draw.array;
    const std::uint64_t seed = draw.seed;
    const int bytes = format.block / format.per_byte();
    const auto fill_block = [=] WARPSMITH_HD(Index b) {
      const DrawnBlock block(format, is_normal, Random(seed, b));
      const float scale = format.scale(block.scale, kUnitFactor);
      for (int i = 0; i < bytes; ++i) {
        int byte = 0;
        for (int part = 0; part < format.per_byte(); ++part) {
          const int code = format.element.code(block.values[i * format.per_byte() + part] / scale);
          byte += code << (part * format.element.bits);
        }
        array.set(b * bytes + i, byte);
      }
    };
    for_each(array.space, array.size / bytes, fill_block, format.block);
  });
}

Generator drawn_scales(const QuantizedParameter& parameter, bool normal) {
  return Generator([=](const Draw& draw) {
    const BlockFormat format = parameter.format;
    const ScaleGrid grid = parameter.grid(draw.sizes);
    const bool is_normal = normal;
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      return grid.block_at(e.index) < 0 ? 0 : DrawnBlock(format, is_normal, e.random).scale;
    });
  });
}

}  // namespace

Extents QuantizedParameter::code_extents() const {
  return [*this](const Sizes& sizes) {
    return std::vector{grid(sizes).rows, sizes["k"] / format.per_byte()};
  };
}

Extents QuantizedParameter::scale_extents() const {
  return [*this](const Sizes& sizes) {
    const ScaleGrid scales = grid(sizes);
    return swizzled ? std::vector{scales.bytes()} : std::vector{scales.rows, scales.blocks};
  };
}

void QuantizedParameter::add_inputs(Problem& problem, bool normal) const {
  // The blocks of such data nearly all have the same MX scale.
  const int usual = 126 - format.element.top_exponent;
  const Generator drawn = drawn_scales(*this, normal);
  const Generator scales =
      format.is_mx() && !normal ? alternating(drawn, scales_between(usual - 4, usual + 4)) : drawn;
  problem.input("q" + suffix, code_extents(), drawn_codes(format, normal), DType::u8)
      .input("scale" + suffix, scale_extents(), scales, DType::u8);
  if (!format.is_mx()) problem.scalar("sf_g" + suffix);
}

Generator QuantizedParameter::scales_between(int low, int high) const {
  return Generator([*this, low, high](const Draw& draw) {
    const ScaleGrid scales = grid(draw.sizes);
    const int least = low, most = high;
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      return scales.block_at(e.index) < 0 ? 0 : e.random.integer(least, most);
    });
  });
}

Generator QuantizedParameter::any_codes() const {
  if (format.element.bits == 4) return integers(0, 255);
  return generate([] WARPSMITH_HD(Element e) {
    const Index magnitude = e.random.integer(0, 0x7e);
    return magnitude + 0x80 * e.random.integer(0, 1);
  });
}

Problem block_problem(const BlockFormat& format, const std::string& verb, const std::string& text) {
  const char* elements = format.element.bits == 4
                             ? " Elements are E2M1, two in a byte, the first in its low half."
                             : " Elements are E4M3.";
  const char* scales =
      format.is_mx()
          ? " Each 32 of a row share an E8M0 scale s: value = element * 2^(s - 127)."
          : " Each 16 of a row share an E4M3 scale s: value = element * (s * (1 / sf_g)).";
  Problem problem(format.name() + "-" + verb, "quant");
  problem.describe(text + elements + scales)
      .require([block = format.block](const Sizes& sizes) { return sizes["k"] % block == 0; },
               "k must be a multiple of " + std::to_string(format.block));
  return problem;
}

}  // namespace warpsmith::detail
