"""Manifests, signatures, expressions and tuning records, without compiling anything."""

import copy
import json
import random
import re
import time

import pytest

from deploying import HERE, MATMUL, SOFTMAX, SPREAD
from warpsmith._aot import bundle, expression, manifest, ptx, signature, tuning
from warpsmith._aot.launcher import Tensor
from warpsmith._aot.project import Project, Target
from warpsmith._aot.steps import Pipeline
from warpsmith._aot.tables import Error

pytestmark = pytest.mark.triton


def project(path=SPREAD, changes=None):
    """Keys of `changes` are dotted paths, and None removes one."""
    values = manifest.read_toml(path)
    for dotted, value in (changes or {}).items():
        *parents, key = dotted.split(".")
        table = values
        for parent in parents:
            table = table.setdefault(parent, {})
        table[key] = value
        if value is None:
            del table[key]
    return Project(manifest.parse(values, path.parent))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wraps": 4}, "unknown key 'wraps'; did you mean warps?"),
        ({"outputs.wide.zeros": True}, "outputs.wide: unknown key 'zeros'; did you mean zero?"),
        ({"format": 2}, "format is 2"),
        ({"warps": 3}, "warps is 3, but must be a power of two"),
        ({"warps": True}, "warps is True, but must be a whole number"),
        ({"arch": "sm_75"}, "sm_80 or later"),
        ({"name": "../up"}, "name is '../up'"),
        ({"domain": 'a"b'}, "domain is"),
        ({"signature": "*T, *T, *i32, i32, i64, fp32"}, "6 entries, but the kernel has 7"),
        (
            {"signature": "*T, *T, *i32, i32, i64, fp32, i32"},
            "BLOCK the type i32, but it is a tl.constexpr",
        ),
        ({"signature": "*T, *T, *i32, i32, i64, fp32, TILE=4"}, "TILE where the kernel has BLOCK"),
        ({"signature": "*T, *T, *i64, i32, i64, fp32, 4"}, "has *i64, but tile is i32"),
        ({"signature": "*T, *fp33"}, "entry 2 of the signature, '*fp33': unknown type"),
        ({"signature": "*T:12"}, "the hint is '12'"),
        ({"signature": "*T, fp32:16"}, "only pointers and whole numbers take a hint"),
        ({"signature": "*T,, i32"}, "entry 2"),
        ({"signature": "tensordesc<fp16>"}, "a descriptor has a dtype and up to 5 extents"),
        ({"attributes.plugin_version": "int"}, "TensorRT gives an attribute of that name"),
        ({"outputs.wide.shape": ["sm_count()"]}, "cannot depend on the GPU"),
        ({"outputs.wide": {"in_place": "y"}}, "unknown input 'y'"),
        ({"arguments.n": "x.stride(1)"}, "x has no axis 1"),
        ({"grid": 2**20000}, "a huge number: the constant does not fit 64 bits"),
        ({"dtypes.U": ["i8"]}, "dtypes has U, which the signature does not use"),
        ({"dtypes.T": ["half"]}, "unknown dtype for T 'half'"),
        ({"inputs.x.dtype": "fp16"}, "must be the dtype of an input"),
        ({"inputs": None}, "unknown name 'n'"),
        ({"attributes.x": "int"}, "x is already one of the attributes"),
        ({"attributes.BLOCK": "int"}, "BLOCK is already a constant"),
        ({"attributes.gain": None}, "argument gain: no extent or attribute has its name"),
        ({"attributes.gap": {"type": "int", "default": 0.5}}, "default is 0.5"),
        ({"arguments.gapp": "1"}, "did you mean gap?"),
        ({"arguments.wide_ptr": "x"}, "no argument of the kernel points to the output wide"),
        ({"arguments.n": "n / 2"}, "argument n: 'n / 2': it uses floats"),
        ({"outputs.wide.shape": ["n * BLOCK"]}, "unknown name 'BLOCK'"),
        ({"outputs.wide.shape": ["...", 2]}, "but that of no input does"),
        ({"outputs.wide.shape": [1] * 9}, "rank 9, but the limit is 8"),
        ({"grid": None}, "grid: it has 0 expressions"),
        (
            {"grid": "cdiv(n, BLOK)"},
            "grid: 'cdiv(n, BLOK)': unknown name 'BLOK'; did you mean BLOCK?",
        ),
        ({"grid": "n +"}, "it is no expression"),
        ({"grid": "n // 0"}, "divides by zero"),
        ({"grid": "x"}, "x is a tensor"),
        ({"grid": "x.shape[1]"}, "x has no axis 1"),
        ({"grid": "__import__('os')"}, "is none of cdiv"),
        ({"grid": "n" + " % 7" * 12}, "more than 1000 steps"),
        ({"cases": [{"when": "n", "BLOK": 1}]}, "case 1: unknown constant 'BLOK'"),
        ({"cases": [{"BLOCK": 1}]}, "case 1: when is missing"),
        ({"tune.BLOCK": list(range(257))}, "257 combinations, but the limit is 256"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(Error, match=re.escape(message)):
        project(changes=changes)


@pytest.mark.parametrize(
    "line",
    [
        "a." * 100_000 + "b = 1",
        "k" * 200_000 + " = 1",
        f"inputs.{'k' * 200_000} = 'fp32'",
        f"warps = {'9' * 200_000}",
        f"warps = 0x{'f' * 200_000}",
    ],
    ids=["dotted", "long", "tensor", "decimal", "hexadecimal"],
)
def test_something_huge_gets_a_short_and_quick_refusal(tmp_path, line):
    (tmp_path / "huge.toml").write_text(f"{line}\n{SPREAD.read_text()}")
    start = time.process_time()
    with pytest.raises(Error) as refusal:
        Project(manifest.parse(manifest.read_toml(tmp_path / "huge.toml"), HERE))
    assert len(str(refusal.value)) < 1000 and time.process_time() - start < 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_gives_the_encoding(tmp_path, encoding):
    text = "\ufeff" * ("16" in encoding) + SPREAD.read_text()
    (tmp_path / "m.toml").write_bytes(text.encode(encoding))
    assert manifest.read_toml(tmp_path / "m.toml") == manifest.read_toml(SPREAD)


def test_shapes_bind_names_and_then_require_them():
    def broken(bound, *shapes):
        rules = bound.node.launch_rules(bound.manifest.configs[-1])["require"]
        return [
            rule["text"] for rule in rules if not expression.evaluate(rule["holds"], shapes, [])
        ]

    assert broken(project(MATMUL), (3, 8), (8, 16)) == []
    assert broken(project(MATMUL), (3, 8), (16, 8)) == ["b.shape[0] == k"]
    batched = project(MATMUL, {"inputs.a.shape": ["...", "m", "k"], "inputs.b.shape": ["...", "n"]})
    assert broken(batched, (2, 3, 4, 8), (6, 16)) == []
    assert broken(batched, (2, 3, 4, 8), (5, 16)) == [
        'as many elements in the "..." of b as in that of a'
    ]


def test_constants_of_every_kind():
    entries = signature.parse("-1, 0x10, 1e-5, True, None, 'a, b', tl.int8, * fp16 : 16", {})
    assert [entry.value for entry in entries[:-1]] == [-1, 16, 1e-5, True, None, "a, b", "tl.int8"]
    assert entries[-1] == signature.Argument("fp16", True, 16)


def mutated(text, alphabet, draw):
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(text) + 1)
        text = (
            text[:at]
            + draw.choice(alphabet) * draw.choice([0, 1, 1, 300])
            + text[at + draw.randint(0, 2) :]
        )
    return text


