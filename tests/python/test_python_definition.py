"""The Python side of a user's problem, without the judge's processes."""

import contextlib
import io
import os
import random

import numpy as np
import pytest
import torch
from torch.nn import functional

from warpsmith._judge import description, evaluation, formula, npy, session
from warpsmith._judge.definition import Case
from warpsmith.judge import Array, Problem, ProblemError

CPU = torch.device("cpu")


def defined(reference=torch.relu, **changes):
    plain = {"inputs": {"x": "n"}, "outputs": {"y": "n"}, "cases": [{"n": 4096}]}
    return Problem(reference, **plain | changes)._definition


def answered(problem, seed=0):
    case = problem.cases[0]
    inputs = evaluation.drawn_inputs(problem, case, case.numbers, CPU, seed)
    return inputs, evaluation.answer(problem, inputs, case.numbers)


def edges_of(described):
    return {
        it.get("note", it["kind"]): it["numbers"] for it in described["cases"] if "given" not in it
    }


def test_the_signature_is_inputs_options_outputs_sizes():
    def strided(w, x, stride, gain=1.0, unused=3):
        return gain * functional.conv1d(x[None], w[None, None], stride=stride)

    problem = defined(
        strided,
        inputs={"x": "n", "w": "k"},
        outputs={"y": "(n - k) // stride + 1"},
        cases=[{"k": 5, "n": 4096, "stride": 2}, {"k": 9, "n": 64, "stride": 1, "gain": 2}],
    )
    described = description.describe(problem)
    assert [(it["kind"], it["name"]) for it in described["parameters"]] == [
        *[("input", "x"), ("input", "w"), ("integer", "stride"), ("scalar", "gain")],
        *[("output", "y"), ("size", "n"), ("size", "k")],
    ]
    assert problem.cases[0].numbers == {"stride": 2, "gain": 1.0, "n": 4096, "k": 5}
    assert description.measure(problem, problem.cases[0].numbers)["shapes"]["y"] == (2046,)
    sizes = {note: (it["n"], it["k"]) for note, it in edges_of(described).items()}
    assert sizes == {
        "one element": (1, 1),
        "odd": (67, 9),
        "long n": (1031, 3),
        "long k": (33, 9),
        "misaligned": (16, 9),
    }


def test_default_edges_never_exceed_the_cases():
    chance = random.Random(1)
    for _ in range(20):
        sizes = {
            name: chance.choice([1, 2, 7, 64, 5000]) for name in "abcdef"[: chance.randint(1, 6)]
        }
        problem = defined(inputs={"x": list(sizes)}, outputs={"y": list(sizes)}, cases=[sizes])
        for _, choices in description._candidates(problem):
            assert all(1 <= it[name] <= sizes[name] for it in choices for name in sizes)


def test_edges_that_make_no_sense_are_left_out_by_name():
    pairs = description.describe(defined(lambda x: x.view(-1, 2).flip(1).flatten()))
    assert list(edges_of(pairs)) == ["misaligned"]
    assert "'odd' is left out: the reference failed at n=67" in pairs["notes"][1]

    def norm_gradient(x):
        return torch.func.grad(lambda it: functional.rms_norm(it, it.shape, eps=1e-9).sum())(x)

    (note,) = description.describe(defined(norm_gradient))["notes"]
    assert "'one element' is left out: PyTorch's own FP32" in note


def test_the_reference_runs_in_fp64_on_copies():
    inputs, found = answered(defined(lambda x: x.add_(1e-12) + torch.full((1,), 0.1)))
    assert not found.why_not_fp64
    assert torch.equal(found.outputs["y"], inputs[0].double() + 1e-12 + 0.1)


@pytest.mark.parametrize(
    "reference", [lambda x: x.float(), lambda x: x @ torch.eye(len(x), dtype=torch.float32)]
)
def test_a_reference_that_cannot_is_named(reference):
    problem = defined(reference, cases=[{"n": 8}], default_edges=False)
    inputs, found = answered(problem)
    assert torch.equal(found.outputs["y"], inputs[0].double())
    assert "less exact than FP64" in description.describe(problem)["notes"][0]


def test_the_peer_does_the_work_on_its_inputs_device_and_compiles_whole():
    def shifted(x, n):
        return (x + torch.arange(n)).T

    problem = defined(shifted, inputs={"x": (2, "n")}, outputs={"y": ("n", 2)})
    form = session._as_peer(problem)
    assert form(torch.ones(2, 3), n=3)[0].is_contiguous()
    assert form(torch.ones(2, 3, device="meta"), n=3)[0].is_meta
    x = torch.ones(2, 3)
    compiled = torch.compile(lambda it: form(it, n=3), fullgraph=True, backend="eager")
    assert torch.equal(compiled(x)[0], shifted(x, 3))


def test_the_default_atol_follows_the_outputs():
    def typical(problem, **replaced):
        outputs = answered(problem)[1].outputs | replaced
        case = problem.cases[0]
        return evaluation.typical_magnitudes(problem, case, case.numbers, outputs)["y"]

    assert 1e-4 < typical(defined(lambda x: x.softmax(0))) < 2e-4
    assert 0.5 < typical(defined(lambda x: (10 * x).exp())) < 2  # The largest is near 1e15.
    assert typical(defined(lambda x: x * (x == x.max()), cases=[{"n": 1 << 16}])) > 3
    cancelled = torch.tensor(1e-9, dtype=torch.float64)
    assert typical(defined(torch.sum, outputs={"y": ()}), y=cancelled) > 5


