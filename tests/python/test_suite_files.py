"""The readers of suite files, and the parts of a run that need no judge."""

import copy
import functools
import json
import os
import random
import subprocess
import sys
import threading

import pytest
import torch
from torch.utils._pytree import tree_leaves

import suite_files as files
from suite_files import write
from warpsmith._judge import ProblemError
from warpsmith._judge.placing import placed
from warpsmith._suites import opened, sharing, sweep
from warpsmith._suites.files import catalog, trace
from warpsmith._suites.running import layout
from warpsmith._suites.running.counting import Count
from warpsmith._suites.running.shrinking import shrunk

JUNK = [None, True, -1, 0, 1.5, 1e400, 2**70, "", "x", "../x", "half // 0", "\0", [], [[]], {}]


def changed(document, path, value):
    document = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


def paths_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [path for key in keys for path in [(key,), *((key, *it) for it in paths_in(value[key]))]]


def reader(folder, name):
    """A good document, and a function that reads another in its place."""
    problem = catalog.problem_at(
        files.gpu_mode_task(folder / "p") if name == "task.yml" else files.sol_problem(folder / "p")
    )
    documents = {
        "definition.json": files.DEFINITION,
        "workload.jsonl": files.WORKLOAD,
        "solution.json": files.SOLUTION,
        "task.yml": files.TASK,
    }

    def read(document):
        file = write(folder / "p" / name, document)
        return trace.Solution(file) if name == "solution.json" else problem.checked_digest()

    return documents[name], read


@pytest.mark.parametrize(
    ("name", "path", "value", "words"),
    [
        ("definition.json", ("inputs", "x", "dtype"), "half", "inputs.x.dtype is 'half'"),
        ("definition.json", ("inputs", "x", "shape", 1), "n", "inputs.x.shape[1] is 'n'"),
        ("definition.json", ("axes", "half", "value"), ..., "axes.half.value is missing"),
        ("definition.json", ("axes", "width", "expression"), "width", "depends on itself"),
        ("workload.jsonl", ("axes", "rows"), -1, "line 1: axes.rows is -1"),
        ("workload.jsonl", ("inputs", "x", "type"), "custom", "no custom_inputs_entrypoint"),
        ("solution.json", ("sources", 1, "path"), "../parts.py", "sources[1].path is '../"),
        ("solution.json", ("spec", "entry_point"), "run", "spec.entry_point is 'run'"),
        ("task.yml", ("files", 2, "source"), "gone.py", "files[2].source names a bad file"),
        ("task.yml", ("tests", 0), 7, "tests[0] is 7"),
    ],
)
def test_a_malformed_file_is_named_with_its_key(tmp_path, name, path, value, words):
    document, read = reader(tmp_path, name)
    read(document)
    with pytest.raises(ProblemError) as caught:
        read(changed(document, path, value))
    assert str(caught.value).startswith(str(tmp_path / "p" / name)) and words in str(caught.value)


@pytest.mark.parametrize("name", ["definition.json", "workload.jsonl", "solution.json", "task.yml"])
def test_a_fuzzed_file_is_read_or_refused(tmp_path, name):
    document, read = reader(tmp_path, name)
    chance, text, refusals = random.Random(name), json.dumps(document), 0
    for turn in range(300):
        cut = chance.randrange(len(text))
        try:
            if turn % 3:
                read(
                    changed(
                        document, chance.choice(paths_in(document)), chance.choice([*JUNK, ...])
                    )
                )
            else:
                read(
                    text[:cut]
                    + chance.choice('{["\\:,&*!-\n\0')
                    + text[cut + chance.randrange(3) :]
                )
        except ProblemError as error:
            assert str(tmp_path) in str(error)
            refusals += 1
    assert 100 < refusals < 300


def test_a_suite_is_read_through_links_and_in_part(tmp_path):
    """As Hugging Face's cache holds it."""
    root = tmp_path / "snapshot"
    for name, content in [
        ("definitions/norms/scaled_norm.json", files.DEFINITION),
        ("workloads/norms/scaled_norm.jsonl", files.WORKLOAD),
        ("level2/7_ReLU.py", files.RELU),
    ]:
        (root / name).parent.mkdir(parents=True)
        (root / name).symlink_to(write(tmp_path / "blobs" / str(len(name)), content))
    trace, kernelbench = catalog.problems_in(root)
    assert (trace.name, kernelbench.name) == ("scaled_norm", "level2/7_ReLU")
    assert trace.checked_digest()
    assert catalog.problems_in(root / "definitions/norms") == [trace]
    assert catalog.problems_in(kernelbench.path) == [kernelbench]


