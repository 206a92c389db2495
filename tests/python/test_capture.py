"""`capture` and `export`. Manifests run in Triton's interpreter, and bundles on a GPU."""

import numpy as np
import pytest
import torch
from torch.export import Dim

from deploying import HERE, aot, needs_launcher, needs_onnxruntime
from warpsmith import deploy
from warpsmith._aot import bundle, manifest
from warpsmith._aot.stand_in import StandIn
from warpsmith._aot.tables import Error

pytestmark = [
    pytest.mark.triton,
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]


@pytest.fixture(scope="module")
def launchers():
    return deploy.load(HERE / "launchers.py")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def captured(device, tmp_path):
    """Captures a function, and gives one that returns the list of its outputs."""
    from interpreting import interpreted

    def capture(function, *inputs, **options):
        inputs = [x.to(device) if torch.is_tensor(x) else x for x in inputs]
        arch = "sm_80" if device == "cpu" else None
        node = deploy.capture(function, tuple(inputs), tmp_path, arch=arch, **options)

        def call(*tensors):
            if device == "cpu":
                return interpreted(node.manifest, *tensors)
            made = node(*(x.cuda() for x in tensors))
            return [y.cpu() for y in (made if isinstance(made, tuple) else [made])]

        call.manifest = manifest.read_toml(node.manifest)
        return call

    return capture


def centred(x):
    return x - x.mean(-1, keepdim=True)


def test_each_tile_in_the_declared_range_gets_a_case(launchers, captured):
    shapes = ({0: "batch", 2: Dim("width", min=9, max=64)},)
    node = captured(launchers.centre, torch.randn(1, 3, 32), dynamic_shapes=shapes)
    assert len(node.manifest["plans"]) == 3
    for shape in [(1, 3, 32), (5, 3, 33), (2, 3, 9), (0, 3, 64)]:
        x = torch.randn(shape)
        torch.testing.assert_close(node(x), [centred(x)])
    with pytest.raises(Error, match="it needs"):
        node(torch.randn(1, 3, 65))


def test_a_changed_input_is_an_output_and_a_size_of_one_is_not_assumed_away(launchers, captured):
    def scale_the_rest(x, factor):
        launchers.scale_(x[1:], factor)

    with StandIn(90, 7).in_torch():  # As after a real call, on some other GPU.
        launchers.sm_count()
    node = captured(scale_the_rest, torch.randn(9), 3.0, dynamic_shapes={"x": {0: Dim("n", min=2)}})
    assert list(node.manifest["outputs"]) == ["new_x"]
    assert node.manifest["plans"][0]["steps"][1]["arguments"]["STEP"] == "sm_count()"
    assert not launchers.sm_count.cache_info().currsize
    for n, factor in [(9, 3), (10_000, 3), (2, -3)]:
        x = torch.randn(n)
        torch.testing.assert_close(node(x), [torch.cat([x[:1], factor * x[1:]])])


def test_autotuners_hooks_and_heuristics_are_followed(launchers, captured):
    node = captured(launchers.one_plus_total, torch.ones(128), dynamic_shapes=({0: Dim.AUTO},))
    assert [node(torch.ones(n))[0].item() for n in (1000, 1000, 256, 1)] == [1001, 1001, 257, 2]


def test_copies_and_layouts_are_kept(launchers, captured):
    def shuffle(x):
        y = launchers.scale_(x.t(), 2.0).t()  # Only the example's layout makes this contiguous.
        return y, y[:, 1::2].half()

    node = captured(shuffle, torch.randn(6, 4).t(), dynamic_shapes=({0: Dim("n", min=2)},))
    x = torch.randn(7, 6)
    torch.testing.assert_close(node(x), [2 * x, (2 * x)[:, 1::2].half()])