def test_inputs_follow_the_seed_whichever_library_draws_them():
    noisy = Array("n", values=lambda shape, n: torch.rand(n).numpy() + np.random.rand(*shape))
    problem = defined(inputs={"x": noisy})
    first, again, other = (answered(problem, seed)[0][0] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cases": []}, "at least one"),
        ({"cases": {"n": 4}}, "list of dicts"),
        ({"cases": [{"m": 4}]}, "lacks n"),
        ({"cases": [{"n": 1e6}]}, "must be a whole number"),
        ({"cases": [{"n": 4, "x": torch.ones(4)}]}, ".npy file or a function"),
        ({"cases": [{"n": 4, "x": "absent.npy"}]}, "does not exist"),
        ({"reference": lambda x: x, "cases": [{"n": 4, "alpa": 0.1}]}, "gives alpa"),
        ({"inputs": {"x": "rows, n"}}, "not a number, a name or arithmetic"),
        ({"inputs": {"x": "__import__('os')"}}, "not a number, a name or arithmetic"),
        ({"inputs": {"x": Array("n", torch.int32)}}, "needs `values`"),
        ({"outputs": {"n": "n"}}, "are named n"),
        ({"outputs": {"y": "n / 2"}}, "use //"),
        ({"outputs": {"y": "n - k"}}, "no case gives a value for k"),
        ({"rtol": float("nan")}, "rtol is nan"),
        ({"name": "My Op"}, "lower-case"),
        ({"outputs": {"y": "2 * n"}}, r"shape \(4096,\), not \(8192,\)"),
        ({"reference": lambda x: (x, x)}, "2 results for 1 outputs"),
        ({"reference": lambda x: x.argsort()}, "an integer dtype"),
        ({"reference": lambda x: x.log().sum(), "outputs": {"y": ()}}, "all of y is NaN"),
        ({"reference": lambda x: x.nothing}, r"AttributeError.*test_python_definition.py, line"),
        ({"inputs": {"x": Array("n", torch.int8, lambda shape: torch.full(shape, 200))}}, "int8"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(ProblemError, match=message):
        answered(defined(**changes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "defines 0"),
        ("x = (", "SyntaxError"),
        ("\nraise SystemExit(3)", "problem.py, line 2"),
        (
            "from warpsmith.judge import *\n"
            "Problem(abs, inputs={'x': 1}, outputs={'y': 1}, cases=[{}]).test('y.cu')",
            "__main__",
        ),
    ],
)
def test_a_file_without_a_problem_says_why(tmp_path, monkeypatch, text, message):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "problem.py").write_text(text)
    with pytest.raises(ProblemError, match=message):
        session.load(tmp_path / "problem.py")


@pytest.mark.parametrize("kind", ["<f2", ">f4", "<f8", "<i2", "?"])
@pytest.mark.parametrize("order", "CF")
def test_a_file_gives_its_values_and_sizes_in_any_layout(tmp_path, kind, order):
    values = np.array([[0, 1, 1], [0, 0, 1]])
    np.save(tmp_path / "x.npy", np.array(values, dtype=kind, order=order))
    shape = ("rows", "n")
    problem = defined(inputs={"x": shape}, outputs={"y": shape}, cases=[{"x": tmp_path / "x.npy"}])
    assert problem.cases == [Case({"rows": 2, "n": 3}, {"x": tmp_path / "x.npy"})]
    assert answered(problem)[0][0].tolist() == values.tolist()
    with pytest.raises(ProblemError, match=r"has the shape \(2, 3\), but x is \(2, 4\)"):
        problem.check_fit(problem.cases[0], {"rows": 2, "n": 4})


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_bad_files_are_refused_and_never_unpickled(tmp_path):
    def refused(message, values, dtype=torch.float32, save=np.save, keep=None):
        saved = io.BytesIO()
        save(saved, values)
        (tmp_path / "x.npy").write_bytes(saved.getvalue()[:keep])
        with pytest.raises(ProblemError, match=message):
            npy.read(tmp_path / "x.npy", dtype)

    refused("Python objects", np.array([MakesAFolder(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()
    refused("an archive", np.ones(3), save=np.savez)
    refused("not a file that numpy.save wrote", np.ones(3), save=np.savetxt)
    refused("cut short", np.ones(3), keep=-1)
    refused("not real numbers", np.ones(3, complex))
    refused("holds NaN", np.array([np.nan]))
    refused("beyond the range", np.array([1e5]), torch.float16)
    refused("beyond torch.int32", np.array([2**31]), torch.int32)
    refused("but the input is", np.ones(3), torch.int32)


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_files_and_formulas_are_refused_or_usable(tmp_path):
    chance = random.Random(2)

    def mutated(text, alphabet):
        text = bytearray(text)
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(min(len(text), 80))] = chance.choice(alphabet)
        return bytes(text)

    saved = io.BytesIO()
    np.save(saved, np.ones((4, 6), np.float32))
    usable = {"file": 0, "formula": 0}
    for _ in range(1500):
        (tmp_path / "x.npy").write_bytes(mutated(saved.getvalue(), b"0123489-(), '<>fiuOV\0\xff"))
        with contextlib.suppress(ProblemError):
            assert npy.read(tmp_path / "x.npy", torch.float32).numel() <= 96
            usable["file"] += 1
        with contextlib.suppress(ProblemError):
            text = mutated(b"(n - k) // 2 + 1", b"nk019 +-*/%().,[]'\0").decode()
            assert formula.shape_of((formula.checked(text),), {"n": 9, "k": 3})[0] >= 0
            usable["formula"] += 1
    assert min(usable.values()) > 10
