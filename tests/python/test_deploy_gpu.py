"""Bundles, libraries and plugins on a real driver and GPU."""

import ctypes
import gc
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from deploying import (
    HERE,
    MATMUL,
    SOFTMAX,
    SPREAD,
    TensorRtHost,
    built,
    launch_widths,
    needs_onnxruntime,
    needs_tensorrt,
    signature_library,
    softmax_under_cuda_provider,
)
from running import run
from warpsmith._aot import bundle
from warpsmith._aot.launcher import Launcher, Tensor
from warpsmith._aot.torch_tensors import DTYPES, described
from warpsmith.deploy import Node

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def cuda(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda", dtype=dtype)


def product(a, b):
    return (a.double() @ b.double()).half()


def replayed(work, change):
    """What `work` gives when it is captured in a graph, and replayed after `change`."""
    gc.collect()  # Or an earlier test's kernels may be unloaded in the middle of the capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    change()
    graph.replay()
    return result


@pytest.mark.parametrize("architectures", ["sm_80,sm_90", "sm_80"])
def test_softmax_from_a_cubin_and_from_the_ptx(architectures):
    softmax = Node(built(SOFTMAX, "--arch", architectures) / "softmax.bundle")
    for dtype in (torch.float32, torch.float16):
        misaligned = cuda(1 + 3 * 64, dtype=dtype)[1:].view(3, 64)
        others = (cuda(*shape, dtype=dtype) for shape in [(2, 3, 4096), (5, 1001), (1,), (0, 16)])
        for x in (misaligned, *others):
            wanted = (-0.75 * x.double()).softmax(-1).to(dtype)
            torch.testing.assert_close(softmax(x, scale=-0.75), wanted)


@pytest.mark.parametrize("architectures", ["sm_80,sm_90", "sm_80"])
def test_matmul_with_descriptors_in_threads_and_in_a_graph(architectures):
    matmul = Node(built(MATMUL, "--arch", architectures) / "matmul.bundle")
    pairs = [
        (cuda(m, 200, dtype=torch.half), cuda(200, 264, dtype=torch.half)) for m in (1, 300, 4000)
    ]
    with ThreadPoolExecutor(3) as pool:
        for pair, c in zip(pairs, pool.map(lambda pair: matmul(*pair), pairs), strict=True):
            torch.testing.assert_close(c, product(*pair), rtol=2e-3, atol=2e-3)
    a, b = pairs[1]
    c = replayed(lambda: matmul(a, b), a.normal_)
    torch.testing.assert_close(c, product(a, b), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("architectures", ["sm_90", "sm_80"])
def test_steps_with_a_descriptor_a_temporary_and_work_in_place(architectures):
    path = built(HERE / "stored/version-1.steps.toml", "--arch", architectures) / "two_steps.bundle"
    node, x = Node(path), cuda(5000, 64, dtype=torch.half)
    doubled, total = replayed(lambda: node(x), x.normal_)
    assert torch.equal(doubled, 2 * x)
    torch.testing.assert_close(total, x.float().sum(0), rtol=1e-4, atol=1e-3)

    def in_place():  # As from C, with the launcher's own memory.
        outputs = [described(x), described(total)]
        launcher.run(outputs[:1], outputs, {}, torch.cuda.current_stream().cuda_stream)

    launcher, before = Launcher(path), x.clone()
    replayed(in_place, total.zero_)
    in_place()
    assert torch.equal(x, 4 * before)
    torch.testing.assert_close(total, 2 * before.float().sum(0), rtol=1e-4, atol=1e-3)


def test_the_node_under_torch_compile_and_torch_export():
    softmax = Node(built(SOFTMAX) / "softmax.bundle")

    class Model(torch.nn.Module):
        def forward(self, x):
            return softmax(x.t() + 1, scale=0.5) * 2

    program = torch.export.export(
        Model(), (cuda(48, 5),), dynamic_shapes=[{1: torch.export.Dim("n")}]
    )
    for model in (torch.compile(Model(), fullgraph=True), program.module()):
        for x in (cuda(48, 5), cuda(48, 77)):
            torch.testing.assert_close(model(x), (x.t() / 2).softmax(-1) * 2)


def test_scalars_arrive_whole():
    values = [True, -2, -300, -(2**31), -(2**40), 255, 2**63, 1.5, -2.5, 0.25, 0.1]
    out = torch.zeros(11, dtype=torch.float64, device="cuda")
    assert launch_widths(out.data_ptr(), values) == 0
    assert out.tolist() == values


@pytest.mark.parametrize("ctas", ["2", "16"])
def test_a_cluster_covers_its_tile(ctas):
    flags = ("--ctas", ctas, "--arch", "sm_90", "--option", "launch_pdl=true")
    launch = signature_library("copy", "*fp32, *fp32, i32, i32:1, 4096", *flags).copy_launch
    launch.argtypes = [ctypes.c_int64] * 8
    x, y = cuda(10_000), cuda(10_000)
    torch.cuda.synchronize()
    assert launch(x.data_ptr(), y.data_ptr(), 10_000, 1, 3, 1, 1, 0) == 0
    assert torch.equal(x, y)


def test_the_driver_exposes_a_bundle_that_does_not_match_its_code(tmp_path):
    about, code = bundle.read(built(SOFTMAX) / "softmax.bundle")
    for image in about["images"]:
        image["parameters"].pop()
    (tmp_path / "short.bundle").write_bytes(bundle.seal(json.dumps(about).encode(), code))
    with pytest.raises(ValueError, match="has 6 parameters, not 5"):
        Node(tmp_path / "short.bundle")(cuda(4, 16))


def test_one_kernel_serves_contexts_that_come_and_go():
    driver, launcher = ctypes.CDLL("libcuda.so.1"), Launcher(built(SPREAD) / "spread.bundle")
    x, wide = cuda(100), cuda(100)  # PyTorch's own context is current before and after.
    for _ in range(3):
        context, memory, tile = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
        assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
        assert driver.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(1024)) == 0
        inputs = [Tensor("fp32", (100,), memory.value + 16)]
        outputs = [Tensor("fp32", (100,), memory.value + 512), Tensor("i32", (), memory.value)]
        launcher.run(inputs, outputs, {"gap": 1})
        assert driver.cuMemcpyDtoH_v2(ctypes.byref(tile), memory, ctypes.c_size_t(4)) == 0
        assert tile.value == 256
        assert driver.cuCtxDestroy_v2(context) == 0
    unused = torch.zeros((), dtype=torch.int32, device="cuda")
    launcher.run([described(x)], [described(wide), described(unused)], {"gap": 1})
    assert torch.equal(wide, 2 * x)


def run_engine(host, inputs, workspace=0):
    given = list(map(described, inputs))
    outputs = [
        torch.full(t.shape, 7, dtype=DTYPES[t.dtype], device="cuda") for t in host.infer(given)
    ]
    scratch = torch.empty(workspace, dtype=torch.uint8, device="cuda")
    stream = torch.cuda.current_stream().cuda_stream
    host.enqueue(given, list(map(described, outputs)), scratch.data_ptr(), stream)
    return outputs


@needs_tensorrt
def test_a_tensorrt_plugin_from_build_to_graph_replay():
    torch.cuda.synchronize()
    host = TensorRtHost(built(SPREAD, "--emit", "tensorrt") / "libspread_tensorrt.so")
    saved, _ = host.build([Tensor("fp16", (1,))], [Tensor("fp16", (5000,))], gap=ctypes.c_int32(3))
    host.load(saved)
    for n, block in [(7, 32), (5000, 256)]:
        x = cuda(n, dtype=torch.half)
        wide, tile = replayed(lambda x=x: run_engine(host, [x]), x.normal_)
        assert torch.equal(wide.view(n, 3), torch.stack([2 * x, 0 * x, 0 * x], 1))
        assert tile == block
    host.close()


@needs_tensorrt
def test_a_tensorrt_plugin_with_a_workspace():
    a, b = cuda(1000, 64, dtype=torch.half), cuda(64, 256, dtype=torch.half)
    host = TensorRtHost(built(MATMUL, "--emit", "tensorrt") / "libmatmul_tensorrt.so")
    saved, workspace = host.build([described(a[:1]), described(b)], [described(a), described(b)])
    host.load(saved)
    for rows in (1000, 130):
        (c,) = replayed(lambda r=rows: run_engine(host, [a[:r], b], workspace), a.normal_)
        torch.testing.assert_close(c, product(a[:rows], b), rtol=2e-3, atol=2e-3)
    host.close()


@needs_onnxruntime
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_an_exported_graph_matches_pytorch_in_onnx_runtime(tmp_path, dynamo):
    import onnxruntime

    out = built(SOFTMAX, "--emit", "onnxruntime")
    softmax = Node(out / "softmax.bundle", lambda x, scale: (scale * x).softmax(-1))

    class Model(torch.nn.Linear):
        def forward(self, x):
            return softmax(super().forward(x), scale=0.5) + 1

    model, path = Model(8, 48).eval(), tmp_path / "model.onnx"
    dynamic = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(model, (torch.ones(4, 8),), path, input_names=["x"], dynamo=dynamo, **dynamic)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(out / "libsoftmax_onnxruntime.so"))
    for provider in {"CPUExecutionProvider", "CUDAExecutionProvider"}.intersection(
        onnxruntime.get_available_providers()
    ):
        session = onnxruntime.InferenceSession(path, options, [provider])
        for rows in (1, 1000):
            x = torch.randn(rows, 8)
            (y,) = session.run(None, {"x": x.numpy()})
            torch.testing.assert_close(torch.from_numpy(y), model(x), rtol=1e-3, atol=1e-4)


