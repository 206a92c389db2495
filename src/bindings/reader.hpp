// Turns a Call into the parameters of a C++ op, whose own signature says what comes next.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>

#include "bindings/call.hpp"
#include "warpsmith/ops/attention.hpp"
#include "warpsmith/ops/elementwise.hpp"
#include "warpsmith/ops/matmul.hpp"
#include "warpsmith/ops/perception.hpp"
#include "warpsmith/ops/quant.hpp"
#include "warpsmith/ops/rowwise.hpp"

namespace warpsmith::detail::bindings {

template <class T>
constexpr ElementType element_type() {
  if constexpr (std::is_same_v<T, __half>) {
    return {kDLFloat, 16};
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return {kDLBfloat, 16};
  } else if constexpr (std::is_same_v<T, bool>) {
    return {kDLBool, 8};
  } else if constexpr (std::is_same_v<T, float>) {
    return {kDLFloat, 32};
  } else {
    return {std::is_signed_v<T> ? kDLInt : kDLUInt, 8 * sizeof(T)};
  }
}

template <class... Parts>
[[noreturn]] void fail_type(const Call& call, const Parts&... parts) {
  std::ostringstream message;
  ((message << call.signature.op << ": ") << ... << parts);
  throw TypeError(message.str());
}

/// A view of constants takes the next input, and any other view the next output. The one option
/// that an op may have, its arithmetic or its scales' layout, is its last input.
class Reader {
 public:
  explicit Reader(const Call& call) : m_call(call) {}

  template <class T>
  T read() {
    return next(Tag<T>{});
  }

 private:
  template <class T>
  using Tag = std::type_identity<T>;

  const Value& peek() const { return m_call.inputs[std::min(m_input, m_call.inputs.size() - 1)]; }
  const std::string& last_name() const { return m_call.signature.parameters.at(m_input - 1); }

  template <class T>
  const T& take(const char* wanted) {
    const T* value = m_input < m_call.inputs.size() ? std::get_if<T>(&peek()) : nullptr;
    ++m_input;
    if (value == nullptr) fail_type(m_call, last_name(), " must be ", wanted);
    return *value;
  }

  bool option() const { return std::get<bool>(m_call.inputs.back()); }

  template <class T>
  Strided<T> typed(const Array& array, std::string_view name) const {
    constexpr ElementType kWanted = element_type<std::remove_const_t<T>>();
    if (array.type != kWanted) {
      fail_type(m_call, name, " has dtype ", array.type.name(), ", but must be ", kWanted.name());
    }
    Strided<T> view(static_cast<T*>(array.data), array.shape);
    view.strides = array.strides;
    return view;
  }

  template <class T>
  View<T> next(Tag<View<T>>) {
    const auto array = read<Strided<T>>();
    if (!array.is_dense()) {
      fail(m_call.signature.op, ": ", std::is_const_v<T> ? last_name() : "the output",
           " has strides that are not dense and row-major");
    }
    return {array.data, array.shape};
  }

  template <class T>
  Strided<T> next(Tag<Strided<T>>) {
    if constexpr (std::is_const_v<T>) {
      const auto& array = take<Array>("an array");
      return typed<T>(array, last_name());
    } else {
      if (m_output == m_call.outputs.size()) fail_type(m_call, "an output is missing");
      return typed<T>(m_call.outputs[m_output++], "the output");
    }
  }

  template <class T>
  std::optional<T> next(Tag<std::optional<T>>) {
    if (!std::holds_alternative<None>(peek())) return read<T>();
    ++m_input;
    return std::nullopt;
  }

  template <class T>
  OptionalView<T> next(Tag<OptionalView<T>>) {
    const auto view = read<std::optional<View<const T>>>();
    return view ? OptionalView<T>(*view) : std::nullopt;
  }

  GeluApproximation next(Tag<GeluApproximation>) {
    const auto& name = take<std::string>("a str");
    if (name != "none" && name != "tanh")
      fail(m_call.signature.op, ": approximate is '", name, "', but must be 'none' or 'tanh'");
    return name == "tanh" ? GeluApproximation::tanh : GeluApproximation::none;
  }

  template <std::integral Integer>
  Integer next(Tag<Integer>) {
    const auto narrow = [this](auto value) {
      if (!std::in_range<Integer>(value)) {
        fail(m_call.signature.op, ": ", last_name(), " is ", value, ", but must be from ",
             std::numeric_limits<Integer>::min(), " to ", std::numeric_limits<Integer>::max());
      }
      return static_cast<Integer>(value);
    };
    if (std::holds_alternative<std::uint64_t>(peek())) return narrow(take<std::uint64_t>("an int"));
    return narrow(take<std::int64_t>("an int"));
  }

  float next(Tag<float>) {
    if (std::holds_alternative<std::int64_t>(peek())) return take<std::int64_t>("a float");
    const double value = take<double>("a float");
    if (std::isfinite(value) && std::isinf(static_cast<float>(value))) {
      fail(m_call.signature.op, ": ", last_name(), " is ", value, ", which is past FP32's range");
    }
    return static_cast<float>(value);
  }

  template <class T>
  AttentionOptions<T> next(Tag<AttentionOptions<T>>) {
    AttentionOptions<T> options{.causal = take<bool>("a bool")};
    const auto* const mask = std::get_if<Array>(&peek());
    if (mask != nullptr && mask->type == element_type<bool>()) {
      options.mask = read<Strided<const bool>>();
    } else {
      options.bias = read<std::optional<Strided<const T>>>();
    }
    options.scale = read<std::optional<float>>();
    options.lengths = read<std::optional<Strided<const int>>>();
    return options;
  }

  AttentionGradients next(Tag<AttentionGradients>) {
    AttentionGradients gradients{read<Strided<float>>(), read<Strided<float>>(),
                                 read<Strided<float>>()};
    if (m_output < m_call.outputs.size()) gradients.scores = read<View<float>>();
    return gradients;
  }

  cudaStream_t next(Tag<cudaStream_t>) const { return m_call.stream; }

  ProductOptions next(Tag<ProductOptions>) const {
    return {m_call.stream, option() ? Arithmetic::plain : Arithmetic::fastest};
  }

  template <class Byte>
  Quantized<Byte> next(Tag<Quantized<Byte>>) {
    return {read<View<Byte>>(), read<View<Byte>>(),
            option() ? ScaleLayout::swizzled : ScaleLayout::row_major};
  }

  template <class Rank>
  BevRanks<Rank> next(Tag<BevRanks<Rank>>) {
    using Ranks = View<const Rank>;
    return {read<Ranks>(), read<Ranks>(), read<Ranks>(), read<Ranks>(), read<Ranks>()};
  }

  const Call& m_call;
  std::size_t m_input = 0;
  std::size_t m_output = 0;
};

template <class... Parameters>
Kernel kernel_of(void (*op)(Parameters...)) {
  return [op](const Call& call) {
    Reader reader(call);
    // Braces, because they are evaluated from left to right.
    std::apply(op, std::tuple{reader.read<std::decay_t<Parameters>>()...});
  };
}

}  // namespace warpsmith::detail::bindings
