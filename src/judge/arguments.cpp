#include "judge/arguments.hpp"

#include <algorithm>
#include <utility>

namespace warpsmith::detail {
namespace {

using Kind = Parameter::Kind;

/// A shape as the solution reads it, as bytes.
Buffer make_shape(const Parameter& parameter, const std::vector<Index>& extents, Space space) {
  const std::vector<int> narrow(extents.begin(), extents.end());
  Buffer shape(DType::u8, std::ssize(extents) * (parameter.wide ? 8 : 4), space);
  const void* values = parameter.wide ? static_cast<const void*>(extents.data()) : narrow.data();
  copy_bytes(shape.data(), space, values, Space::host, shape.size());
  return shape;
}

}  // namespace

Arguments::Arguments(const ProblemData& problem, Case test_case, const TrialSettings& settings,
                     Access access)
    : m_problem(problem),
      m_case(std::move(test_case)),
      m_settings(settings),
      m_shared(problem, m_case, settings, access.shared) {
  if (!access.direct) m_own.emplace(problem, m_case, settings);
  for (const Parameter& parameter : problem.parameters) {
    if (parameter.kind != Kind::shape) continue;
    const bool on_host = access.host_shapes || parameter.space == Space::host;
    m_shapes.emplace(parameter.name, make_shape(parameter, sizes().shape(parameter.name),
                                                on_host ? Space::host : settings.space));
  }
}

const Array& Arguments::array(const std::string& name) const {
  return m_shapes.contains(name) ? m_shapes.at(name).array() : arrays().at(name).array();
}

std::vector<Copy> Arguments::copies_back(Kind kind) const {
  std::vector<Copy> copies;
  for (const Parameter& parameter : m_problem.parameters) {
    if (parameter.kind != kind || !m_own) continue;
    const Array& from = m_own->at(parameter.name).whole();
    copies.push_back({m_shared.at(parameter.name).whole().data, from.data, from.bytes()});
  }
  return copies;
}

std::vector<Copy> Arguments::arriving() const {
  std::vector<Copy> copies;
  for (const Kind kind : {Kind::output, Kind::input}) {
    for (const Copy& back : copies_back(kind))
      copies.push_back({const_cast<void*>(back.from), back.to, back.bytes});
  }
  return copies;
}

std::vector<Copy> Arguments::results(const std::vector<const void*>& returned) const {
  if (returned.empty()) return copies_back(Kind::output);
  std::vector<Copy> copies;
  for (const Parameter& parameter : m_problem.parameters) {
    if (parameter.kind != Kind::output) continue;
    const void* const from = returned.at(copies.size());
    const GuardedArray &to = m_shared.at(parameter.name), &given = arrays().at(parameter.name);
    copies.push_back(from == given.array().data
                         ? Copy{to.whole().data, given.whole().data, to.whole().bytes()}
                         : Copy{to.array().data, from, to.array().bytes()});
  }
  return copies;
}

std::vector<Copy> Arguments::leftovers(const std::vector<std::string>& overwritten) const {
  std::vector<Copy> copies;
  for (const Parameter& parameter : m_problem.parameters) {
    if (parameter.kind != Kind::input || !m_own) continue;
    const GuardedArray& given = m_own->at(parameter.name);
    auto* const to = static_cast<char*>(m_shared.at(parameter.name).whole().data);
    const auto* const from = static_cast<const char*>(given.whole().data);
    if (std::ranges::count(overwritten, parameter.name) == 0) {
      copies.push_back({to, from, given.whole().bytes()});
      continue;
    }
    const std::size_t start = static_cast<const char*>(given.array().data) - from;
    const std::size_t end = start + given.array().bytes();
    copies.push_back({to, from, start});
    copies.push_back({to + end, from + end, given.whole().bytes() - end});
  }
  return copies;
}

}  // namespace warpsmith::detail
