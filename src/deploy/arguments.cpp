#include "deploy/arguments.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "warpsmith/problem/array.hpp"

namespace warpsmith::deploy::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

using Kind = ElementType::Kind;

std::uint64_t encode_real(const Formal& formal, double value) {
  const std::string_view type = formal.type->name;
  if (type == "fp64") return std::bit_cast<std::uint64_t>(value);
  const DType dtype = type == "fp32" ? DType::f32 : type == "fp16" ? DType::f16 : DType::bf16;
  std::uint64_t bits = 0;
  const Array narrowed{&bits, 1, dtype};
  narrowed.set(0, value);
  if (std::isfinite(value) && !std::isfinite(narrowed.get(0)))
    fail(formal.name, " is ", value, ", which does not fit ", type);
  return bits;
}

std::uint64_t encode_whole(const Formal& formal, auto value) {
  const int bits = formal.type->kind == Kind::boolean ? 1 : 8 * formal.type->size;
  const __int128 count = __int128{1} << bits;
  const __int128 lowest = formal.type->kind == Kind::whole ? -count / 2 : 0;
  if (value < lowest || value >= lowest + count)
    fail(formal.name, " is ", value, ", which does not fit ", formal.type->name);
  return static_cast<std::uint64_t>(value);
}

Number as_number(const Argument& argument) {
  if (const auto* real = std::get_if<double>(&argument.value)) return *real;
  if (const auto* whole = std::get_if<std::int64_t>(&argument.value)) return *whole;
  const auto* natural = std::get_if<std::uint64_t>(&argument.value);
  return static_cast<std::int64_t>(natural != nullptr ? std::min<std::uint64_t>(*natural, INT64_MAX)
                                                      : 0);
}

}  // namespace

std::uint64_t encode(const Formal& formal, const Argument& argument) {
  const ElementType& type = *formal.type;
  const auto* pointer = std::get_if<const void*>(&argument.value);
  if (formal.pointer != (pointer != nullptr)) {
    fail(formal.name, " is a ", formal.pointer ? "number" : "pointer", ", but must be ",
         formal.pointer ? "*" : "", type.name);
  }
  if (pointer != nullptr) {
    const auto address = reinterpret_cast<std::uintptr_t>(*pointer);
    if (address % type.size != 0)
      fail(formal.name, " is at ", *pointer, ", which is not aligned for ", type.name);
    return address;
  }
  if (const auto* real = std::get_if<double>(&argument.value)) {
    if (type.kind != Kind::real)
      fail(formal.name, " is the float ", *real, ", but must be ", type.name);
    return encode_real(formal, *real);
  }
  const auto encode_number = [&](auto whole) {
    return type.kind == Kind::real ? encode_real(formal, static_cast<double>(whole))
                                   : encode_whole(formal, whole);
  };
  const auto* whole = std::get_if<std::int64_t>(&argument.value);
  return whole != nullptr ? encode_number(*whole)
                          : encode_number(std::get<std::uint64_t>(argument.value));
}

std::optional<std::string> misfit(const Image& image, std::span<const Argument> arguments) {
  if (arguments.size() != image.arguments.size())
    fail("it takes ", image.arguments.size(), " arguments, but was given ", arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Formal& formal = image.arguments[i];
    if (formal.hint == 0) continue;
    const std::uint64_t bits = encode(formal, arguments[i]);
    if (formal.hint == 1 && bits != 1) return formal.name + " must be 1";
    if (bits % formal.hint != 0)
      return formal.name + " must be a multiple of " + std::to_string(formal.hint);
  }
  if (image.assumptions.empty()) return std::nullopt;
  std::vector<Number> numbers;
  numbers.reserve(arguments.size());
  for (const Argument& argument : arguments) numbers.push_back(as_number(argument));
  for (const Condition& condition : image.assumptions) {
    if (as_whole(evaluate(condition.holds, Numbers{}, numbers)) != 0) continue;
    std::string text = "it needs " + condition.text;
    for (const Step& step : condition.holds) {
      if (step.op != Op::attribute) continue;
      std::ostringstream value;
      std::visit([&](auto number) { value << number; }, numbers[step.index]);
      return text + ", but " + image.arguments[step.index].name + " is " + value.str();
    }
    return text;
  }
  return std::nullopt;
}

}  // namespace warpsmith::deploy::detail
