"""Where TensorRT would read a node otherwise than ONNX Runtime does."""

from collections.abc import Mapping

from warpsmith._aot.tables import Error, Json

_ONNX_OPS = """
ATen Abs Acos Acosh Add Affine AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh Attention
AveragePool BatchNormalization Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor
BlackmanWindow Cast CastLike CausalConvWithState Ceil Celu CenterCropPad Clip Col2Im Compress Concat
ConcatFromSequence Constant ConstantFill ConstantOfShape Conv ConvInteger ConvTranspose Cos Cosh
Crop CumProd CumSum DFT DeformConv DepthToSpace DequantizeLinear DequantizePacked Det Div Dropout
DynamicQuantizeLinear DynamicSlice Einsum Elu Equal Erf Exp Expand Expm1 EyeLike Flatten Floor GRU
GRUUnit Gather GatherElements GatherND GeGLU Gelu Gemm GivenTensorFill GlobalAveragePool
GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization GroupedMatMul
HammingWindow HannWindow HardSigmoid HardSwish Hardmax Identity If ImageDecoder ImageScaler
InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual
LinearAttention Log Log1p LogCumSumExp LogSoftmax Loop LpNormalization LpPool MatMul MatMulInteger
Max MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization MelWeightMatrix Min Mish Mod Mul
Multinomial Neg NegativeLogLikelihoodLoss NonMaxSuppression NonZero Not OneHot Optional
OptionalGetElement OptionalHasElement Or PRelu Pack Pad ParametricSoftplus Pow QLinearConv
QLinearMatMul QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform
RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare RegexFullMatch Relu Reshape Resize
ReverseSequence RoiAlign RotaryEmbedding Round STFT Scale ScaledTanh Scan Scatter ScatterElements
ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
SequenceLength SequenceMap Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax
SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split SplitToSequence Sqrt Squeeze
StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan Tanh TensorScatter
TfIdfVectorizer ThresholdedRelu Tile TopK Transpose Trilu Unique Unpack Unsqueeze Upsample Where Xor
"""
_INPUT_TYPES = ("fp32", "fp16", "bf16", "fp8e4nv", "i8", "i32", "i64", "i1")
_OUTPUT_TYPES = _INPUT_TYPES[:-1]


def is_built_in(name: str) -> bool:
    """TensorRT's parser ignores a node's domain, and builds its own op of that name."""
    return name in _ONNX_OPS.split() or name.startswith("TRT_")


def check(node: Json) -> None:
    name, count = node["name"], len(node["inputs"])
    if is_built_in(name):
        raise Error(
            f"TensorRT would build its own {name} in place of the plugin; "
            f'give the node another name, such as node = "Triton{name}"'
        )
    faults = [
        [
            f"{tensor['name']} is {dtype}"
            for at, (tensor, dtype) in enumerate(
                zip(node["inputs"] + node["outputs"], dtypes, strict=True)
            )
            if dtype not in (_INPUT_TYPES if at < count else _OUTPUT_TYPES)
        ]
        for dtypes in node["dtypes"]
    ]
    if all(faults):
        raise Error(
            f"{name}: {faults[0][0]}, but a TensorRT plugin takes {', '.join(_INPUT_TYPES)}, "
            "and gives all of those but i1; cast it outside the node"
        )


def extra_attributes(node: Json, attributes: Mapping[str, float]) -> dict[str, str]:
    """What TensorRT's parser finds the plugin by, and the ints that it would cut to 32 bits."""
    extra = {}
    if node["version"] != "1":
        extra["plugin_version"] = node["version"]
    if node["namespace"] or is_built_in(node["name"]):  # From 10.15 it makes the plugin win.
        extra["plugin_namespace"] = node["namespace"]
    wide = [
        f"{k} {v}" for k, v in attributes.items() if type(v) is int and not -(2**31) <= v < 2**31
    ]
    if wide:
        extra["warpsmith_int64"] = " ".join(wide)
    return extra
