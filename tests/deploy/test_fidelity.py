"""A compiled kernel does what its Python would, or is refused."""

import json
from types import SimpleNamespace

import pytest

from deploying import HERE, TensorRtHost, aot, needs_tensorrt
from warpsmith._aot import bundle, compiler, loading, manifest
from warpsmith._aot.launcher import Launcher, Shaped, Tensor
from warpsmith._aot.project import Project
from warpsmith._aot.tables import Error

AWKWARD = HERE / "awkward_kernels.py"
STEPS = HERE / "stored/version-1.steps.toml"
COUNT = """signature = "*i32, *i32, i32, 64"
grid = "cdiv(n, TILE)"
inputs.flags = { dtype = "i32", shape = ["n"] }
outputs.tally = { dtype = "i32", shape = [] }"""
NEGATE = """signature = "*fp32, *fp32, i32, 64, {}"
grid = "cdiv(n, TILE)"
inputs.source = {{ dtype = "fp32", shape = ["n"] }}
outputs.target = {{ dtype = "fp32", shape = "source" }}
"""


def compiled(folder, function, text, *flags):
    (folder / "k.toml").write_text(f'kernel = "{AWKWARD}:{function}"\nname = "k"\n{text}')
    return Launcher(aot(folder / "k.toml", "--arch=80", *flags, out=folder) / "k.bundle")


def run(driver, launcher, dtype, *shape, outputs=1):
    """The calls that it makes, but for loading."""
    inputs = [Tensor(dtype, shape, 0x1000)]
    made = enumerate(launcher.infer(inputs, {}, outputs), 2)
    launcher.run(inputs, [tensor._replace(address=at << 12) for at, tensor in made], {})
    return [call for call in driver.calls() if call["call"] != "load"]


@pytest.mark.parametrize("function", ["count_after_hook", "count_after_reset"])
def test_what_an_autotuner_zeroes_is_zeroed_before_each_launch(driver, tmp_path, function):
    launcher = compiled(tmp_path, function, COUNT)
    for _ in range(2):
        memset, launch = run(driver, launcher, "i32", 1000)
        assert (memset["address"], memset["bytes"], launch["x"]) == (0x2000, 4, 16)


@pytest.mark.parametrize(
    ("function", "text", "message"),
    [
        ("count_after_scaling", COUNT, "a pre_hook cannot be followed .* 'mul_'"),
        ("count_after_wiping", COUNT, "zeroes flags: it writes to the input flags"),
        ("count_after_reset", COUNT.splitlines()[0], "zeroes tally: only a manifest"),
        ("negate_dense", NEGATE.format(True), "the heuristic for EVEN cannot be followed"),
    ],
)
def test_other_hooks_are_refused_unless_the_caller_takes_them_on(tmp_path, function, text, message):
    with pytest.raises(Error, match=message):
        compiled(tmp_path, function, text)
    compiled(tmp_path, function, text, "--no-hooks")


@pytest.mark.parametrize("written", [True, False])
def test_a_heuristic_picks_the_kernel_at_each_launch(driver, tmp_path, written):
    driver.become(80)
    launcher = compiled(tmp_path, "negate", NEGATE.format(written))
    for n in (128, 100):
        is_even = n % 64 == 0
        cubin = (
            tmp_path / f"k.sm_80{f'.EVEN_{is_even}' * (is_even != written)}.cubin"
        ).read_bytes()
        (launch,) = run(driver, launcher, "fp32", n)
        assert launch["checksum"] == sum(at * byte for at, byte in enumerate(cubin))


def test_a_size_cannot_outgrow_its_tile(driver, tmp_path):
    by_heuristic = compiled(tmp_path, "negate_row", NEGATE.format(False))
    rows = """signature = "*fp32, *fp32, i32, 64"
    grid = "height"
    inputs.x = { dtype = "fp32", shape = ["height", "width"] }
    outputs.y = { dtype = "fp32", shape = "x" }"""
    by_mask = compiled(tmp_path, "normalise", rows)
    for launcher, shape, message in [
        (by_heuristic, (), r"next_power_of_2\(n\) <= 64, by the heuristic for TILE, but n is 65"),
        (by_mask, (3,), "width <= 64, as one tile covers it, but width is 65"),
    ]:
        assert all(run(driver, launcher, "fp32", *shape, n) for n in (5, 64))
        with pytest.raises(Error, match=message):
            run(driver, launcher, "fp32", *shape, 65)
    assert run(driver, compiled(tmp_path, "normalise_long", rows), "fp32", 1, 65)