@pytest.mark.triton
def test_compilers_find_cutlass_and_the_libraries_of_wheels(tmp_path, monkeypatch):
    from warpsmith._suites.running import toolkits

    def compile_with(*words):
        subprocess.run(["c++", *words], cwd=tmp_path, check=True)

    write(tmp_path / "copy/include/cutlass/cutlass.h", "#define FROM_CUTLASS 1\n")
    write(tmp_path / "nvidia/cudnn/include/wheel.h", "int from_wheel();\n")
    write(tmp_path / "nvidia/cudnn/lib/wheel.cpp", "int from_wheel() { return 0; }\n")
    compile_with("-shared", "nvidia/cudnn/lib/wheel.cpp", "-o", "nvidia/cudnn/lib/libwheel.so.9")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("CUTLASS_DIR", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("CUTLASS_ROOT", str(tmp_path / "copy"))
    monkeypatch.setenv("WARPSMITH_CACHE", str(tmp_path / "cache"))
    toolkits.offer_to_compilers()
    headers = "#include <cutlass/cutlass.h>\n#include <wheel.h>\n"
    write(tmp_path / "a.cpp", headers + "int main() { return FROM_CUTLASS * from_wheel(); }")
    compile_with("a.cpp", "-lwheel")


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such a name")
def test_a_name_that_is_not_utf8_costs_only_its_own_submission(tmp_path):
    problems = catalog.problems_in(write(tmp_path / "1_ReLU.py", files.RELU))
    for folder in (b"caf\xe9", "café".encode()):
        write(tmp_path / os.fsdecode(folder) / "level_1_problem_1_sample_0_kernel.py", "")
    pairing = catalog.Pairing(problems, tmp_path)
    assert [it.path.parent.name for it in pairing.submissions] == ["café"]
    assert [r"caf\xe9" in it and "not UTF-8" in it for it in pairing.faults] == [True]


def test_a_solution_that_names_no_definition_belongs_to_the_one_beside_it(tmp_path):
    problems = catalog.problems_in(files.sol_problem(tmp_path / "norm"))
    for folder in ("norm", "other"):
        write(tmp_path / folder / "solution.json", files.SOLUTION | {"definition": "renamed"})
    (found,) = catalog.Pairing(problems, tmp_path).submissions
    assert found.path.parent.name == "norm"


def test_submissions_find_their_problems(tmp_path):
    suite, runs = tmp_path / "suite", tmp_path / "runs"
    for level in (1, 2):
        write(suite / f"level{level}/10_Op.py", files.RELU)
        files.gpu_mode_task(suite / f"contest{level}/add")
    files.sol_problem(suite / "L1/norm")
    wanted = {
        write(runs / "level_2_problem_10_sample_3_kernel.py", ""): "level2/10_Op.py",
        write(runs / "contest1/add/fast.py", "custom_kernel"): "contest1/add/task.yml",
        write(runs / "any/name.json", files.SOLUTION): "L1/norm/definition.json",
    }
    write(runs / "level_1_problem_1_sample_0_kernel.py", "")
    write(runs / "eval_results.json", {})
    write(runs / "add.py", "custom_kernel")
    pairing = catalog.Pairing(catalog.problems_in(suite), runs)
    assert {
        it.path: str(it.problem.path.relative_to(suite)) for it in pairing.submissions
    } == wanted
    assert len(pairing.faults) == 1 and "add.py fits both" in pairing.faults[0]


@pytest.mark.parametrize(
    ("text", "uses"),
    [("import torch, triton", True), ("from triton import jit", True), ("# no triton", False)],
)
def test_triton_is_noticed_so_that_its_interpreter_is_not_timed(tmp_path, text, uses):
    problem = catalog.problem_at(write(tmp_path / "1_ReLU.py", files.RELU))
    submission = catalog.Submission(problem, write(tmp_path / "mine.py", text))
    assert opened.solution_record(submission)["uses_triton"] == uses


def test_any_strided_tensor_survives_the_judges_arrays():
    chance = random.Random(1)
    dtypes = [torch.bool, torch.int16, torch.float64, torch.bfloat16, torch.float8_e5m2]
    for _ in range(200):
        shape = [chance.randint(1, 5) for _ in range(chance.randint(0, 4))]
        tensor = torch.randint(0, 5, shape).to(chance.choice(dtypes))
        tensor = tensor.permute(chance.sample(range(len(shape)), len(shape)))
        tensor = tensor[
            tuple(slice(chance.randrange(it), None, chance.randint(1, 2)) for it in tensor.shape)
        ]
        tensor = tensor.expand(chance.randint(1, 2), *tensor.shape)
        leaf, array = layout.describe(tensor), layout.stored(tensor).clone()
        again = layout.view(array.view(leaf["extents"]), leaf)
        assert again.stride() == tensor.stride() and torch.equal(again.float(), tensor.float())


def test_shrinking_fits_the_budget_with_sizes_that_make_sense():
    def cost(sizes):
        assert sizes["k"] == sizes["depth"] and sizes["channels"] % 24 == 0
        return sizes["batch"] * sizes["k"] * sizes["channels"] * sizes["window"]

    chance = random.Random(2)
    for _ in range(100):
        k, budget = 1 << chance.randint(4, 14), 1 << chance.randint(11, 30)
        sizes = {
            "batch": 128,
            "k": k,
            "depth": k,
            "channels": 24 << chance.randrange(6),
            "window": 5,
        }
        found = shrunk(sizes, list(sizes), cost, budget)
        # batch and k may be equal, and are then halved together.
        assert min(budget / 4, cost(sizes) - 1) < cost(found) <= budget and found["window"] == 5


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_a_recurrence_is_sized_without_taking_its_steps(kind, batch_first):
    def shapes_and_flops(device):
        with torch.device(device), placed(torch.device(device)), Count() as count:
            result = kind(4, 6, 2, batch_first=batch_first, bidirectional=True)(torch.rand(9, 7, 4))
        return [it.shape for it in tree_leaves(result)], count.flops

    shapes, flops = shapes_and_flops("meta")
    assert shapes == shapes_and_flops("cpu")[0]
    one_step = 2 * 2 * 9 * 4 * 6 * (4 + 6 + 12 + 6)
    assert 0 < flops <= one_step


def test_devices_share_all_jobs_and_keep_to_their_problems():
    groups = [[(problem, sample) for sample in range(4)] for problem in range(3)]
    together = threading.Barrier(3, timeout=60)

    def work(hand, job):
        together.wait()
        return hand

    done = dict(sharing.share(groups, "abc", work))
    assert sorted(done) == [it for group in groups for it in group]
    assert len({(problem, hand) for (problem, _), hand in done.items()}) == 3
    with pytest.raises(ZeroDivisionError):
        list(sharing.share(groups, "ab", lambda hand, job: 1 / job[1]))


def test_the_jobs_of_lost_hands_are_done_once_by_the_others():
    chance = random.Random(4)
    for _ in range(10):
        lives = {name: chance.randrange(4) for name in "abc"} | {"d": 20}

        def work(hand, job, lives=lives):
            lives[hand] -= 1
            if lives[hand] < 0:
                raise sharing.Lost
            return hand

        groups = [range(0, 7), range(7, 12)]
        assert sorted(job for job, _ in sharing.share(groups, "aabcd", work)) == [*range(12)]
    with pytest.raises(sharing.Lost):
        list(sharing.share(groups, "ab", functools.partial(work, lives={"a": 2, "b": 3})))


@pytest.mark.parametrize(
    ("line", "is_python"),
    [
        ("#define BLOCK {} // threads", False),
        ("static constexpr int BLOCK = {};", False),
        ("é = 'é'; BLOCK = {}", True),
        ("BLOCK: tl.constexpr = tl.constexpr({})", True),
        ("f[grid](x, SUB_BLOCK=1, BLOCK={})\ng(BLOCK=BLOCK)", True),
        ("def f(x, BLOCK={}, *, y=1): pass", True),
        ("source = '''\n#define BLOCK {}\n'''", True),
    ],
)
def test_a_sweep_sets_a_macro_or_a_constant(line, is_python):
    assert sweep.with_value(line.format("1 << 7"), is_python, "BLOCK", "64") == line.format(64)
    assert sweep.with_value(line.format(1), is_python, "LOCK", "64") is None


def test_a_fuzzed_sweep_is_parsed_or_refused():
    chance, parsed = random.Random(3), 0
    for _ in range(2000):
        text = "B" + "".join(chance.choices("=,,112 \\-é", k=chance.randint(0, 6)))
        try:
            variants = sweep.parse([text])
        except ProblemError as error:
            assert repr(text) in str(error)
            continue
        parsed += 1
        assert {it for v in variants for it in v.values()} == set(text.split("=")[1].split(","))
    assert parsed > 20
