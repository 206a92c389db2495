"""The plugins' life cycles, up to the launch that they ask of the driver."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

from deploying import (
    HERE,
    MATMUL,
    SOFTMAX,
    SPREAD,
    TensorRtHost,
    aot,
    built,
    host_path,
    needs_onnxruntime,
    needs_tensorrt,
    softmax_under_cuda_provider,
)
from running import ROOT
from warpsmith._aot import bundle, tensorrt_rules
from warpsmith._aot.launcher import Tensor
from warpsmith._aot.tables import Error


def spread_plugin(suffix=""):
    return built(SPREAD, "--emit", "tensorrt") / f"libspread_tensorrt{suffix}.so"


def build_spread(host, dtype="fp16", **attributes):
    return host.build([Tensor(dtype, (1,))], [Tensor(dtype, (5000,))], **attributes)


@needs_tensorrt
@pytest.mark.parametrize("whole", [ctypes.c_int32, ctypes.c_int64])
def test_tensorrt_builds_stores_loads_and_enqueues(driver, whole):
    host = TensorRtHost(spread_plugin())
    saved, workspace = build_spread(host, gap=whole(3), gain=ctypes.c_float(-np.inf))
    assert (workspace, driver.calls()) == (0, [])
    host.load(saved)
    driver.calls()
    for n, threads in [(7, 32), (5000, 128)]:
        x = Tensor("fp16", (n,), 16)
        wide, tile = host.infer([x])
        assert (wide, tile) == (Tensor("fp16", (3 * n,)), Tensor("i32", ()))
        host.enqueue([x], [wide._replace(address=32), tile._replace(address=48)], stream=7)
        memset, launch = driver.calls()  # Nothing that a CUDA graph could not capture.
        assert (memset["bytes"], launch["threads"], launch["stream"]) == (6 * n, threads, 7)
        assert launch["values"] == [16, 32, 48, n, 3, 0xFF800000, 0, 0]
    host.close()


@needs_tensorrt
def test_tensorrt_logs_why_it_refuses():
    host = TensorRtHost(spread_plugin())
    for options, message in [
        ({}, "Spread: the attribute gap is missing"),
        ({"gap": ctypes.c_float(2)}, "gap is a float"),
        ({"gap": ctypes.c_int16(2)}, "32 or 64 bits"),
        ({"gap": ctypes.c_int32(2), "dtype": "i8"}, r"getOutputDataTypes.*inputs are \(i8\)"),
    ]:
        with pytest.raises(Error, match=message):
            build_spread(host, **options)
    saved, _ = build_spread(host, gap=ctypes.c_int32(2))
    with pytest.raises(Error, match="damaged"):
        host.load(saved[:-9])
    host.load(saved.replace(b'"kernel":"', b'"kernel":"0'))
    assert "source has changed" in host.log()
    host.load((HERE / "stored/version-1.state.json").read_bytes())
    host.close()


@needs_tensorrt
def test_tensorrt_keeps_scratch_in_the_workspace(driver):
    def inputs(m):
        return [Tensor("fp16", (m, 64), 16), Tensor("fp16", (64, 256), 32)]

    host = TensorRtHost(built(MATMUL, "--emit", "tensorrt") / "libmatmul_tensorrt.so")
    saved, workspace = host.build(inputs(1), inputs(1000))
    host.load(saved)
    driver.calls()
    host.enqueue(inputs(1000), [Tensor("fp16", (1000, 256), 48)], workspace=0x1001)
    (launch,) = driver.calls()
    assert launch["values"][-2] == 0x1080
    assert 0x1001 + workspace >= 0x1080 + 8 * 2 * 384
    with pytest.raises(Error, match="built with other dtypes"):
        TensorRtHost(spread_plugin()).load(saved)
    host.close()


@needs_tensorrt
@pytest.mark.parametrize("static", [False, True])
def test_tensorrts_own_registry_finds_the_plugin(static):
    runtime = os.environ.get("TENSORRT_RUNTIME")
    if not runtime:
        pytest.skip("TENSORRT_RUNTIME does not name a libnvinfer or libnvinfer_lean")
    # A process of its own, as the registry never forgets.
    script = """
