// Runs a problem's reference, and hands out what it wants of the outputs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

class Expected {
 public:
  /// Elements of one output, whose wanted values lie where the arrays do.
  struct Piece {
    std::string output;
    Index first;
    Index count;
    const Want* wants;
  };
  using Visitor = std::function<void(const Piece&)>;

  /// `problem` must outlive it. `space` holds the arrays.
  Expected(const ProblemData& problem, Sizes sizes, Space space);

  /// Takes the arrays of a new run.
  void reset(Arrays inputs, Arrays outputs, bool in_fp32 = false);
  /// In pieces, since all the values may not fit beside the arrays. Where they do, the reference
  /// runs only once after a reset.
  void visit(const Visitor& visitor);
  /// Writes the outputs, as a solution would.
  void store();

 private:
  const ProblemData& m_problem;
  Sizes m_sizes;
  Space m_space;
  Arrays m_inputs;
  Arrays m_outputs;
  bool m_in_fp32 = false;
  Workspace m_evaluating;
  Workspace m_staging;
  Workspace m_wanted;
  std::vector<Piece> m_kept;
};

}  // namespace warpsmith::detail