def test_every_way_of_writing_through_a_pointer_is_found():
    values = {"kernel": f"{AWKWARD}:wander", "signature": "*i32, " * 5 + "i32"}
    ((_, made),) = Project(manifest.parse(values, HERE)).build_for(80)
    assert made.written == {"looped", "chosen", "called", "atomic"}


def test_a_kernel_that_writes_to_its_input_must_say_so(driver, tmp_path):
    text = NEGATE.format(False) + 'arguments = { source = "target", target = "source" }'
    with pytest.raises(Error, match=r'writes to the input source.*in_place = "source"'):
        compiled(tmp_path, "_negate", text)
    text = text.replace('dtype = "fp32", shape = "source"', 'in_place = "source"')
    launcher = compiled(tmp_path, "_negate", text)
    copy, launch = run(driver, launcher, "fp32", 100)
    assert copy == {"call": "copy", "to": 0x2000, "from": 0x1000, "bytes": 400}
    assert launch["values"][:2] == [0x2000, 0x2000]
    launcher.run(*[[Tensor("fp32", (100,), 0x1000)]] * 2, {})
    assert [call["call"] for call in driver.calls()] == ["launch"]


def test_the_items_of_tuples_are_passed_in_order(driver, tmp_path):
    text = """kernel = "{}:_gather"
    signature = "(*fp32:16, *fp32:16), (i32, i32:1), (8,{}"
    grid = "rows"
    inputs.x = {{ dtype = "fp32", shape = ["rows", 8] }}
    outputs.y = {{ dtype = "fp32", shape = "x" }}
    arguments = {{ tensors_0 = "x", tensors_1 = "y", strides_0 = 8, strides_1 = 1 }}"""
    (tmp_path / "k.toml").write_text(text.format(HERE / "launchers.py", ")"))
    launcher = Launcher(aot(tmp_path / "k.toml", "--arch=80", out=tmp_path) / "gather.bundle")
    driver.become(80)
    (launch,) = run(driver, launcher, "fp32", 5, 8)
    assert (launch["x"], launch["values"]) == (5, [0x1000, 0x2000, 8, 0, 0])
    (tmp_path / "k.toml").write_text(text.format(HERE / "launchers.py", ""))
    with pytest.raises(Error, match="no closing parenthesis"):
        aot(tmp_path / "k.toml", out=tmp_path)


def test_the_hint_one_gives_way_if_the_kernel_needs_a_tensor(tmp_path):
    aot(f"{AWKWARD}:widen", "--signature=*i8, i32:1, 1, 32", "--arch=80", out=tmp_path)
    assert (
        json.loads((tmp_path / "widen.sm_80.meta.json").read_text())["parameters"][1]["size"] == 4
    )


@pytest.mark.parametrize(
    ("function", "signature", "flags", "message"),
    [
        ("widen", f"*i8, i32, 1, {2**20}", [], "a tensor has 1048576 elements"),
        ("widen", f"*i8, i32, {10**12}, 32", [], "would unroll more than"),
        (
            "products",
            "*fp16:16, " * 3 + "i32:16, 64, 64, 128",
            ["--stages=5", "--arch=86"],
            "shared memory, but sm_86 has 101376",
        ),
    ],
)
def test_a_kernel_that_cannot_run_is_refused(tmp_path, function, signature, flags, message):
    with pytest.raises(Error, match=message):
        aot(f"{AWKWARD}:{function}", "--signature", signature, *flags, out=tmp_path)


def test_tensor_memory_is_counted():
    made = SimpleNamespace(shared=0, num_warps=8, tmem_size=512)
    compiler.check_fit(made, 100)
    made.tmem_size += 32
    with pytest.raises(Error, match="544 columns of tensor memory, but sm_100 has 512"):
        compiler.check_fit(made, 100)