import ctypes, sys
from deploying import Tensor, TensorRtHost
host = TensorRtHost(sys.argv[1], "Spread", sys.argv[2], "static" in sys.argv[1][-10:], sys.argv[3])
host.build([Tensor("fp32", (1,))], [Tensor("fp32", (9,))], gap=ctypes.c_int32(3))
print(host.infer([Tensor("fp32", (4,))])[0].shape)
"""
    command = [
        sys.executable,
        "-c",
        script,
        spread_plugin("_static" * static),
        runtime,
        host_path(),
    ]
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests/python'}"}
    assert subprocess.check_output(command, env=environment, text=True) == "(12,)\n"


@needs_tensorrt
def test_tensorrt_gets_all_64_bits_of_an_exported_attribute(driver):
    node = bundle.read(spread_plugin().with_name("spread.bundle"))[0]["node"]
    (wide,) = tensorrt_rules.extra_attributes(node, {"gap": 2**32 + 3, "gain": 1.0}).items()
    host = TensorRtHost(spread_plugin())
    text = {wide[0]: ctypes.create_string_buffer(wide[1].encode())}
    build_spread(host, gap=ctypes.c_int32(3), **text)
    assert host.infer([Tensor("fp16", (2,))])[0].shape == (2**33 + 6,)
    host.close()


def test_what_tensorrt_would_misread_is_refused():
    node = bundle.read(HERE / "stored/version-1.bundle")[0]["node"]
    tensorrt_rules.check(node)
    for changes, message in [
        ({"name": "Softmax"}, "would build its own Softmax"),
        ({"name": "Gelu"}, 'such as node = "TritonGelu"'),
        ({"dtypes": [["u8", "fp16", "i32"]]}, "x is u8"),
        ({"dtypes": [["fp16", "fp16", "i1"]]}, "tile is i1"),
    ]:
        with pytest.raises(Error, match=message):
            tensorrt_rules.check(node | changes)
    assert tensorrt_rules.extra_attributes(node | {"name": "Gelu"}, {}) == {"plugin_namespace": ""}


def session(dtype, **attributes):
    import onnxruntime
    from onnx import TensorProto, helper

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Spread", ["x"], ["wide", "tile"], domain="warpsmith", **attributes)],
        "graph",
        [helper.make_tensor_value_info("x", kind, ["n"])],
        [
            helper.make_tensor_value_info("wide", kind, [None]),
            helper.make_tensor_value_info("tile", TensorProto.INT32, []),
        ],
    )
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("warpsmith", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(
        str(built(SPREAD, "--emit", "onnxruntime") / "libspread_onnxruntime.so")
    )
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


@needs_onnxruntime
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_onnx_runtime_stages_through_the_host(driver, dtype):
    driver.become(context=False)
    x = np.ones(100, dtype)
    running = session(dtype, gap=3, gain=0.5)
    wide, tile = running.run(None, {"x": x})
    assert (wide.shape, wide.dtype, tile.shape, tile.dtype) == ((300,), dtype, (), np.int32)
    assert tile == 0x7F7F7F7F  # What the stand-in fills new memory with.
    calls = [call for call in driver.calls() if call["call"] not in ("allocate", "free", "load")]
    upload, memset, launch, *downloads = calls
    addresses = [upload["address"], *(download["address"] for download in downloads)]
    assert launch["values"] == [*addresses, 100, 3, 0x3F000000, 0, 0]
    assert (upload["bytes"], memset["bytes"]) == (x.nbytes, 3 * x.nbytes)
    held = driver.resources()
    assert running.run(None, {"x": x})[0].shape == (300,)
    del running
    assert driver.resources() == held - 1  # The context.


@needs_onnxruntime
def test_onnx_runtime_reports_why_it_refuses():
    from onnx import numpy_helper

    assert session(np.float32, gap=[3]).run(None, {"x": np.ones(4, np.float32)})[0].shape == (12,)
    for attributes, message in [
        ({}, "gap is missing"),
        ({"gap": 1, "gain": "x"}, "is a string"),
        ({"gap": 1, "gain": [1.0, 2.0]}, "is a list"),
        ({"gap": 1, "gain": numpy_helper.from_array(np.float32(3))}, "is a tensor"),
        ({"gap": 1, "plugin_version": "2"}, "plugin_version is '2', but this library's is '1'"),
    ]:
        with pytest.raises(Exception, match=message):
            session(np.float32, **attributes)
    with pytest.raises(Exception, match="it needs gap >= 1"):
        session(np.float32, gap=0).run(None, {"x": np.ones(4, np.float32)})


@needs_onnxruntime
def test_two_libraries_serve_one_session_and_a_graph_of_format_1(driver, tmp_path):
    import onnx.parser
    import onnxruntime

    aot(HERE / "stored/version-1.bundle", "--emit=onnxruntime", out=tmp_path)
    softmax = built(SOFTMAX, "--emit", "onnxruntime") / "libsoftmax_onnxruntime.so"
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18, "warpsmith" : 1]>
        both (float[n] x) => (float[m] y, int32 tile) {
            wide, tile = warpsmith.Spread <gap = 3> (x)
            y = warpsmith.ScaledSoftmax (wide)
        }""")
    for _ in range(2):
        options = onnxruntime.SessionOptions()
        for library in (tmp_path / "libspread_onnxruntime.so", softmax, softmax):
            options.register_custom_ops_library(str(library))
        running = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        assert running.run(None, {"x": np.ones(5, np.float32)})[0].shape == (15,)
        assert [call["call"] for call in driver.calls()].count("launch") == 2
    rival = built(SPREAD, "--emit", "onnxruntime") / "libspread_onnxruntime.so"
    with pytest.raises(Exception, match="a different op named Spread"):
        options.register_custom_ops_library(str(rival))


@needs_onnxruntime
def test_under_the_cuda_provider_nothing_is_copied(driver):
    softmax_under_cuda_provider(Tensor("fp32", (3, 5), 16), Tensor("fp32", (3, 5), 96), 0.5, 7)
    load, launch = driver.calls()
    assert (load["call"], launch["x"], launch["stream"]) == ("load", 3, 7)
    assert launch["values"] == [16, 96, 5, 0x3F000000, 0, 0]