def fuzz(attempt, rounds):
    refused = 0
    for _ in range(rounds):
        try:
            attempt()
        except Error:
            refused += 1
    assert 0 < refused < rounds


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_fuzzed_text_is_read_or_refused(tmp_path):
    draw, alphabet = random.Random(1), "\"'[](){}.,:=*-+/%<\\#\n\0 019enT_é"
    scope = expression.Scope({"n": expression.number(3)}, {"x": 2})
    text = "cdiv(numel(x), 4) % x.shape[-1] < n or not -n"
    entry = ".entry f(.param .u64 .ptr .global .align 1 f_0, .param .align 2 .b8 f_1[2]) // x\n"
    assert ptx.parameter_sizes(entry, "f") == [8, 2]

    def whole_manifest():
        changed = mutated(SPREAD.read_text(), alphabet, draw)
        (tmp_path / "m.toml").write_text(changed)
        Project(manifest.parse(manifest.read_toml(tmp_path / "m.toml"), HERE))

    fuzz(whole_manifest, 1000)
    fuzz(lambda: signature.parse(mutated("*fp32:16, i32:1, N=1e3, 'a'", alphabet, draw), {}), 3000)
    fuzz(lambda: expression.lower(mutated(text, alphabet, draw), scope, whole=False), 3000)
    fuzz(lambda: ptx.parameter_sizes(mutated(entry, alphabet, draw), "f"), 3000)


