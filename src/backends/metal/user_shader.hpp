// The convention for a user's .metal file, which docs/metal.md describes. Parameter i of the op is
// bound to buffer i, and comments say what to launch:
//
//   // warpsmith: scratch(BYTES)
//   // warpsmith: launch KERNEL groups(X, Y, Z) threads(X, Y, Z)
#pragma once

#include <optional>

#include "backends/metal/formula.hpp"
#include "backends/metal/plan.hpp"
#include "backends/source_file.hpp"
#include "judge/arguments.hpp"

namespace warpsmith::detail::metal {

std::string stub_text(const ProblemData& problem, DType dtype);
bool is_stub(std::string_view text);

/// What a file's comments ask for. All faults in them stop with a build error that names the line.
class Recipe {
 public:
  /// `problem` must outlive it.
  Recipe(const SourceFile& source, const ProblemData& problem);

  Plan plan(const Arguments& given) const;

 private:
  struct Step {
    std::string place;  ///< "file:line".
    std::string kernel;
    std::vector<Formula> groups;
    std::vector<Formula> threads;
  };

  void read(std::string_view line, const std::string& place, const ProblemData& problem);

  std::vector<Step> m_steps;
  std::string m_scratch_place;
  Formula m_scratch;
};

}  // namespace warpsmith::detail::metal
