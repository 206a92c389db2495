// The ops by name. python/warpsmith/_ops gives each its Python signature and its outputs' shapes.
#include <map>

#include "bindings/reader.hpp"
#include "warpsmith/ops.hpp"

namespace warpsmith::detail::bindings {
namespace {

/// Stands for the first output where an input's position is asked for.
constexpr int kOutput = -1;

/// The kernel whose element type is that of the array at `position`.
Kernel by_type(int position, std::vector<std::pair<ElementType, Kernel>> choices) {
  return [position, choices = std::move(choices)](const Call& call) {
    const bool output = position == kOutput;
    const Array& array = output ? call.outputs.front() : std::get<Array>(call.inputs[position]);
    for (const auto& [type, kernel] : choices) {
      if (type == array.type) return kernel(call);
    }
    std::string accepted = choices.front().first.name();
    for (std::size_t i = 1; i < choices.size(); ++i) {
      accepted += (i + 1 < choices.size() ? ", " : " or ") + choices[i].first.name();
    }
    fail_type(call, output ? "the output" : call.signature.parameters[position], " has dtype ",
              array.type.name(), ", but must be ", accepted);
  };
}

template <class F32, class F16, class Bf16>
Kernel floating(int position, F32* f32, F16* f16, Bf16* bf16) {
  return by_type(position, {{element_type<float>(), kernel_of(f32)},
                            {element_type<__half>(), kernel_of(f16)},
                            {element_type<__nv_bfloat16>(), kernel_of(bf16)}});
}

/// For an op of an array and then an axis, which Python may count from the end.
Kernel along_axis(Kernel kernel) {
  return [kernel = std::move(kernel)](const Call& call) {
    const int rank = std::get<Array>(call.inputs[0]).shape.rank();
    const auto* const axis = std::get_if<std::int64_t>(&call.inputs[1]);
    if (axis == nullptr || *axis >= 0 || *axis < -rank) return kernel(call);
    std::vector<Value> inputs(call.inputs.begin(), call.inputs.end());
    inputs[1] = *axis + rank;
    kernel({call.signature, inputs, call.outputs, call.device, call.stream});
  };
}

template <class Rank>
std::pair<ElementType, Kernel> bev_pool_with() {
  return {element_type<Rank>(), floating(0, bev_pool_v2<float, Rank>, bev_pool_v2<__half, Rank>,
                                         bev_pool_v2<__nv_bfloat16, Rank>)};
}

// The overloads that take every argument.
template <class T>
constexpr void (*kGelu)(In<T>, GeluApproximation, View<T>, cudaStream_t) = gelu<T>;
template <class T>
constexpr void (*kRmsNorm)(In<T>, float, OptionalIn<T>, View<T>, cudaStream_t) = rms_norm<T>;
template <class T>
constexpr void (*kAttention)(StridedIn<T>, StridedIn<T>, StridedIn<T>, const AttentionOptions<T>&,
                             Strided<T>, cudaStream_t) = scaled_dot_attention<T>;

using Table = std::map<std::string_view, Kernel>;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name functions and templates.
#define FIXED(op) table[#op] = kernel_of(op)
#define FLOATING(op) table[#op] = floating(0, op<float>, op<__half>, op<__nv_bfloat16>)
#define LISTED(op, ...) FLOATING(op);
#define FROM_FLOATING(op) \
  table[#op] = floating(0, op<const float>, op<const __half>, op<const __nv_bfloat16>)
#define TO_FLOATING(op) table[#op] = floating(kOutput, op<float>, op<__half>, op<__nv_bfloat16>)
// NOLINTEND(bugprone-macro-parentheses)

Table make_table() {
  Table table;

  WARPSMITH_UNARY_OPS(LISTED)
  WARPSMITH_SCALAR_OPS(LISTED)
  WARPSMITH_BINARY_OPS(LISTED)
  FLOATING(elu);
  table["gelu"] = floating(0, kGelu<float>, kGelu<__half>, kGelu<__nv_bfloat16>);
  FLOATING(matrix_scalar);
  FLOATING(diagonal_matmul);

  table["rms_norm"] = floating(0, kRmsNorm<float>, kRmsNorm<__half>, kRmsNorm<__nv_bfloat16>);
  FLOATING(l1_norm);
  FLOATING(l2_norm);
  FLOATING(max_normalize);
  FLOATING(mean_subtract);
  FLOATING(layer_norm);
  FLOATING(batch_norm);
  FLOATING(softmax);
  FLOATING(log_softmax);
  FLOATING(cosine_distance);

  FLOATING(sum_dim);
  FLOATING(mean_dim);
  FLOATING(max_dim);
  FLOATING(min_dim);
  FLOATING(product_dim);
  FROM_FLOATING(argmax);
  FROM_FLOATING(argmin);
  FLOATING(mse_loss);
  FLOATING(triplet_margin);
  FLOATING(frobenius_norm);

  for (const char* op : {"softmax", "sum_dim", "mean_dim", "max_dim", "min_dim", "product_dim",
                         "argmax", "argmin"}) {
    table.at(op) = along_axis(table.at(op));
  }

  FIXED(cumsum);
  FIXED(cumprod);
  FIXED(running_sum_1d);

  FIXED(array_sort);

  FIXED(avg_pool_1d);
  FIXED(avg_pool_2d);
  FIXED(avg_pool_3d);
  FIXED(max_pool_1d);
  FIXED(max_pool_2d);
  FIXED(max_pool_3d);

  FIXED(conv_1d);
  FIXED(conv_2d);
  FIXED(conv_3d);
  FIXED(conv2d_relu_hardswish);
  FIXED(conv1d_maxpool1d);

  FIXED(grayscale);
  FIXED(threshold);
  FIXED(box_blur);
  FIXED(edge_detect);
  FIXED(histogram);

  FLOATING(matmul);
  FLOATING(addmm);
  FLOATING(upper_triangular_matmul);
  FLOATING(lower_triangular_matmul);
  FLOATING(matrix_vector);
  FLOATING(matrix_power);
  FLOATING(linear);
  FLOATING(linear_relu);
  FLOATING(linear_swish);
  FLOATING(matmul_swish);
  FLOATING(matmul_gated_leaky_relu);
  FLOATING(matmul_sigmoid_sum);

  table["scaled_dot_attention"] =
      floating(0, kAttention<float>, kAttention<__half>, kAttention<__nv_bfloat16>);
  FIXED(attention_forward);
  FIXED(attention_backward);

  FROM_FLOATING(mxfp4_quantize);
  FROM_FLOATING(mxfp8_quantize);
  FROM_FLOATING(nvfp4_quantize);
  TO_FLOATING(mxfp4_dequantize);
  TO_FLOATING(mxfp8_dequantize);
  TO_FLOATING(nvfp4_dequantize);
  FIXED(mxfp4_gemm);
  FIXED(mxfp8_gemm);
  FIXED(nvfp4_gemm);
  FIXED(nvfp4_gemv);
  FIXED(int8_weight_gemm);

  FIXED(shortest_path);
  FIXED(all_pairs_shortest_path);
  FIXED(min_spanning_tree);

  FIXED(vector_multiply_ff);
  FIXED(poly_multiply_ff);
  FIXED(ecc_point_negation);

  table["bev_pool_v2"] = by_type(2, {bev_pool_with<std::int32_t>(), bev_pool_with<std::int64_t>()});
  return table;
}

}  // namespace

const Kernel& find_kernel(std::string_view op) {
  static const Table table = make_table();
  const auto found = table.find(op);
  if (found == table.end()) fail("the library has no op named '", op, "'");
  return found->second;
}

std::string ElementType::name() const {
  static const std::map<int, std::string> kinds = {{kDLInt, "int"},
                                                   {kDLUInt, "uint"},
                                                   {kDLFloat, "float"},
                                                   {kDLBfloat, "bfloat"},
                                                   {kDLComplex, "complex"}};
  if (code == kDLBool) return "bool";
  const auto kind = kinds.find(code);
  // DLPack's remaining codes are floats of 8 bits or fewer.
  return (kind == kinds.end() ? "float" : kind->second) + std::to_string(bits);
}

std::string Device::name() const {
  if (kind == kDLCPU) return "the CPU";
  if (kind == kDLCUDA) return "cuda:" + std::to_string(index);
  return "a device of DLPack type " + std::to_string(kind);
}

}  // namespace warpsmith::detail::bindings