def test_host_descriptors_and_what_they_assert(launchers, captured):
    node = captured(
        launchers.double, torch.randn(32, 32), dynamic_shapes=({0: "rows", 1: Dim("k", max=32)},)
    )
    x = torch.randn(37, 12)
    assert torch.equal(node(x)[0], 2 * x)
    with pytest.raises(Error, match="it needs"):
        node(torch.randn(37, 13))


def test_a_backward_pass_and_a_custom_op(launchers, captured):
    def gradient(x, upstream):
        x = x.detach().requires_grad_()
        return launchers.centre_op(*torch.autograd.grad(launchers.Negated.apply(x), x, upstream))

    x, upstream = torch.randn(2, 2, 8)
    torch.testing.assert_close(captured(gradient, x, upstream)(x, upstream), [centred(-upstream)])


def test_a_size_that_must_be_a_constant_is_checked(launchers, captured):
    with pytest.warns(
        UserWarning, match=r"needs n as a constant, so only 8 is covered .at .*launchers.py:\d"
    ):
        node = captured(launchers.count_up, torch.ones(8), dynamic_shapes=({0: "n"},))
    assert node(torch.ones(8))[0].tolist() == list(range(8))
    with pytest.raises(Error, match="it needs"):
        node(torch.ones(16))


def test_a_constant_stays_one_where_the_gpu_would_round_otherwise(launchers, captured):
    node = captured(launchers.tiles, torch.ones(6), dynamic_shapes=({0: Dim("n", min=4, max=6)},))
    assert [node(torch.ones(n))[0].item() for n in (4, 5, 6)] == [1, 2, 2]
    assert len(node.manifest["plans"]) == 3


WEIGHT = torch.ones(4, 8)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda k, x: k.centre(x).sum(), {}, "computes sum in PyTorch.*export"),
        (lambda k, x: k.scale_(x, x[0, 0].item()), {}, "reads a tensor's values"),
        (lambda k, x: k.centre(WEIGHT), {}, "none of its inputs"),
        (lambda k, x: k.scale_(WEIGHT, 2.0), {}, "outlives the call"),
        (lambda k, x: x.t().t(), {}, "launches no Triton kernel"),
        (lambda k, x: k.centre(x), {"dynamic_shapes": {"y": {0: "n"}}}, "unknown argument"),
        (lambda k, x: k.centre(x), {"dynamic_shapes": (None, {2: "n"})}, "axis 2 for x, of rank 2"),
        (lambda k, x: k.centre(x), {"dynamic_shapes": (None, ["n", "n"])}, "n is 4 in one example"),
        (
            lambda k, x: k.centre(x),
            {"dynamic_shapes": (None, [Dim("n", max=3)])},
            "declared n <= 3",
        ),
    ],
)
def test_what_a_node_cannot_hold_is_named(launchers, tmp_path, function, options, message):
    with pytest.raises(Error, match=message):
        deploy.capture(function, (launchers, torch.ones(4, 8)), tmp_path, arch="80", **options)
    assert not list(tmp_path.iterdir())
    assert type(min) is type(len)  # Tracing replaces it for a while.


@needs_launcher
def test_the_manifest_compiles_to_the_same_bundle_and_an_edit_is_kept(launchers, tmp_path):
    node = deploy.capture(launchers.centre, torch.ones(4, 8), tmp_path, arch="sm_80")
    assert (
        aot(node.manifest, out=tmp_path / "again").joinpath("centre.bundle").read_bytes()
        == node.bundle.read_bytes()
    )
    deploy.capture(launchers.centre, torch.ones(4, 8), tmp_path, arch="sm_80")
    node.manifest.write_text(node.manifest.read_text() + "warps = 1\n")
    with pytest.raises(Error, match="edited by hand"):
        deploy.capture(launchers.centre, torch.ones(4, 8), tmp_path, arch="sm_80")
    assert (
        bundle.read(aot(node.manifest, out=tmp_path) / "centre.bundle")[0]["images"][0]["warps"]
        == 1
    )


