#include "warpsmith/deploy/detail/node.hpp"

#include <algorithm>

#include "deploy/plan.hpp"

namespace warpsmith::deploy::detail {
namespace {

template <class Items, class Text>
std::string listed(const Items& items, Text text_of) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + std::string(text_of(item));
  return text;
}

std::string types_text(Node::Types types) {
  return "(" + listed(types, [](const ElementType* type) { return type->name; }) + ")";
}

std::span<const std::int64_t> shape_of(const Tensor& tensor) {
  if (tensor.rank < 0 || tensor.rank > kLargestRank)
    fail("a tensor has rank ", tensor.rank, ", but must have from 0 to ", kLargestRank);
  return std::span(tensor.shape).first(tensor.rank);
}

const ElementType& type_of(const Tensor& tensor) {
  return element_type(tensor.dtype != nullptr ? tensor.dtype : "");
}

std::string tensor_text(const Tensor& tensor) {
  const auto extent_text = [](std::int64_t extent) { return std::to_string(extent); };
  return type_of(tensor).name + ("[" + listed(shape_of(tensor), extent_text)) + "]";
}

void check_shape(const std::string& name, const Tensor& tensor) {
  named(name, [&] { return bytes_of(tensor); });
}

void check_data(const std::string& name, const Tensor& tensor) {
  if (tensor.data == nullptr && bytes_of(tensor) > 0) fail(name, " is null, but not empty");
}

}  // namespace

Tensor make_tensor(const void* data, const ElementType& type, std::span<const std::int64_t> shape) {
  Tensor tensor{const_cast<void*>(data), type.name, static_cast<int>(shape.size()), {}};
  std::copy_n(shape.begin(), shape_of(tensor).size(), tensor.shape);
  return tensor;
}

std::int64_t bytes_of(const Tensor& tensor) {
  Number bytes = type_of(tensor).size;
  for (const std::int64_t extent : shape_of(tensor)) {
    if (extent < 0) fail(tensor_text(tensor), " has a negative extent");
    bytes = Numbers::apply(Op::multiply, bytes, extent);
  }
  return as_whole(bytes);
}

std::string tensors_text(std::span<const Tensor> tensors) { return listed(tensors, tensor_text); }

const Interface& interface_of(const Program& program) {
  const std::optional<Interface>& node = program.bundle().node;
  if (!node) fail("the bundle has no inputs and outputs; compile it from a manifest with them");
  return *node;
}

Node::Node(std::shared_ptr<const Program> program, const Attributes& attributes)
    : m_program(std::move(program)) {
  const std::vector<Interface::Attribute>& known = interface().attributes;
  for (const auto& [name, value] : attributes) {
    if (std::ranges::count(known, name, &Interface::Attribute::name) == 0) {
      fail("it has no attribute '", name, "'; it has: ",
           known.empty() ? "none" : listed(known, [](const auto& one) { return one.name; }));
    }
  }
  for (const Interface::Attribute& attribute : known) {
    const auto given = attributes.find(attribute.name);
    const std::optional<Number> value =
        given != attributes.end() ? given->second : attribute.fallback;
    if (!value) fail("the attribute ", attribute.name, " is missing, and has no default");
    if (!attribute.real && std::holds_alternative<double>(*value))
      fail("the attribute ", attribute.name, " is a float, but must be an int");
    m_attributes.push_back(attribute.real ? as_real(*value) : *value);
  }
}

bool Node::accepts(Types first) const {
  return std::ranges::any_of(interface().types, [&](Types types) {
    return first.size() <= types.size() && std::ranges::equal(first, types.first(first.size()));
  });
}

int Node::variant_of(Types inputs) const {
  const Interface& node = interface();
  if (inputs.size() != node.inputs.size()) {
    fail("it was given ", inputs.size(), " inputs, but takes ", node.inputs.size(), ": ",
         listed(node.inputs, [](const auto& input) { return input.name; }));
  }
  const auto of_inputs = [&](Types types) { return types.first(inputs.size()); };
  for (int variant = 0; variant < std::ssize(node.types); ++variant) {
    if (std::ranges::equal(inputs, of_inputs(node.types[variant]))) return variant;
  }
  fail("the inputs are ", types_text(inputs), ", but must be one of ",
       listed(node.types, [&](Types types) { return types_text(of_inputs(types)); }));
}

Node::Types Node::output_types(Types inputs) const {
  return Types(interface().types[variant_of(inputs)]).subspan(inputs.size());
}

void Node::check_rank(int input, int rank) const {
  const auto& [name, least, most] = interface().inputs[input];
  if (rank < least || rank > most)
    fail(name, " has rank ", rank, ", but must have ", least, least < most ? " or more" : "");
}

int Node::variant_of(std::span<const Tensor> inputs) const {
  std::vector<const ElementType*> types;
  for (const Tensor& input : inputs) types.push_back(&type_of(input));
  return variant_of(types);
}

std::vector<Tensor> Node::infer(std::span<const Tensor> inputs) const {
  const Types types = interface().types[variant_of(inputs)];
  for (std::size_t i = 0; i < inputs.size(); ++i)
    check_shape(interface().inputs[i].name, inputs[i]);
  std::vector<Tensor> outputs;
  for (int i = 0; i < std::ssize(interface().outputs); ++i) {
    std::vector<std::int64_t> shape;
    for (const Number& extent : output_shape(i, Numbers{inputs})) shape.push_back(as_whole(extent));
    outputs.push_back(make_tensor(nullptr, *types[inputs.size() + i], shape));
    check_shape(interface().outputs[i].name, outputs.back());
  }
  return outputs;
}

std::int64_t Node::workspace_bytes(const Ranges& ranges) const {
  const int variant = variant_of(ranges.most);
  const Bundle& bundle = m_program->bundle();
  std::int64_t bytes = 0;
  for (const Plan& plan : bundle.plans) {
    if (plan.variant == variant)
      bytes = std::max(bytes, most_workspace(bundle, plan, ranges, m_attributes));
  }
  return bytes;
}

void Node::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* workspace,
               CUstream_st* stream) const {
  const Interface& node = interface();
  const std::vector<Tensor> wanted = infer(inputs);
  if (outputs.size() != wanted.size())
    fail("it was given ", outputs.size(), " outputs, but has ", wanted.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) check_data(node.inputs[i].name, inputs[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (&type_of(outputs[i]) != &type_of(wanted[i]) ||
        !std::ranges::equal(shape_of(outputs[i]), shape_of(wanted[i]))) {
      fail(node.outputs[i].name, " is ", tensor_text(outputs[i]), ", but must be ",
           tensor_text(wanted[i]));
    }
    check_data(node.outputs[i].name, outputs[i]);
  }
  run_plans(*m_program, variant_of(inputs), {inputs, outputs, m_attributes, workspace, stream});
}

}  // namespace warpsmith::deploy::detail
