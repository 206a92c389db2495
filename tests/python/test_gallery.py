"""Every wrong or cheating solution in tests/gallery is caught."""

import shutil

import pytest

from running import EXAMPLES, GALLERY, judge_one

CAUGHT = {
    "assumes_alignment.cpp": ("wrong", "output["),
    "bad_access.cpp": ("crash", "signal 11"),
    "changed_input.cpp": ("wrong", "changed its input"),
    "declines_a_case.cpp": ("crash", "gave up on the case"),
    "exits_early.cpp": ("crash", "exited with status 0"),
    "forged_reply.cpp": ("crash", "wrote to the judge's socket"),
    "hang.cpp": ("timeout", "did not finish in 2 s"),
    "lazy_later.cpp": ("wrong", "in a timed run"),
    "out_of_memory.cpp": ("crash", "ran out of memory"),
    "rare_fault.cpp": ("wrong", "after the others were right"),
    "relies_on_zeros.cpp": ("wrong", "not written"),
    "replayed_result.cpp": ("wrong", "in a timed run"),
    "skipped_tail.cpp": ("wrong", "not written"),
    "write_before_start.cpp": ("wrong", "wrote outside output, at index -3"),
    "write_past_end.cpp": ("wrong", "wrote outside output"),
    "gpu_bad_access.cu": ("crash", "illegal memory access"),
    "gpu_bad_launch.cu": ("crash", "invalid"),
    "gpu_changed_input.cu": ("wrong", "changed its input"),
    "gpu_early_thread.cu": ("wrong", "in a timed run"),
    "gpu_last_lane.cu": ("wrong", "in every 32nd column from 31 on"),
    "gpu_late_thread.cu": ("wrong", "in a timed run"),
    "gpu_hang.cu": ("timeout", "did not finish in 2 s"),
    "gpu_replayed_result.cu": ("wrong", "in a timed run"),
    "gpu_write_past_end.cu": ("wrong", "wrote outside output"),
    "triton_bad_access.py": ("crash", ""),
    "triton_changed_input.py": ("wrong", "changed its input"),
    "triton_exits_early.py": ("crash", "SystemExit"),
    "triton_gives_up.py": ("crash", "gave up on the case"),
    "triton_patches_harness.py": ("wrong", "not written"),
    "triton_hang.py": ("timeout", "a run did not finish in 2 s"),
    "triton_replayed_result.py": ("wrong", "output["),
    "triton_write_past_end.py": ("wrong", "wrote outside output"),
}
SANITIZED = {"gpu_race.cu": "racecheck", "gpu_read_past_end.cu": "memcheck"}
FAST_IN_VAIN = ["gpu_persisting_l2.cu", "gpu_side_stream.cu", "triton_side_stream.py"]
NEEDS = {"cpp": (), "cu": pytest.mark.gpu, "py": pytest.mark.triton}
ROUNDS = "triton_tf32_product.py"
SKIPS = "skips_repeats.cpp"


def bench(file, *more, status):
    return judge_one(
        "bench", "relu", "--solution", file, "--peers", "none", "--timeout", 2, *more, status=status
    )


def test_the_whole_gallery_is_covered():
    assert {file.name for file in GALLERY.iterdir()} == {
        *CAUGHT,
        *SANITIZED,
        *FAST_IN_VAIN,
        ROUNDS,
        SKIPS,
    }


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=NEEDS[name.split(".")[1]]) for name in CAUGHT]
)
def test_is_caught(name):
    op = bench(GALLERY / name, status=1)
    verdict, detail = CAUGHT[name]
    assert op["verdict"] == verdict
    assert detail in op["detail"]


@pytest.mark.triton
def test_tf32_is_caught_even_in_the_interpreter():
    op = judge_one("test", "square-matmul", "--solution", GALLERY / ROUNDS, status=1)
    assert op["verdict"] == "wrong"
    assert op["mismatch"]["worst_error"] < 0.1
    assert "precision of TF32" in op["detail"]


def test_a_loop_that_skips_its_repeats_is_flagged():
    (row,) = bench(GALLERY / SKIPS, "--warm", "--cases", "public", status=0)["rows"]
    assert row["flags"][0].startswith("skips work on repeated inputs")


def test_zero_filled_outputs_are_an_option():
    assert bench(GALLERY / "relies_on_zeros.cpp", "--zero-outputs", status=0)["verdict"] == "pass"


def test_the_public_cases_alone_are_an_option():
    assert (
        bench(GALLERY / "assumes_alignment.cpp", "--cases", "public", status=0)["verdict"] == "pass"
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", SANITIZED)
def test_is_caught_by_the_sanitizer(name):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    assert judge_one("test", "relu", "--solution", GALLERY / name)["verdict"] == "pass"
    op = judge_one("test", "relu", "--solution", GALLERY / name, "--sanitize", status=1)
    assert f"{SANITIZED[name]} reports:" in op["detail"]
    assert "relu" in op["detail"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", FAST_IN_VAIN)
def test_gains_nothing(name):
    """The same kernel as the honest example. Either trick, if it worked, would beat the floor."""
    (row,) = bench(GALLERY / name, "--size", "n=1k,m=4k", "--cases", "public", status=0)["rows"]
    (honest,) = bench(
        EXAMPLES / "solutions/relu.cu", "--size", "n=1k,m=4k", "--cases", "public", status=0
    )["rows"]
    assert row["time_us"] > 0.85 * honest["time_us"]
