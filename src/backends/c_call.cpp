#include "backends/c_call.hpp"

#include <ffi.h>

#include <vector>

namespace warpsmith::detail {

struct CCall::Frame {
  union Argument {
    const void* pointer;
    float real;
    Index whole;
  };

  std::vector<Argument> arguments;
  std::vector<void*> addresses;
  std::vector<ffi_type*> types;
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): ffi_prep_cif fills it in.
  ffi_cif interface{};
};

CCall::CCall(const ProblemData& problem, const Sizes& sizes,
             const std::function<const void*(const Parameter&)>& pointer_to)
    : m_frame(std::make_unique<Frame>()) {
  using Kind = Parameter::Kind;
  auto& [arguments, addresses, types, interface] = *m_frame;
  arguments.reserve(problem.parameters.size());
  for (const Parameter& parameter : problem.parameters) {
    Frame::Argument& argument = arguments.emplace_back();
    if (parameter.is_array() || parameter.kind == Kind::shape) {
      argument.pointer = pointer_to(parameter);
      types.push_back(&ffi_type_pointer);
    } else if (parameter.kind == Kind::scalar) {
      argument.real = sizes.scalar(parameter.name);
      types.push_back(&ffi_type_float);
    } else {
      // Always 64 bits, which a parameter declared as int also reads correctly.
      argument.whole = parameter.kind == Kind::rank ? std::ssize(sizes.shape(parameter.shape))
                                                    : sizes[parameter.name];
      types.push_back(&ffi_type_sint64);
    }
    addresses.push_back(&argument);
  }
  if (ffi_prep_cif(&interface, FFI_DEFAULT_ABI, types.size(), &ffi_type_void, types.data()) !=
      FFI_OK)
    fail("libffi cannot call a function with these parameters");
}

CCall::~CCall() = default;

void CCall::operator()(void* function) const {
  ffi_call(&m_frame->interface, FFI_FN(function), nullptr, m_frame->addresses.data());
}

}  // namespace warpsmith::detail