def test_a_file_that_expects_a_gpu_loads_without_one(tmp_path, capsys):
    (tmp_path / "script.py").write_text('''"""A tutorial."""
from __future__ import annotations
import torch, triton
DEVICE = triton.runtime.driver.active.get_active_torch_device()
SMS = torch.cuda.get_device_properties(DEVICE).multi_processor_count
x = torch.ones(4, device=DEVICE)
print(x)
HOPPER = torch.cuda.get_device_capability() == (9, 0)
''')
    module = loading.run_file(tmp_path / "script.py", 90)
    assert (module.DEVICE.type, module.SMS, module.HOPPER) == ("cuda", 132, True)
    assert "at line 6, 7" in capsys.readouterr().err
    (tmp_path / "typo.py").write_text("print(x)")
    with pytest.raises(Error, match="line 1: NameError"):
        loading.run_file(tmp_path / "typo.py", 90)


@pytest.fixture(scope="module")
def two_steps(tmp_path_factory):
    return aot(STEPS, out=tmp_path_factory.mktemp("steps")) / "two_steps.bundle"


def test_steps_share_a_workspace_and_know_the_gpu(driver, two_steps):
    driver.become(sms=20)
    launcher = Launcher(two_steps)
    memory, descriptor, copy, memset, first, second, _ = run(
        driver, launcher, "fp16", 1000, 64, outputs=2
    )
    layout = [descriptor[key] for key in ("address", "type", "extents", "strides", "tile")]
    assert layout == [copy["to"], 6, [64, 1000], [128], [64, 16]]
    sums = memset["address"]
    assert sums % 256 == 0 and memset["bytes"] == 20 * 64 * 4
    assert memory["address"] <= sums <= memory["address"] + memory["bytes"] - memset["bytes"]
    assert (first["x"], first["values"]) == (
        20,
        [0x2000, 1000, 64, 64, 1, sums, 1000, 64, 20, 0, 0],
    )
    assert second["values"] == [sums, 0x3000, 20, 0, 0]
    driver.become(80)  # Without TMA a descriptor is plain parameters.
    launch = run(driver, launcher, "fp16", 40, 64, outputs=2)[3]
    assert launch["values"][:10] == [0x2000, 40, 64, 64, 1, 0, 40, 64, 64, 1]


def test_a_call_with_settled_shapes_uses_the_callers_workspace(driver, two_steps):
    driver.become(sms=20)
    shaped = Shaped(Launcher(two_steps), [Tensor("fp16", (40, 64))], {}, 2)
    assert shaped.workspace_bytes == 20 * 64 * 4 + 256
    shaped.run(0x1000, 0x2000, 0x3000, 0x4000, 7)
    *_, last = calls = driver.calls()
    assert (last["values"][:2], last["stream"]) == ([0x4000, 0x3000], 7)
    assert "allocate" not in [call["call"] for call in calls]


@needs_tensorrt
def test_tensorrt_holds_the_temporaries_of_each_node_in_a_library(driver, two_steps, tmp_path):
    aot(HERE / "stored/version-1.bundle", two_steps, "--name=both", "--emit=tensorrt", out=tmp_path)
    host = TensorRtHost(tmp_path / "libboth_tensorrt.so", "two_steps")
    x = Tensor("fp16", (40, 64), 0x1000)
    saved, workspace = host.build([x], [x])
    host.load(saved)
    driver.calls()
    host.enqueue([x], [x._replace(address=0x2000), Tensor("fp32", (64,), 0x3000)], 0x10001)
    calls = driver.calls()
    assert [call["call"] for call in calls] == ["encode", "copy", "memset", "launch", "launch"]
    assert calls[2]["address"] == 0x10100 and 0x10100 + calls[2]["bytes"] <= 0x10001 + workspace
    host.close()


def test_a_manifest_with_steps_keeps_the_interface_that_engines_store(two_steps):
    stored, _ = bundle.read(HERE / "stored/version-2.bundle")
    assert bundle.read(two_steps)[0]["node"]["hash"] == stored["node"]["hash"]