def spoiled(values, draw):
    """With one value, at any depth, of another kind."""
    values = container = copy.deepcopy(values)
    while True:
        key = draw.choice(list(container) if isinstance(container, dict) else range(len(container)))
        if not (container[key] and isinstance(container[key], dict | list)) or draw.random() < 0.3:
            container[key] = draw.choice(
                [0, -1, 2**70, 0.5, float("nan"), True, "", "n", [], [[]], {}, {"a": 1}]
            )
            return values
        container = container[key]


def test_fuzzed_values_are_read_or_refused():
    draw = random.Random(2)
    for path in (SPREAD, SOFTMAX):
        values = manifest.read_toml(path)
        fuzz(lambda v=values, p=path: Project(manifest.parse(spoiled(v, draw), p.parent)), 1000)
    steps = manifest.read_toml(HERE / "stored/version-1.steps.toml")
    fuzz(lambda: Pipeline(spoiled(steps, draw), HERE / "stored"), 1000)
    record, bound = tuning.read_record(HERE / "stored/version-1.tuning.json"), project(SOFTMAX)
    fuzz(lambda: tuning.winners(bound, spoiled(record, draw)), 1000)


class ScriptedBench:
    """Takes a candidate's BLOCK for its time, and finds those under 64 wrong."""

    gpu, architecture = "none", 80

    def __init__(self, *lengths):
        self.samples = [tuning.Sample([Tensor("fp32", (n,))], {"gap": 1}) for n in lengths]

    def measure(self, path, samples):
        block = bundle.read(path)[0]["images"][0]["constants"]["BLOCK"]
        if block < 64:
            raise Error("wrong")
        return [float(block)] * len(samples)


def tunable(blocks):
    return project(changes={"tune": {"samples": "a.py:a", "reference": "a.py:b", "BLOCK": blocks}})


def test_tuning_keeps_the_fastest_that_is_right_for_each_case():
    bound = tunable([32, 48, 128, 512])
    record = json.loads(json.dumps(tuning.tune(bound, ScriptedBench(1000, 5, 2000), print)))
    general, short = record["results"]
    assert (general["when"], short["when"]) == (None, "n <= BLOCK")
    assert [trial.get("us") for trial in general["trials"]] == pytest.approx(
        [256, None, None, 128, 512]
    )
    assert general["trials"][0]["samples_us"] == [256, 256]
    assert "power of 2" in general["trials"][2]["dropped"]
    winners = tuning.winners(bound, record)
    assert {target: (c.constants, c.warps) for target, c in winners.items()} == {
        Target(80, 1, 1): ({"BLOCK": 128}, 4),
        Target(80, 1, 0): ({"BLOCK": 128}, 1),
    }
    blocks = [
        job.config.constants.get("BLOCK") for job in bound.plan([80, 90], winners) if job.hinted
    ]
    assert blocks == [32, None, 128, 128, 32, None, 32, None]


def test_tuning_fails_if_nothing_is_right():
    with pytest.raises(Error, match=r"no candidate for spread\.sm_80\.fp32\.case1 is right: wrong"):
        tuning.tune(tunable([32]), ScriptedBench(5), print)


def test_a_tuning_record_of_format_1_opens():
    record = tuning.read_record(HERE / "stored/version-1.tuning.json")
    assert tuning.winners(project(SOFTMAX), record) == {Target(90, 1, 0): manifest.Config()}
    (result,) = record["results"]
    result["winner"] = result["trials"][-1]["changes"]
    wanted = manifest.Config(warps=8, constants={"BLOCK": 4096})
    assert tuning.winners(project(SOFTMAX), record) == {Target(90, 1, 0): wanted}
    with pytest.raises(Error, match="for the kernel softmax, not spread"):
        tuning.winners(project(), record)
