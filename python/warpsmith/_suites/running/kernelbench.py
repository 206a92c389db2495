"""A KernelBench file: Model, get_init_inputs and get_inputs, with sizes as its globals."""

import ast
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from warpsmith._judge import ProblemError
from warpsmith._judge.placing import placed
from warpsmith._suites.files.fields import read_text
from warpsmith._suites.running import layout, models
from warpsmith._suites.running.counting import Count
from warpsmith._suites.running.shrinking import Sizes
from warpsmith._suites.running.subject import (
    Call,
    Finding,
    Lazy,
    Subject,
    Variation,
    blaming,
    function_of,
    run_module,
    seed_all,
)
from warpsmith._suites.settings import Record, Settings

_SEED = 42
_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
_META = torch.device("meta")
_PIECE = 1 << 26


def _assigned(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    nodes = (it for it in ast.walk(statement) if isinstance(it, ast.Name))
    return [it.id for it in nodes if isinstance(it.ctx, ast.Store)]


def _parse(path: Path) -> ast.Module:
    """Unlike `ast.parse`, it adds no frame to the message of a syntax error."""
    tree = compile(read_text(path), path, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    return tree


def _literals(path: Path, module: ModuleType) -> Record:
    """The globals that were last set without reading a name. The others follow from them."""
    literal: dict[str, bool] = {}
    for statement in _parse(path).body:
        nodes = (it for it in ast.walk(statement) if isinstance(it, ast.Name))
        reads = any(isinstance(it.ctx, ast.Load) and it.id not in ("int", "float") for it in nodes)
        literal |= dict.fromkeys(_assigned(statement), not reads)
    return {name: getattr(module, name, None) for name in literal if literal[name]}


def _recentred(scale: float, arguments: list[Any]) -> list[Any]:
    """A function of each value that keeps zeros, so symmetric and triangular matrices stay so."""

    def moved(tensor: Any) -> Any:
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point() or tensor.numel() < 2:
            return tensor
        sample = tensor.flatten()[:: tensor.numel() // 4096 | 1]
        low, high = (float(it) for it in torch.aminmax(tensor))
        if low == high or (sample.any() and bool((sample == sample.round()).all())):  # Labels.
            return tensor
        zeros = tensor == 0
        return tensor.sub_((low + high) / 2).mul_(2 * scale / (high - low)).masked_fill_(zeros, 0)

    return [moved(it) for it in arguments]


class KernelBench(Subject):
    trials = 5
    tracks_gradients = False

    def __init__(self, path: Path, settings: Settings, device: torch.device) -> None:
        super().__init__(path, settings, device)
        self._dtype = _DTYPES[settings.dtype]
        with blaming("importing it"):
            module = self._run("_problem", path, {})
        for name in ("Model", "get_inputs", "get_init_inputs"):
            function_of(module, name, "it")
        self._literals = _literals(path, module)
        self._sizes: Sizes = {}
        for name, value in self._literals.items():
            if type(value) is int:
                self._sizes[name] = value
            elif isinstance(value, tuple | list) and all(type(it) is int for it in value):
                self._sizes |= {f"{name}[{i}]": it for i, it in enumerate(value)}
        rates = (name for name, it in self._literals.items() if isinstance(it, float) and it > 0)
        self._no_dropout = {name: 0.0 for name in rates if "drop" in name.lower()}
        self._modules: dict[str, ModuleType] = {}
        self._calls: dict[str, Call] = {}
        self._calls_sizes: Sizes | None = None
        self._maker: Callable[..., nn.Module] = module.Model

    def _run(
        self, name: str, path: Path, values: Record, start: Record | None = None
    ) -> ModuleType:
        """Runs a file. A global that it sets as the problem does gets its entry in `values`."""
        tree = _parse(path)
        body: list[ast.stmt] = []
        for statement in tree.body:
            body.append(statement)
            for it in filter(values.__contains__, _assigned(statement)):
                is_size = f"repr({it}) == {repr(self._literals[it])!r}"
                body += ast.parse(f"if {is_size}: {it} = {values[it]!r}").body
        tree.body = body
        return run_module(name, compile(tree, path, "exec"), start)

    def _globals(self, sizes: Sizes) -> Record:
        """Those that differ from the file's."""
        values: Record = {}
        for key in (it for it in sizes if sizes[it] != self._sizes[it]):
            name = key.partition("[")[0]
            old = self._literals[name]
            values[name] = (
                sizes[key]
                if name == key
                else type(old)(sizes[f"{name}[{i}]"] for i in range(len(old)))
            )
        return values

    def _module(self, sizes: Sizes, official: bool = True) -> ModuleType:
        values = self._globals(sizes) | ({} if official else self._no_dropout)
        key = json.dumps(values)
        if key not in self._modules:
            self._modules[key] = self._run("_problem", self.path, values)
        return self._modules[key]

    def cases(self) -> list[Record]:
        return [{"index": 0, "sizes": self._sizes, "benchmark": True}]

    def footprint(self, case: Record, sizes: Sizes) -> float:
        with _META, placed(_META), torch.no_grad():
            module = self._module(sizes)
            model = module.Model(*module.get_init_inputs()).to(_META)
            inputs = module.get_inputs()
            with Count() as count:
                result = model(*inputs)
        if any(it.numel() == 0 for it in self.results(result)[0]):
            raise ProblemError("an output is empty")
        held = [it for it in (*inputs, *model.parameters()) if isinstance(it, Tensor)]
        return float(sum(map(layout.bytes_of, held)) + count.largest) * self._dtype.itemsize / 4

    def label(self, case: Record) -> str:
        changed = self._globals(case["sizes"])
        texts = {
            name: it if isinstance(it, int) else "x".join(map(str, it))
            for name, it in changed.items()
        }
        return ",".join(f"{name}={it}" for name, it in texts.items()) or "the suite's sizes"

    def survey(self, case: Record) -> Record:
        model = self.reference(case, official=True).function
        assert isinstance(model, nn.Module)
        dropout = bool(self._no_dropout) or models.has_dropout(model)
        return {"constants": models.constants_of(model), "dropout": dropout}

    def changes(self, case: Record) -> str:
        return "noise on the weights that start as ones or zeros" if case["constants"] else ""

    def draw(self, case: Record, official: bool, seed: int, run: int) -> list[Any]:
        # The harness draws on the CPU, which takes longer than all the rest.
        with self.device:
            drawn = self._module(case["sizes"]).get_inputs()
        if not isinstance(drawn, list | tuple):
            raise ProblemError(f"get_inputs gave a {type(drawn).__name__}, but must give a list")
        return [self._cast(it, official) for it in drawn]

    def _cast(self, value: Any, official: bool) -> Any:
        if not isinstance(value, Tensor):
            return value
        # The harness casts integers too.
        real = official or value.is_floating_point()
        return value.to(self.device, self._dtype if real else value.dtype)

    def variations(self, case: Record) -> dict[str, Variation]:
        return {
            f"inputs moved to [-{scale}, {scale}]": functools.partial(_recentred, scale)
            for scale in (1, 8, 0.01)
        }

    def _build(self, maker: Callable[..., nn.Module], case: Record, official: bool) -> nn.Module:
        """As in the harness, two models agree only if they draw their weights in the same order."""
        seed_all(_SEED, self.device)
        arguments = self._module(case["sizes"], official).get_init_inputs()
        arguments = [self._cast(it, official) for it in arguments]
        seed_all(_SEED, self.device)
        with torch.no_grad():
            model = maker(*arguments).to(self.device, self._dtype)
        if not official:
            models.remove_dropout(model)
            models.vary_constants(model, [*map(tuple, case["constants"])], self.settings.seed)
        return model

    def _call(self, who: str, case: Record, official: bool, make: Callable[[], nn.Module]) -> Call:
        if self._calls_sizes != case["sizes"]:
            self._calls, self._calls_sizes = {}, case["sizes"]
        key = f"{who} {official or not (case['constants'] or case['dropout'])}"
        if key not in self._calls:
            model = make()
            self._calls[key] = Call(model, models.restorer(model), weights=[*model.parameters()])
        kept = self._calls[key]

        def reset() -> None:
            kept.reset()
            models.allow_functional_dropout(official)
            if not official:  # For a forward pass that draws numbers of its own.
                seed_all(_SEED, self.device)

        return Call(kept.function, reset, weights=kept.weights)

    def reference(self, case: Record, official: bool, wide: bool = False) -> Call:
        def make() -> nn.Module:
            if not wide:
                return self._build(self._module(case["sizes"], official).Model, case, official)
            narrow = self.reference(case, official)
            narrow.reset()
            assert isinstance(narrow.function, nn.Module)
            return models.in_fp64(narrow.function)

        return self._call("wide" if wide else "reference", case, official, make)

    def load(self, path: Path, case: Record) -> None:
        sys.path.append(str(path.parent))
        # The harness runs a solution among the problem's globals.
        start = vars(self._module(case["sizes"]))
        module = self._run("_solution", path, self._globals(case["sizes"]), start)
        self._maker = function_of(module, "ModelNew", path)

    def solution(self, case: Record, official: bool) -> Call:
        make = functools.partial(self._build, self._maker, case, official)
        return self._call("solution", case, official, make)

    def check(self, case: Record, arguments: Lazy, got: Any, wanted: Lazy) -> Finding:
        tolerance = 1e-4 if self._dtype == torch.float32 else 1e-2
        close, worst = True, 0.0
        for ours, theirs in zip(self.results(got)[0], wanted(), strict=True):
            for a, b in zip(*(it.flatten().split(_PIECE) for it in (theirs, ours)), strict=True):
                # In this order, as in the harness, rtol scales by the solution's value.
                close &= torch.allclose(a, b, rtol=tolerance, atol=tolerance)
                difference = (a.float() - b.float()).abs().nan_to_num(torch.inf)
                worst = max(worst, float(difference.max()) if len(a) else 0)
        complaint = f"not within atol = rtol = {tolerance:g}; the largest difference is {worst:.3g}"
        if case["dropout"]:
            complaint += ". The harness leaves dropout on, so that even the reference may fail"
        return Finding("" if close else complaint, worst)