@pytest.mark.gpu
def test_a_bundle_that_differs_from_the_original_is_refused(launchers, tmp_path):
    factors = iter(range(2, 99))
    with pytest.raises(Error, match="does not match the original: output 0 differs in 8 of 8"):
        deploy.capture(
            lambda x: launchers.scale_(x, 2.0 * next(factors)), torch.ones(8).cuda(), tmp_path
        )


class Model(torch.nn.Module):
    """`centre` and `scale_` are launchers, or the same in PyTorch."""

    def __init__(self, centre, scale_):
        super().__init__()
        self.centre, self.scale_ = centre, scale_
        self.layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(2))

    def forward(self, x):
        self.last = x
        for layer in self.layers:
            x = x + self.centre(layer(x))
        columns = x.transpose(0, 2).relu()  # It keeps the order in memory.
        before, view = columns + 1, columns[2:]
        self.scale_(columns.transpose(0, 2), 2.0)
        return view * before[2:], self.centre(x.flatten(0, 1)[1:, :4])


def in_the_reference_evaluator(exported, x):
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    from interpreting import interpreted

    def op(path):
        def run(_, *arrays):
            return tuple(y.numpy() for y in interpreted(path, *map(torch.tensor, arrays)))

        return type(path.stem, (OpRun,), {"op_domain": "warpsmith.model", "_run": run})

    evaluator = ReferenceEvaluator(str(exported.graph), new_ops=list(map(op, exported.manifests)))
    return evaluator.run(None, {"x": x})


def in_onnx_runtime(exported, x):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(*exported.libraries))
    providers = {"CUDAExecutionProvider"}.intersection(onnxruntime.get_available_providers())
    session = onnxruntime.InferenceSession(
        exported.graph,
        options,
        [*((p, {"use_tf32": 0}) for p in providers), "CPUExecutionProvider"],
    )
    return session.run(None, {"x": x})


@pytest.mark.parametrize(
    ("device", "emit", "run"),
    [
        ("cpu", [], in_the_reference_evaluator),
        pytest.param(
            "cuda", ["onnxruntime"], in_onnx_runtime, marks=[pytest.mark.gpu, needs_onnxruntime]
        ),
    ],
)
def test_a_model_becomes_a_graph_that_matches_pytorch(launchers, tmp_path, device, emit, run):
    pytest.importorskip("onnx")
    model = Model(launchers.centre, launchers.scale_).to(device)
    example, shapes = torch.randn(1, 5, 8, device=device), ({0: "batch", 1: Dim("length", min=2)},)
    arch = "sm_80" if device == "cpu" else None
    exported = deploy.export(
        model, (example,), tmp_path, dynamic_shapes=shapes, arch=arch, emit=emit
    )
    assert len(exported.manifests) == 3  # The two layers share one.
    assert type(vars(model).get("last", example)) is torch.Tensor
    model.cpu().centre, model.scale_ = centred, torch.Tensor.mul_
    for shape in [(1, 5, 8), (3, 2, 8), (2, 33, 8)]:
        x = torch.randn(shape)
        for got, wanted in zip(run(exported, x.numpy()), model(x), strict=True):
            np.testing.assert_allclose(got, wanted.detach(), rtol=2e-3, atol=2e-3)


def test_sizes_that_need_another_graph_are_refused_at_launch(launchers, tmp_path):
    pytest.importorskip("onnx")

    def model(x):
        return launchers.centre(x.sin() if x.shape[0] < 100 else x.cos())

    with pytest.warns(UserWarning, match="n = 100 will be refused.*another graph"):
        exported = deploy.export(
            model, torch.ones(4, 8), tmp_path, dynamic_shapes=({0: "n"},), arch="80"
        )
    x = torch.randn(99, 8)
    np.testing.assert_allclose(
        in_the_reference_evaluator(exported, x.numpy())[0], centred(x.sin()), atol=1e-6
    )
    with pytest.raises(Error, match="it needs"):
        in_the_reference_evaluator(exported, np.ones((100, 8), np.float32))
