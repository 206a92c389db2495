"""The BEVPoolV2 example, from the PyTorch module to its plugins."""

import ctypes
import os
import shutil
import subprocess
import sys

import pytest

from deploying import TensorRtHost, needs_launcher, needs_tensorrt
from running import EXAMPLES, ROOT, has_gpu
from warpsmith._aot import bundle
from warpsmith._aot.launcher import Tensor

onnx = pytest.importorskip("onnx")
pytestmark = needs_launcher

INDICES = ["ranks_depth", "ranks_feat", "ranks_bev", "interval_starts", "interval_lengths"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bevpool")
    command = [sys.executable, EXAMPLES / "bevpool/export.py", "--out", folder, "--strict-hints"]
    if not has_gpu():  # One variant shows as much as all, when none can run.
        command += ["--arch=sm_80", "--dtypes=T=fp16", "--dtypes=I=i32"]
    elif os.environ.get("ONNXRUNTIME_ROOT"):
        command.append("--check")
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "python")}, check=True)
    return folder


def test_the_graph_has_the_node_that_the_bundle_implements(out):
    graph = onnx.load(out / "bevpool.onnx").graph
    (node,) = (node for node in graph.node if node.op_type == "BEVPoolV2TRT_Triton")
    assert list(node.input[1:]) == ["feat", *INDICES]
    assert {a.name: a.i for a in node.attribute} == {
        "out_height": 100,
        "out_width": 100,
        "out_depth": 8,
    }
    shapes = {v.name: v.type.tensor_type.shape.dim for v in [*graph.input, *graph.output]}
    assert [dim.dim_value for dim in shapes["bev"]] == [1, 8, 100, 100, 44]
    assert all(shapes[name][0].dim_param for name in INDICES)
    about, _ = bundle.read(out / "bevpool.bundle")
    assert about["entry"] == "_bevpool_kernel"
    assert [i["name"] for i in about["node"]["inputs"]] == ["depth", "feat", *INDICES]


@needs_tensorrt
@pytest.mark.gpu
def test_the_tensorrt_plugin_with_real_and_random_ranks(out):
    import torch

    from test_deploy_gpu import run_engine
    from warpsmith._aot.torch_tensors import described

    torch.manual_seed(0)
    depth, feat = (
        torch.rand(1, 6, 80, 16, 44).half().cuda(),
        torch.randn(1, 6, 16, 44, 44).half().cuda(),
    )
    real = [
        torch.frombuffer(bytearray((out / f"{n}.bin").read_bytes()), dtype=torch.int32).cuda()
        for n in INDICES
    ]
    most = list(map(described, [depth, feat, *real]))
    host = TensorRtHost(out / "libbevpool_tensorrt.so")
    least = most[:2] + [Tensor("i32", (0,))] * 5
    host.load(
        host.build(least, most, out_height=ctypes.c_int32(100), out_width=ctypes.c_int32(100))[0]
    )

    (got,) = run_engine(host, [depth, feat, *real])
    terms = depth.flatten()[real[0], None].float() * feat.flatten(0, 3)[real[1]]
    wanted = terms.new_zeros(80_000, 44).index_add_(0, real[2], terms).view(1, 8, 100, 100, 44)
    torch.testing.assert_close(got.float(), wanted, rtol=2e-3, atol=2e-3)

    # trtexec fills integer inputs like this, so that only the first 128 cells can be written.
    (got,) = run_engine(host, [depth, feat, *(torch.randint_like(t, -128, 128) for t in real)])
    cells = got.view(80_000, 44)
    assert cells[:128].any() and not cells[128:].any()
    host.close()


@needs_tensorrt
@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("trtexec"), reason="no trtexec")
@pytest.mark.parametrize("plugins", ["--dynamicPlugins={}.so", "--staticPlugins={}_static.so"])
def test_trtexec_builds_and_runs_an_engine(out, plugins):
    shapes = ",".join(f"{n}:{(out / f'{n}.bin').stat().st_size // 4}" for n in INDICES)
    common = [
        "trtexec",
        plugins.format(out / "libbevpool_tensorrt"),
        f"--shapes={shapes}",
        "--duration=0",
    ]
    real = "--loadInputs=" + ",".join(f"{name}:{name}.bin" for name in ["logits", "feat", *INDICES])
    for step in (
        ["--onnx=bevpool.onnx", "--stronglyTyped", "--saveEngine=engine"],
        ["--loadEngine=engine", real],
    ):
        assert "&&&& PASSED" in subprocess.check_output([*common, *step], cwd=out, text=True)
