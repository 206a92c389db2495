"""Keeps each grade as it is made, so that a run can be killed and taken up again."""

import dataclasses
import fcntl
import json
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites.files.cache import digest, make_folder, write_whole
from warpsmith._suites.files.catalog import Submission
from warpsmith._suites.files.fields import read_json
from warpsmith._suites.settings import Record, Settings


class Journal:
    """A grade is found again only for the same texts, settings, kind of device and release."""

    def __init__(self, folder: Path) -> None:
        self._folder = make_folder(folder / "journal")
        try:
            self._lock = (self._folder / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ProblemError(f"another `warpsmith grade` is writing to {folder}") from None
        except OSError as error:
            raise ProblemError(f"cannot write to {self._folder}: {error.strerror}") from None

    def close(self) -> None:
        self._lock.close()

    def seed(self, fresh: int) -> int:
        """That of the first run in this folder."""
        file = self._folder / "seed"
        if not file.exists():
            write_whole(file, json.dumps(str(fresh)))
        field = read_json(file)
        return int(field.value) if field.text().isdecimal() else field.refuse("a seed")

    @staticmethod
    def key(
        submission: Submission, problem_digest: str, settings: Settings, machine: object
    ) -> str:
        paths = [str(submission.problem.path), str(submission.path)]
        texts = [problem_digest, submission.checked_text()]
        return digest(paths, texts, dataclasses.asdict(settings), machine)

    def find(self, key: str) -> Record | None:
        try:
            kept = json.loads((self._folder / f"{key}.json").read_text())
            return dict(kept["grade"]) if kept["digest"] == digest(kept["grade"]) else None
        except (OSError, ValueError, KeyError, TypeError):  # A damaged one is made again.
            return None

    def keep(self, key: str, grade: Record) -> None:
        text = json.dumps({"digest": digest(grade), "grade": grade})
        write_whole(self._folder / f"{key}.json", text)