@needs_onnxruntime
def test_the_onnx_runtime_op_on_device_tensors():
    x, y = cuda(100, 48), cuda(100, 48)

    def work():
        softmax_under_cuda_provider(
            described(x), described(y), 0.5, torch.cuda.current_stream().cuda_stream
        )

    work()
    replayed(work, x.normal_)
    torch.testing.assert_close(y, (0.5 * x).softmax(-1))


def test_tuning_drops_the_wrong_and_the_crashing(tmp_path):
    (tmp_path / "twice.py").write_text("""
import torch, triton, triton.language as tl

@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = (3 if BLOCK == 512 else 2) * tl.load(x + at, at < n)
    tl.store(y + at + (2**44 if BLOCK == 256 else 0), value, at < n + (BLOCK == 2048))

def samples():
    yield torch.randn(2**22 + 1)

def reference(x):
    return 2 * x
""")
    (tmp_path / "twice.toml").write_text("""
kernel = "twice.py:twice"
signature = "*fp32:16, *fp32:16, i32, 16"
arch = "sm_80"
grid = "cdiv(n, BLOCK)"
inputs.x = { dtype = "fp32", shape = ["n"] }
outputs.y = { dtype = "fp32", shape = "x" }
[tune]
samples = "twice.py:samples"
reference = "twice.py:reference"
BLOCK = [512, 2048, 256, 1024]
""")
    done = run("aot", tmp_path / "twice.toml", "--tune", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    (path,) = tmp_path.glob("*.tuning.json")
    record = json.loads(path.read_text())
    written, wrong, outside, crashing, right = record["results"][0]["trials"]
    assert "outputs are wrong" in wrong["dropped"] and "outside" in outside["dropped"]
    assert "illegal" in crashing["dropped"]
    fastest = min(written, right, key=lambda trial: trial["us"])
    assert fastest["us"] > 0 and fastest["changes"] == record["results"][0]["winner"]
    again = built(tmp_path / "twice.toml", "--tuning", path)
    meta = json.loads((again / f"twice.sm_{record['architecture']}.meta.json").read_text())
    assert meta["constants"] == {"BLOCK": 16} | fastest["changes"]
