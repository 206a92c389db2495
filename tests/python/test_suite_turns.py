"""Several graders on one device, and the work that is done ahead of them."""

import contextlib
import threading
import time
from pathlib import Path
from unittest import mock

import pytest

import suite_files as files
from suite_files import kernelbench, model_new, write
from warpsmith._suites import crew, grader, machine, opened
from warpsmith._suites.building import Builders
from warpsmith._suites.files import catalog
from warpsmith._suites.settings import Settings
from warpsmith._suites.station import Station
from warpsmith._suites.turns import Turns

pytestmark = pytest.mark.triton


def test_nothing_runs_beside_one_that_is_alone() -> None:
    turns, inside, seen = Turns(), set[int](), list[int]()

    def work(number: int) -> None:
        for step in range(30):
            alone = (number + step) % 3 == 0
            with turns.alone(alone), turns.alone(alone), turns.beside_others():
                inside.add(number)
                time.sleep(0.001)
                seen.extend([len(inside)] * alone)
                inside.remove(number)

    threads = [threading.Thread(target=work, args=(it,)) for it in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [1] * 40


def test_turns_that_wait_come_before_getting_ready() -> None:
    turns, order = Turns(), list[str]()

    def get_ready() -> None:
        with turns.beside_others():
            order.append("ready")

    def take_turn() -> None:
        with turns.turn(), turns.beside_others():
            order.append("turn")

    threads = [threading.Thread(target=it) for it in (get_ready, take_turn, take_turn)]
    with turns.turn():
        for thread in threads:
            thread.start()
        while turns._turns < 3:
            time.sleep(0.001)
    for thread in threads:
        thread.join()
    assert order == ["turn", "turn", "ready"]


def test_nothing_is_judged_once_a_station_is_lost() -> None:
    device, turns = machine.devices("cpu")[0], Turns()
    with (
        contextlib.closing(Station(device, turns)) as lost,
        contextlib.closing(Station(device, turns)) as other,
    ):
        lost._process.kill()
        other.request("end")
        for station in (lost, other):
            with pytest.raises(machine.MachineError, match="ended early"):
                station.request("end")


def test_a_reference_that_tunes_itself_is_planned_alone(tmp_path: Path) -> None:
    problem = catalog.problem_at(write(tmp_path / "1_ReLU.py", f"{files.RELU}\n# autotune\n"))
    station = mock.Mock(device=machine.Device("", 1), turns=Turns())
    station.ask = lambda *_, **__: {"in a turn": station.turns.solution.locked()}
    it = opened.Opened(station, problem, problem.checked_digest(), Settings(), None)
    assert it.plan({"index": 0}, True)["in a turn"]


def test_one_solution_is_alive_at_a_time_and_large_ones_come_last(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    write(tmp_path / "1_Large.py", kernelbench("return x.relu()", width=1024))
    write(tmp_path / "2_Small.py", files.RELU)
    memory = machine.devices("cpu")[0].memory
    monkeypatch.setattr(grader, "_SMALL_SHARE", 20_000 / memory)
    monkeypatch.setattr(crew.LocalCrew, "_graders_for", lambda *_: 2)
    alone = f"""
        import fcntl
        held = open({str(tmp_path / "lock")!r}, "w")
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
    right, tried = "return x.relu()", tmp_path / "tried"
    once = f"""
        if not __import__("os").path.exists({str(tried)!r}):
            open({str(tried)!r}, "w").close()
            raise torch.OutOfMemoryError
        {right}
    """
    for name, forward in {"1_0": right, "2_0": right, "2_1": "return x", "2_2": once}.items():
        file = "level_1_problem_{}_sample_{}_kernel.py".format(*name.split("_"))
        write(tmp_path / "runs" / file, model_new(forward, top=alone))
    given = catalog.Pairing(catalog.problems_in(tmp_path), tmp_path / "runs").submissions
    found = {}
    crew.LocalCrew("cpu", 1).grade(given, Settings(), found.__setitem__)
    ops = [found[it]["op"] for it in given]
    assert [it["verdict"] for it in ops] == ["pass", "pass", "wrong", "pass"]
    assert list(found)[2:] == [given[0], given[3]]
    assert len({ops[i]["rows"][0]["peers"]["pytorch"]["time_us"] for i in (1, 3)}) == 1


def test_triton_kernels_are_compiled_ahead(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    top = """
        import triton, triton.language as tl
        @triton.jit
        def ahead(x, y):
            tl.store(y, tl.load(x))
    """
    forward = "assert x.is_cuda\ny = torch.empty_like(x)\nahead[(1,)](x, y)\nreturn y"
    problem = catalog.problem_at(write(tmp_path / "1_ReLU.py", files.RELU))
    texts = ["import os, triton\nos.abort()", *(model_new(forward, top=top),) * 2]
    texts[2] = texts[2].replace("ahead", "later")
    paths = [write(tmp_path / f"mine_{i}.py", it) for i, it in enumerate(texts)]
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    builders = Builders(2, machine.devices("cpu")[0], Settings())
    (rehearsal,) = builders.rehearse([catalog.Submission(problem, it) for it in paths])
    assert rehearsal.result() == ""
    builders.close()
    assert {it.stem for it in tmp_path.glob("cache/*/*.cubin")} == {"ahead", "later"}
