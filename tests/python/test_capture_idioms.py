"""What launchers commonly do in Python is followed, or else named."""

import dataclasses
import itertools
import math
import numbers
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch.export import Dim

from deploying import HERE
from warpsmith import deploy
from warpsmith._aot import loading, manifest
from warpsmith._aot.tables import Error

pytestmark = [
    pytest.mark.triton,
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]

UP_TO_40 = ({0: Dim("n", min=1, max=40)},)


@pytest.fixture(scope="module")
def launchers():
    return deploy.load(HERE / "launchers.py")


@pytest.fixture
def captured(tmp_path):
    """Of a function of 12 numbers. It gives a function that returns the list of its outputs."""
    from interpreting import interpreted

    def capture(function, shapes=UP_TO_40, quietly=True):
        with warnings.catch_warnings():
            warnings.simplefilter("error" if quietly else "always", UserWarning)
            node = deploy.capture(
                function, torch.ones(12), tmp_path, dynamic_shapes=shapes, arch="80"
            )
        return lambda x: interpreted(node.manifest, x)

    return capture


@pytest.mark.parametrize(
    "term",
    [
        lambda x: isinstance(x.shape[0], int) + 2 * isinstance(x.shape[0], numbers.Integral),
        lambda x: 5 if isinstance(1 / x.shape[0], float) else 7,
        lambda x: 100 if x.shape[0] == 12 else x.shape[0],
        lambda x: math.sqrt(len(x)) + min(len(x) / 8, 2.0),
        lambda x: 10 * math.ceil(math.log2(len(x))) + math.floor(math.log2(len(x))),
        lambda x: 100 * abs(len(x) - 9) + 3 * (len(x) & 3) + (len(x) & ~7) + divmod(len(x), 5)[1],
    ],
)
def test_arithmetic_on_sizes_stays_dynamic(launchers, captured, term):
    node = captured(lambda x: launchers.half_plus(x, term(x)))
    for n in (1, 7, 8, 12, 17, 40):
        x = torch.randn(n)
        torch.testing.assert_close(node(x), [x / 2 + term(x)])


def test_what_no_formula_says_holds_for_the_example_alone(launchers, captured):
    with pytest.warns(UserWarning, match="only 12 is covered"):
        node = captured(lambda x: launchers.half_plus(x, round(len(x) / 5)), quietly=False)
    assert node(torch.zeros(12))[0].tolist() == [2] * 12
    with pytest.raises(Error, match="it needs"):
        node(torch.zeros(13))


@pytest.mark.parametrize("view", [torch.squeeze, lambda x: x[-2:], lambda x: x[2:], lambda x: x[1]])
def test_a_view_that_is_another_at_a_size_of_one_is_refused_there(launchers, captured, view):
    with pytest.warns(UserWarning, match="n = 1 will be refused.*specially, in a"):
        node = captured(lambda x: launchers.half_plus(view(x), 0), quietly=False)
    x = torch.randn(3)
    torch.testing.assert_close(node(x), [view(x) / 2])
    with pytest.raises(Error, match="it needs"):
        node(x[:1])


def test_tuples_of_tensors_sizes_and_constants(launchers, captured):
    def launch(x):
        return launchers.gather(x.expand(4, -1).contiguous().t())

    x = torch.randn(7)
    assert torch.equal(captured(launch)(x)[0], x[:, None].expand(7, 4))


def test_an_autotuner_does_not_reset_what_an_earlier_launch_made(launchers, captured):
    assert captured(launchers.twice_the_total)(torch.ones(40))[0] == 80


def test_gpus_with_other_numbers_of_sms_are_covered(launchers, captured):
    def by_share(x):  # The interpreter's GPU has 3 SMs.
        return launchers.half_plus(x, 1 if len(x) <= launchers.sm_count() else 2)

    node = captured(by_share)
    assert [node(torch.zeros(n))[0][0] for n in (3, 4)] == [1, 2]


def test_a_number_of_sms_that_must_be_plain_does_not_shut_out_other_gpus(launchers, captured):
    with pytest.warns(UserWarning, match="number of SMs is fixed at 108"):
        node = captured(lambda x: launchers.half_plus(x, int(launchers.sm_count())), quietly=False)
    assert node(torch.zeros(1))[0] == 108


def test_a_compiled_kernel_that_the_launcher_keeps_works_again(launchers, captured):
    kept, x = [], torch.randn(5)
    node = captured(lambda x: launchers.half_plus(x, 1, kept=kept))
    torch.testing.assert_close(node(x), [x / 2 + 1])


def test_streams_guards_dataclasses_and_ops_of_a_library(launchers, captured):
    library = torch.library.Library("idioms", "DEF")
    library.define("shift(Tensor x) -> Tensor")
    library.impl("shift", lambda x: launchers.half_plus(x, 3), "CUDA")

    def launch(x):
        from torch.utils._triton import has_triton

        assert has_triton() and not torch.cuda.is_current_stream_capturing()
        with torch.accelerator.device_index(0), torch.cuda.stream(torch.cuda.current_stream()):
            return dataclasses.make_dataclass("Result", ["y"])(torch.ops.idioms.shift(x))

    x = torch.randn(5)
    torch.testing.assert_close(captured(launch)(x), [x / 2 + 3])


def test_a_reinterpreted_pointer_has_its_new_type(launchers, tmp_path):
    def launch(x):
        y = torch.empty_like(x)
        launchers._tiles[(1,)](loading.triton().reinterpret(y, launchers.tl.int32), 8)
        return y

    node = deploy.capture(launch, torch.ones(1), tmp_path, arch="80")
    (step,) = manifest.read_toml(node.manifest)["plans"][0]["steps"]
    assert step["signature"].startswith("*i32") and step["arguments"]["y"]["reinterpret"]


def test_what_is_fixed_or_left_out_is_named(launchers, tmp_path):
    pytest.importorskip("onnx")
    seeds = itertools.count(2)

    def model(x, state, batch):
        state += 1
        return launchers.half_plus(x + batch.bias, next(seeds)), batch

    example = torch.ones(4), torch.ones(4), SimpleNamespace(bias=torch.ones(4))
    with pytest.warns(UserWarning) as caught:
        deploy.export(model, example, tmp_path, arch="80")
    said = " ".join(str(warning.message) for warning in caught)
    for words in ("call to call", "writes to state", "inside its Simple", "returns a Simple"):
        assert words in said


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda k, x: torch.tensor([x.data_ptr()]), r"address as a number.*idioms.py:\d+"),
        (lambda k, x: torch.special.bessel_j0(k.half_plus(x, 1)), "onnx.export fails.*bessel_j0"),
    ],
)
def test_a_refusal_names_its_cause(launchers, tmp_path, function, message):
    pytest.importorskip("onnx")
    with pytest.raises(Error, match=message):
        deploy.export(function, (launchers, torch.ones(4)), tmp_path, arch="80")


def test_a_script_that_fills_a_list_on_the_gpu_loads(tmp_path):
    (tmp_path / "script.py").write_text("""import torch
made = []
for n in (1, 2):
    made.append(torch.ones(n, device="cuda"))
sums = [x.sum() for x in made]
first = sums[0]
LAST = 1
""")
    assert loading.run_file(tmp_path / "script.py", 90).LAST == 1
