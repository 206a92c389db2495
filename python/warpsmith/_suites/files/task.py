"""GPU MODE's task.yml."""

import json
from pathlib import Path
from typing import Any

from warpsmith._judge import ProblemError
from warpsmith._suites.files.fields import Field, read_text


def _read_yaml(path: Path) -> Field:
    try:
        import yaml
    except ImportError:
        raise ProblemError(f"reading {path} needs PyYAML: pip install pyyaml") from None
    text = read_text(path)
    try:
        return Field(yaml.safe_load(text), str(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ProblemError(f"{path} is not YAML: {' '.join(str(error).split())}") from None


def _case(field: Field) -> dict[str, Any]:
    for name, member in field.members().items():
        if name == "seed":
            member.count()
        for part in member.elements() if isinstance(member.value, list) else [member]:
            if not isinstance(part.value, int | float | str):
                part.refuse("a number, a word, true or false")
    return dict(json.loads(json.dumps(field.value)))


class Task:
    def __init__(self, path: Path) -> None:
        root = _read_yaml(path)
        root.get("lang", "py").one_of(("py",))
        if root.get("multi_gpu", False).flag():
            root.get("multi_gpu").fail("is set, but a solution is judged on one GPU")
        self.files: dict[str, str] = {}  # Texts by name, but for the submission.
        for entry in root.get("files").elements():
            name, source = entry.get("name").inner_path(), entry.get("source")
            if source.text() == "@SUBMISSION@":
                continue
            try:
                self.files[name] = read_text(path.parent / source.text())
            except ProblemError as error:
                source.fail(f"names a bad file: {error}")
        if "reference.py" not in self.files:
            root.get("files").fail("has no entry named reference.py")
        self.tests = [_case(it) for it in root.get("tests").elements()]
        self.benchmarks = [_case(it) for it in root.get("benchmarks", []).elements()]
        if not self.tests:
            root.get("tests").fail("is empty")
        self.ranking = root.get("ranking_by", "last").one_of(("last", "mean", "geom"))
