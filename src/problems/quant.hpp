// The block-scaled formats as their specifications word them, and inputs in those formats.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "problems/families.hpp"

namespace warpsmith::detail {

/// A float of a few bits, with subnormals and no infinity.
struct Minifloat {
  WARPSMITH_HD int sign_bit() const { return 1 << (bits - 1); }

  /// Of a code without its sign. It goes on past the largest code.
  WARPSMITH_HD double magnitude(int code) const {
    const int exponent = code >> fraction_bits, fraction = code % (1 << fraction_bits);
    const int steps =
        exponent == 0 ? fraction : (fraction + (1 << fraction_bits)) << (exponent - 1);
    return steps * smallest;
  }

  WARPSMITH_HD double value(int code) const {
    const int rest = code & (sign_bit() - 1);
    if (rest > largest_code) return NAN;
    return code == rest ? magnitude(rest) : -magnitude(rest);
  }

  /// Rounds to nearest with ties to even, and saturates.
  WARPSMITH_HD int code(double x) const {
    // Each binade past the first doubles the step between codes.
    double steps = fmin(fabs(x), magnitude(largest_code)) / smallest;
    int skipped = 0;
    for (; steps >= 2 << fraction_bits; steps /= 2) skipped += 1 << fraction_bits;
    return (std::signbit(x) ? sign_bit() : 0) + skipped + static_cast<int>(rint(steps));
  }

  int bits;
  int fraction_bits;
  int largest_code;
  int top_exponent;
  double smallest;
};

inline constexpr Minifloat kE2M1{4, 1, 0x7, 2, 0x1p-1};
inline constexpr Minifloat kE4M3{8, 3, 0x7e, 8, 0x1p-9};

struct BlockFormat {
  WARPSMITH_HD bool is_mx() const { return block == 32; }
  WARPSMITH_HD int per_byte() const { return 8 / element.bits; }

  /// Code `part` of a byte.
  WARPSMITH_HD int unpack(int byte, Index part) const {
    return (byte >> (part * element.bits)) % (1 << element.bits);
  }

  /// The scale of a block whose largest magnitude is `largest`. MX ignores `factor`.
  WARPSMITH_HD int scale_code(float largest, float factor) const {
    if (!std::isfinite(largest)) return is_mx() ? 255 : 0x7f;
    if (largest == 0) return 0;
    if (!is_mx()) return e4m3.code(factor * (largest * (1.0F / 6)));
    const int code = ilogbf(largest) + 127 - element.top_exponent;
    return code < 0 ? 0 : code;
  }

  WARPSMITH_HD float scale(int code, float factor) const {
    if (!is_mx()) return static_cast<float>(e4m3.value(code)) * (1 / factor);
    return code == 255 ? NAN : ldexpf(1, code - 127);
  }

  std::string name() const { return is_mx() ? "mxfp" + std::to_string(element.bits) : "nvfp4"; }

  Minifloat element;
  int block;
  Minifloat e4m3 = kE4M3;  // A copy, as the GPU cannot read the constant.
};

inline constexpr BlockFormat kMxfp4{kE2M1, 32};
inline constexpr BlockFormat kMxfp8{kE4M3, 32};
inline constexpr BlockFormat kNvfp4{kE2M1, 16};

/// NVFP4's factor for a tensor whose largest magnitude is 1.
inline constexpr float kUnitFactor = 6 * 448;

/// Where a matrix's scales lie.
struct ScaleGrid {
  WARPSMITH_HD Index tiles_across() const { return (blocks + 3) / 4; }
  Index bytes() const {
    return swizzled ? (rows + 127) / 128 * tiles_across() * 512 : rows * blocks;
  }

  WARPSMITH_HD Index offset(Index r, Index c) const {
    if (!swizzled) return r * blocks + c;
    return (r / 128 * tiles_across() + c / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4;
  }

  /// The block, counted along rows, whose scale is at `offset`; -1 for padding.
  WARPSMITH_HD Index block_at(Index offset) const {
    if (!swizzled) return offset;
    const Index tile = offset / 512;
    const Index r = tile / tiles_across() * 128 + offset % 16 / 4 * 32 + offset % 512 / 16;
    const Index c = tile % tiles_across() * 4 + offset % 4;
    return r < rows && c < blocks ? r * blocks + c : -1;
  }

  Index rows;
  Index blocks;
  bool swizzled;
};

/// A quantized matrix of "k" columns among a problem's parameters.
struct QuantizedParameter {
  ScaleGrid grid(const Sizes& sizes) const {
    return {rows == nullptr ? 1 : sizes[rows], sizes["k"] / format.block, swizzled};
  }

  Extents code_extents() const;
  Extents scale_extents() const;

  /// Declares the two inputs, distributed as those of quantized U(-1, 1) or N(0, 1).
  void add_inputs(Problem& problem, bool normal) const;
  /// Scales from `low` to `high`.
  Generator scales_between(int low, int high) const;
  /// Any code but NaN.
  Generator any_codes() const;

  BlockFormat format;
  bool swizzled;
  const char* rows;    ///< The name of a size, or null for one row.
  std::string suffix;  ///< Of the names "q", "scale" and "sf_g".
};

/// Reads a quantized input in a reference.
struct QuantizedInput {
  QuantizedInput(const Reference& ref, const QuantizedParameter& parameter)
      : format(parameter.format),
        grid(parameter.grid(ref)),
        codes(ref.input<int>("q" + parameter.suffix)),
        scales(ref.input<int>("scale" + parameter.suffix)),
        factor(format.is_mx() ? 1 : ref.scalar("sf_g" + parameter.suffix)) {}

  /// Element i, counted along rows. The product is exact, even where FP32 cannot hold it.
  WARPSMITH_HD double operator[](Index i) const {
    const Index block = i / format.block;
    const int scale = scales[grid.offset(block / grid.blocks, block % grid.blocks)];
    const int code = format.unpack(codes[i / format.per_byte()], i % format.per_byte());
    return format.element.value(code) * format.scale(scale, factor);
  }

  BlockFormat format;
  ScaleGrid grid;
  Input<int> codes;
  Input<int> scales;
  float factor;
};

/// A problem of the family whose "k" must be whole blocks. Its description ends with the format's.
Problem block_problem(const BlockFormat& format, const std::string& verb, const std::string& text);

std::vector<Problem> quant_product_problems();

}  // namespace warpsmith::detail
