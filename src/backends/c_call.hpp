// The arguments of one case, for a C function that has its problem's signature.
#pragma once

#include <functional>
#include <memory>

#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

class CCall {
 public:
  /// `pointer_to` gives the address of each array and shape.
  CCall(const ProblemData& problem, const Sizes& sizes,
        const std::function<const void*(const Parameter&)>& pointer_to);
  ~CCall();

  void operator()(void* function) const;

 private:
  struct Frame;
  std::unique_ptr<Frame> m_frame;
};

}  // namespace warpsmith::detail
