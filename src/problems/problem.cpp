// The builder behind warpsmith/problem.hpp.
#include "warpsmith/problem.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace warpsmith {
namespace {

using Kind = detail::Parameter::Kind;
using detail::fail;

std::string checked_slug(std::string name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789-";
  if (name.empty() || name[0] == '-' || name.find_first_not_of(kAllowed) != std::string::npos) {
    fail("problem: the name '", name, "' must be lower-case letters, digits and inner hyphens");
  }
  return name;
}

bool is_identifier(const std::string& name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

/// `value` in the form that `parameter` takes, if it can be that.
std::optional<Value> converted(const detail::Parameter& parameter, const Value& value) {
  const auto* whole = std::get_if<Index>(&value.held);
  if (parameter.kind == Kind::scalar) {
    if (whole != nullptr) return Value(static_cast<double>(*whole));
    const auto* real = std::get_if<double>(&value.held);
    if (real != nullptr && !std::isfinite(*real))
      fail("problem: the scalar '", parameter.name, "' is ", *real, ", but must be finite");
    if (real != nullptr) return value;
  } else if (parameter.kind == Kind::shape) {
    if (whole != nullptr) return Value(std::vector{*whole});
    if (std::holds_alternative<std::vector<Index>>(value.held)) return value;
  } else if (whole != nullptr) {
    return value;
  }
  return std::nullopt;
}

template <class T>
const T& held_as(const Sizes& sizes, std::string_view name, const char* kind) {
  const T* value = std::get_if<T>(&sizes.at(name).held);
  if (value == nullptr) fail("the problem uses '", name, "' as ", kind, ", which it is not");
  return *value;
}

}  // namespace

Index Sizes::operator[](std::string_view name) const {
  return held_as<Index>(*this, name, "a whole number");
}

float Sizes::scalar(std::string_view name) const {
  return static_cast<float>(held_as<double>(*this, name, "a scalar"));
}

const std::vector<Index>& Sizes::shape(std::string_view name) const {
  return held_as<std::vector<Index>>(*this, name, "a shape");
}

const Value& Sizes::at(std::string_view name) const {
  for (const auto& [key, value] : m_values) {
    if (key == name) return value;
  }
  fail("the problem uses '", name, "', but its values are ", text());
}

void Sizes::set(std::string_view name, Value value) {
  const auto found = std::ranges::find(m_values, name, &std::pair<std::string, Value>::first);
  if (found == m_values.end()) {
    m_values.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

std::string Sizes::text() const {
  std::vector<std::string> parts;
  for (const auto& [name, value] : m_values) {
    if (const auto* whole = std::get_if<Index>(&value.held)) {
      parts.push_back(fmt::format("{}={}", name, *whole));
    } else if (const auto* real = std::get_if<double>(&value.held)) {
      parts.push_back(fmt::format("{}={}", name, *real));
    } else {
      parts.push_back(fmt::format("{}={}", name, fmt::join(shape(name), "x")));
    }
  }
  return fmt::to_string(fmt::join(parts, ","));
}

std::vector<Index> Extents::operator()(const Sizes& sizes) const {
  if (m_function) return m_function(sizes);
  std::vector<Index> extents;
  for (const std::string& name : m_names) {
    if (const auto* shape = std::get_if<std::vector<Index>>(&sizes.at(name).held)) {
      extents.insert(extents.end(), shape->begin(), shape->end());
    } else {
      extents.push_back(sizes[name]);
    }
  }
  return extents;
}

Problem::Problem(std::string name, std::string family)
    : m_data{.name = checked_slug(std::move(name)), .family = checked_slug(std::move(family))} {}

Problem& Problem::describe(std::string text) {
  m_data.description = std::move(text);
  return *this;
}

Problem& Problem::add(detail::Parameter parameter) {
  const std::string& name = parameter.name;
  if (!is_identifier(name))
    fail(m_data.name, ": the parameter name '", name, "' is no C identifier");
  if (!m_data.cases.empty())
    fail(m_data.name, ": the parameter '", name, "' must come before the cases");
  for (const detail::Parameter& earlier : m_data.parameters) {
    if (earlier.name == name) fail(m_data.name, ": two parameters are named '", name, "'");
    if (earlier.name == parameter.shape) parameter.wide = earlier.wide;
  }
  m_data.parameters.push_back(std::move(parameter));
  return *this;
}

Problem& Problem::input(std::string name, Extents extents, Generator generator,
                        std::optional<DType> dtype) {
  return add({Kind::input, std::move(name), std::move(extents), std::move(generator), dtype});
}

Problem& Problem::output(std::string name, Extents extents, std::optional<DType> dtype) {
  return add({Kind::output, std::move(name), std::move(extents), {}, dtype});
}

Problem& Problem::in_place(std::string name, Extents extents, Generator generator,
                           std::optional<DType> dtype) {
  add({Kind::output, std::move(name), std::move(extents), std::move(generator), dtype});
  m_data.parameters.back().in_place = true;
  return *this;
}

Problem& Problem::size(std::string name) { return add({Kind::size, std::move(name)}); }
Problem& Problem::integer(std::string name, bool wide) {
  return add({.kind = Kind::integer, .name = std::move(name), .wide = wide});
}
Problem& Problem::scalar(std::string name) { return add({Kind::scalar, std::move(name)}); }

Problem& Problem::shape(std::string name, Space space, bool wide) {
  for (detail::Parameter& earlier : m_data.parameters) {
    if (earlier.shape == name) earlier.wide = wide;
  }
  return add({.kind = Kind::shape, .name = std::move(name), .space = space, .wide = wide});
}

Problem& Problem::rank(std::string name, std::string shape) {
  return add({.kind = Kind::rank, .name = std::move(name), .shape = std::move(shape)});
}

Problem& Problem::axis(std::string name, std::string shape) {
  return add({.kind = Kind::axis, .name = std::move(name), .shape = std::move(shape)});
}

Problem& Problem::require(std::function<bool(const Sizes&)> holds, std::string text) {
  m_data.requirements.push_back({std::move(holds), std::move(text)});
  return *this;
}

Problem& Problem::add(detail::Case::Kind kind, std::string note, const Values& values,
                      Twist twist) {
  const auto wanted = std::ranges::count_if(m_data.parameters, &detail::Parameter::has_value);
  if (std::ssize(values) != wanted) {
    fail(m_data.name, ": a case has ", values.size(), " values, but the parameters take ", wanted);
  }
  Sizes sizes;
  auto next = values.begin();
  for (const detail::Parameter& parameter : m_data.parameters) {
    if (!parameter.has_value()) continue;
    const std::optional<Value> value = converted(parameter, *next++);
    if (!value) fail(m_data.name, ": a case gives '", parameter.name, "' the wrong kind of value");
    sizes.set(parameter.name, *value);
  }
  for (const auto& entry : twist.inputs) {
    const auto found = std::ranges::find(m_data.parameters, entry.first, &detail::Parameter::name);
    if (found == m_data.parameters.end() || !found->is_read()) {
      fail(m_data.name, ": the case '", note, "' fills '", entry.first, "', which is no input");
    }
  }
  m_data.cases.push_back({kind, std::move(note), std::move(sizes), std::move(twist)});
  return *this;
}

Problem& Problem::timed(const std::vector<Values>& cases) {
  for (const Values& values : cases) timed("", values, {});
  return *this;
}

Problem& Problem::timed(std::string note, const Values& values, Twist twist) {
  return add(detail::Case::Kind::timed, std::move(note), values, std::move(twist));
}

Problem& Problem::also_timed(std::string note, const Values& values, Twist twist) {
  timed(std::move(note), values, std::move(twist));
  m_data.cases.back().added = true;
  return *this;
}

Problem& Problem::edge(std::string note, const Values& values, Twist twist) {
  return add(detail::Case::Kind::edge, std::move(note), values, std::move(twist));
}

Problem& Problem::strict(std::string note, const Values& values, Twist twist) {
  return add(detail::Case::Kind::strict, std::move(note), values, std::move(twist));
}

Problem& Problem::misaligned(const Values& values, const Twist& twist) {
  std::vector<std::string> all;
  for (const detail::Parameter& parameter : m_data.parameters) {
    if (!parameter.is_array()) continue;
    edge("misaligned " + parameter.name, values, twist);
    m_data.cases.back().misaligned = {parameter.name};
    all.push_back(parameter.name);
  }
  edge("all misaligned", values, twist);
  m_data.cases.back().misaligned = all;
  return *this;
}

Problem& Problem::tolerance(double rtol, double atol) {
  if (!(rtol >= 0 && atol >= 0))
    fail(m_data.name, ": the tolerances are ", rtol, " and ", atol, ", but must be 0 or more");
  m_data.tolerance = {rtol, atol};
  return *this;
}

Problem& Problem::atol_at_most(std::function<double(const Sizes&)> limit) {
  m_data.atol_limit = std::move(limit);
  return *this;
}

Problem& Problem::rtol_at_most(double limit) {
  m_data.rtol_limit = limit;
  return *this;
}

Problem& Problem::measure_precision() {
  m_data.measures_precision = true;
  return *this;
}

Problem& Problem::passes(double count) {
  m_data.passes = count;
  return *this;
}

Problem& Problem::host_reference(std::function<void(Reference&)> function) {
  m_data.reference = {std::move(function), false};
  return *this;
}

Problem& Problem::bytes(std::function<double(const Sizes&)> count) {
  m_data.bytes = std::move(count);
  return *this;
}

Problem& Problem::flops(std::function<double(const Sizes&)> count, bool narrow) {
  if (narrow) passes(0.5);
  m_data.flops = std::move(count);
  return *this;
}

}  // namespace warpsmith
