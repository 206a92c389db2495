// The launcher as python/warpsmith/_aot/launcher.py calls it. Not part of the stable interface.
#include <algorithm>

#include "warpsmith/deploy/detail/c_status.hpp"
#include "warpsmith/deploy/detail/node.hpp"

namespace {

using warpsmith::deploy::Tensor;
using namespace warpsmith::deploy::detail;
using SharedProgram = std::shared_ptr<const Program>;

/// A node and its tensors' shapes, which Python keeps, so that a call has only addresses to pass.
struct Shaped {
  Node node;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

struct NamedNumber {
  const char* name;
  bool is_real;
  std::int64_t whole;
  double real;
};

warpsmith::deploy::Attributes as_attributes(std::span<const NamedNumber> numbers) {
  warpsmith::deploy::Attributes attributes;
  for (const NamedNumber& number : numbers) {
    attributes[number.name] = number.whole;
    if (number.is_real) attributes[number.name] = number.real;
  }
  return attributes;
}

template <class Work>
int with_node(const void* handle, const void* numbers, std::size_t count, Work work) {
  return c_status([&] {
    const SharedProgram& program = *static_cast<const SharedProgram*>(handle);
    named(program->bundle().name, [&] {
      work(Node(program, as_attributes({static_cast<const NamedNumber*>(numbers), count})));
    });
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* warpsmith_bundle_error() { return last_error().c_str(); }

int warpsmith_bundle_open(const std::byte* bytes, std::size_t size, void** program) {
  return c_status(
      [&] { *program = new SharedProgram(std::make_shared<Program>(std::span(bytes, size))); });
}

void warpsmith_bundle_close(void* program) { delete static_cast<SharedProgram*>(program); }

/// Fills in the outputs' dtypes and shapes, or if `run` is set computes them.
int warpsmith_bundle_call(const void* program, bool run, const Tensor* inputs, std::size_t n_inputs,
                          Tensor* outputs, std::size_t n_outputs, const void* numbers,
                          std::size_t n_numbers, CUstream_st* stream) {
  return with_node(program, numbers, n_numbers, [&](const Node& node) {
    if (run) return node.run({inputs, n_inputs}, {outputs, n_outputs}, nullptr, stream);
    const std::vector<Tensor> inferred = node.infer({inputs, n_inputs});
    std::copy_n(inferred.begin(), std::min(inferred.size(), n_outputs), outputs);
  });
}

/// `workspace` gets the bytes that a call needs on the current GPU.
int warpsmith_shaped_open(const void* program, const Tensor* inputs, std::size_t n_inputs,
                          const void* numbers, std::size_t n_numbers, void** shaped,
                          std::int64_t* workspace) {
  return with_node(program, numbers, n_numbers, [&](const Node& node) {
    Shaped made{node, {inputs, inputs + n_inputs}, node.infer({inputs, n_inputs})};
    for (Tensor& input : made.inputs) input.dtype = element_type(input.dtype).name;  // It lasts.
    *workspace =
        node.workspace_bytes({made.inputs, made.inputs, Ranges::constant(Numbers::sm_count())});
    *shaped = new Shaped(std::move(made));
  });
}

void warpsmith_shaped_close(void* shaped) { delete static_cast<Shaped*>(shaped); }

/// The addresses are of the inputs, the outputs, the workspace and the stream.
int warpsmith_shaped_run(const void* shaped, void* const* addresses) {
  return c_status([&] {
    const Shaped& self = *static_cast<const Shaped*>(shaped);
    std::vector<Tensor> inputs = self.inputs;
    std::vector<Tensor> outputs = self.outputs;
    for (Tensor& input : inputs) input.data = *addresses++;
    for (Tensor& output : outputs) output.data = *addresses++;
    named(self.node.program().bundle().name, [&] {
      self.node.run(inputs, outputs, addresses[0], static_cast<CUstream_st*>(addresses[1]));
    });
  });
}
}
#pragma GCC visibility pop
