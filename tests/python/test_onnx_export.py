import copy

import pytest
import torch

from deploying import KERNELS, MATMUL, SPREAD, built
from warpsmith.deploy import Node

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.triton


class Spreading(torch.nn.Module):
    def __init__(self, bundle):
        super().__init__()
        self.node = Node(bundle)

    def forward(self, x):
        wide, tile = self.node(x.relu(), gap=3, gain=1)
        return wide + 1, tile


def export(module, x, path, dynamo):
    dynamic = (
        {"dynamic_shapes": [{0: torch.export.Dim("n")}]}
        if dynamo
        else {"dynamic_axes": {"x": {0: "n"}}}
    )
    torch.onnx.export(module.eval(), (x,), path, input_names=["x"], dynamo=dynamo, **dynamic)
    return onnx.load(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_either_exporter_writes_the_node(tmp_path, dynamo):
    manifest = tmp_path / "spread.toml"
    text = (
        SPREAD.read_text().replace("kernels.py", str(KERNELS)).replace("n * gap", "max(n, 4) * gap")
    )
    manifest.write_text('version = "2"\n' + text)
    module = copy.deepcopy(Spreading(built(manifest, "--arch", "sm_80") / "spread.bundle"))
    model = export(module, torch.ones(10, dtype=torch.float16), tmp_path / "model.onnx", dynamo)
    onnx.checker.check_model(model)
    (node,) = (node for node in model.graph.node if node.domain == "warpsmith")
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    assert (node.op_type, attributes) == ("Spread", {"gap": 3, "gain": 1, "plugin_version": b"2"})
    assert type(attributes["gain"]) is float
    assert ("warpsmith", 1) in [(opset.domain, opset.version) for opset in model.opset_import]
    wide, tile = (output.type.tensor_type for output in model.graph.output)
    assert (wide.elem_type, tile.elem_type) == (onnx.TensorProto.FLOAT16, onnx.TensorProto.INT32)
    assert [dim.HasField("dim_value") for dim in wide.shape.dim] == [False]


def test_without_a_gpu_the_reference_runs_or_the_call_is_refused():
    bundle, a = built(MATMUL) / "matmul.bundle", torch.eye(8, dtype=torch.float16)
    assert torch.equal(Node(bundle, torch.matmul)(a, 2 * a), 2 * a)
    for inputs, attributes, message in [
        ((a, a), {}, "not on a GPU, and the Node has no reference"),
        ((a.clone().requires_grad_(), a), {}, "requires grad"),
        ((a,), {}, "takes the tensors a, b"),
        ((a, a[0]), {}, "b has rank 1"),
        ((a, a.float()), {}, r"\['fp16', 'fp32'\], but must be"),
        ((a, a), {"alpha": 1}, "no attribute alpha"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            Node(bundle)(*inputs, **attributes)


def test_torch_export_holds_the_node_as_one_op_with_dynamic_shapes(tmp_path):
    module, x = Spreading(built(SPREAD) / "spread.bundle"), torch.ones(10)
    program = torch.export.export(module, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}])
    torch.export.save(program, tmp_path / "model.pt2")
    graph = torch.export.load(tmp_path / "model.pt2").graph
    (call,) = (
        node for node in graph.nodes if node.target == torch.ops.warpsmith_deploy.node.default
    )
    (wide, tile), n = call.meta["val"], call.args[1][0].meta["val"].shape[0]
    assert call.args[2:] == ([3], [1.0])
    assert (str(wide.shape[0]), tile.dtype) == (str(3 * n), torch.int32)


def test_torch_compile_takes_the_node_without_a_break():
    graphs = []

    def backend(module, _):
        graphs.append(str(module.graph))
        return module

    node = Node(built(SPREAD) / "spread.bundle")
    with torch._subclasses.FakeTensorMode():
        x = torch.ones(10, device="cuda")
        wide, _ = torch.compile(lambda x: node(x, gap=3), backend=backend, fullgraph=True)(x)
    assert wide.shape == (30,) and graphs[0].count("warpsmith_deploy.node") == 1
