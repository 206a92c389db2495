#include "judge/expected.hpp"

#include <set>
#include <utility>

#include "core/memory.hpp"
#include "judge/inspect.hpp"

namespace warpsmith::detail {

Expected::Expected(const ProblemData& problem, Sizes sizes, Space space)
    : m_problem(problem),
      m_sizes(std::move(sizes)),
      m_space(space),
      m_evaluating(problem.reference.on_device ? space : Space::host),
      m_staging(Space::host),
      m_wanted(space) {}

void Expected::reset(Arrays inputs, Arrays outputs, bool in_fp32) {
  m_inputs = std::move(inputs);
  m_outputs = std::move(outputs);
  m_in_fp32 = in_fp32;
  m_kept.clear();
}

void Expected::visit(const Visitor& visitor) {
  if (!m_kept.empty()) {
    for (const Piece& piece : m_kept) visitor(piece);
    return;
  }
  const bool staged = m_evaluating.space() != m_space;
  Evaluation evaluation{m_inputs, m_outputs, &m_evaluating, {}, m_in_fp32};
  std::vector<Buffer> copies;
  for (Arrays* arrays : {&evaluation.inputs, &evaluation.outputs}) {
    for (auto& [name, array] : *arrays) {
      if (staged) array = copies.emplace_back(copy_to(Space::host, array)).array();
    }
  }

  std::set<std::string> covered;
  std::vector<Piece> pieces;
  bool all_fit = true;
  evaluation.sink = [&](const std::string& name, const Wanted& wanted) {
    covered.insert(name);
    const Index size = m_outputs.at(name).size, most = m_space == Space::device ? 1 << 25 : 1 << 22;
    if (size == 0) return;
    // Of equal length, as each has a typical magnitude of its own.
    const Index parts = (size + most - 1) / most, length = (size + parts - 1) / parts;
    all_fit = all_fit && parts == 1;
    auto* const wants = m_wanted.take<Want>(length);
    auto* const made = staged ? m_staging.take<Want>(length) : wants;
    for (Index first = 0; first < size; first += length) {
      const Index count = std::min(length, size - first);
      wanted(first, count, made);
      if (staged) copy_bytes(wants, m_space, made, Space::host, count * sizeof(Want));
      visitor(pieces.emplace_back(Piece{name, first, count, wants}));
    }
  };
  for (Workspace* workspace : {&m_evaluating, &m_staging, &m_wanted}) workspace->rewind();
  Reference reference(m_sizes, evaluation);
  m_problem.reference.run(reference);
  for (const auto& output : m_outputs) {
    if (!covered.contains(output.first))
      fail(m_problem.name, ": the reference expects nothing of the output '", output.first, "'");
  }
  if (all_fit) m_kept = std::move(pieces);
}

void Expected::store() {
  visit([&](const Piece& piece) {
    detail::store(slice(m_outputs.at(piece.output), piece.first, piece.count), piece.wants);
  });
}

}  // namespace warpsmith::detail
