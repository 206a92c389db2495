"""Reads from Triton's IR what a kernel does with its parameters."""

import functools
import importlib
import math
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_WRITERS = (
    *("tt.store", "tt.atomic_rmw", "tt.atomic_cas"),
    *("tt.descriptor_store", "tt.descriptor_reduce", "tt.descriptor_scatter"),
)
_READERS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather", *_WRITERS)
_FROM_FIRST = ("tt.addptr", "tt.advance", "tt.make_tensor_ptr", "tt.make_tensor_descriptor")
_SAME_VALUE = ("tt.splat", "tt.broadcast", "tt.expand_dims", "arith.extsi", "arith.trunci")
_OPERATORS = {
    **{"arith.addi": "({} + {})", "arith.subi": "({} - {})", "arith.muli": "({} * {})"},
    **{"arith.divsi": "({} // {})", "arith.remsi": "({} % {})", "arith.extsi": "{}"},
    **{"arith.minsi": "min({}, {})", "arith.maxsi": "max({}, {})"},
}
_ONLY_SCALE = ("tt.addptr", "arith.sitofp", "arith.uitofp")


@dataclass(frozen=True)
class _Op:
    name: str
    operands: list[int]
    results: list[int]
    regions: list[int]
    region: int | None
    """The one that it is in."""
    detail: Any


@dataclass(frozen=True)
class Uses:
    """Parameters are numbered as in the compiled kernel."""

    written: frozenset[int]
    bounds: dict[int, int]
    """Sizes that only mask one `tl.arange`, which nothing repeats, and where that ends."""
    arithmetic: list[tuple[frozenset[int], str]]
    """Conditions under which it computes from its scalar parameters alone what Python would, with
    the parameters that each uses. Those are written {0}, {1} and so on."""


def largest_tensor(text: str) -> int:
    shapes = set(re.findall(r"tensor<((?:\d+x)+)", text))
    return max((math.prod(map(int, shape.split("x")[:-1])) for shape in shapes), default=0)


def _detail(op: Any, name: str) -> Any:
    if name == "tt.func":
        return op.get_str_attr("sym_name")
    if name == "tt.call":
        return op.get_flat_symbol_ref_attr("callee")
    if name == "tt.elementwise_inline_asm":
        return bool(re.search(r"\b(st|red|atom|multimem)\.", op.get_str_attr("asm_string")))
    return None


def _reach(starts: Iterable[int], step: Callable[[int], Iterable[int]]) -> set[int]:
    found, waiting = set[int](), list(starts)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting.extend(step(value))
    return found


class _Graph:
    def __init__(self, text: str) -> None:
        self._ops: list[_Op] = []
        self._blocks: dict[int, dict[int, list[int]]] = defaultdict(dict)
        """Each region's blocks, in order, and their arguments."""
        # The bindings give no integer attributes, so those come from the text, in the same order.
        self._numbers: dict[str, Iterator[Any]] = {
            "arith.cmpi": iter(re.findall(r"= arith\.cmpi (\w+)", text)),
            "arith.constant": iter(re.findall(r"= arith\.constant (-?\d+ : i\d+)?", text)),
            "tt.make_range": iter(re.findall(r"= tt\.make_range \{end = (\d+)", text)),
        }
        ir = importlib.import_module("triton._C.libtriton").ir
        context = ir.context()
        ir.load_dialects(context)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.ttir").write_text(text)
            ir.parse_mlir_module(str(Path(folder, "kernel.ttir")), context).walk(self._visit)
        self._functions = {op.detail: op for op in self._ops if op.name == "tt.func"}
        self._within: dict[int | None, list[_Op]] = defaultdict(list)
        self._users: dict[int, list[_Op]] = defaultdict(list)
        for op in self._ops:
            self._within[op.region].append(op)
            for operand in op.operands:
                self._users[operand].append(op)

    def _visit(self, op: Any) -> None:
        name, block, region = op.get_name(), op.get_block(), None
        if block is not None:
            region = block.get_parent().id()
            arguments = [block.get_argument(i).id() for i in range(block.get_num_arguments())]
            self._blocks[region][block.id()] = arguments
        self._ops.append(
            _Op(
                name,
                [op.get_operand(i).id() for i in range(op.get_num_operands())],
                [op.get_result(i).id() for i in range(op.get_num_results())],
                [op.get_region(i).id() for i in range(op.get_num_regions())],
                region,
                next(self._numbers[name]) if name in self._numbers else _detail(op, name),
            )
        )

    def _arguments(self, region: int) -> list[int]:
        return next(iter(self._blocks[region].values()), [])

    def parameters(self, entry: str) -> list[int]:
        return self._arguments(self._functions[entry].regions[0])

    def _yielded(self, region: int) -> list[int]:
        return self._within[region][-1].operands if self._within[region] else []

    def _flows(self, op: _Op) -> Iterator[tuple[list[int], list[int]]]:
        """Pairs of lists, in which each value of the first may be an address from the second."""
        if op.name == "scf.for":
            for carried in (op.operands[3:], self._yielded(op.regions[0])):
                yield self._arguments(op.regions[0])[1:], carried
                yield op.results, carried
        elif op.name == "scf.if":
            yield from ((op.results, self._yielded(region)) for region in op.regions)
        elif op.name == "scf.while":
            test, body = op.regions
            yield from ((self._arguments(test), c) for c in (op.operands, self._yielded(body)))
            yield from ((to, self._yielded(test)[1:]) for to in (op.results, self._arguments(body)))
        elif op.name == "tt.call":
            (body,) = self._functions[op.detail].regions
            yield self._arguments(body), op.operands
            yield from (
                (op.results, o.operands) for o in self._within[body] if o.name == "tt.return"
            )
        elif op.name.startswith("cf.") and op.region is not None:
            for arguments in list(self._blocks[op.region].values())[1:]:
                yield from ((arguments, [operand] * len(arguments)) for operand in op.operands)
        elif op.name not in (*_READERS, "arith.cmpi"):
            sources = op.operands[:1] if op.name in _FROM_FIRST else op.operands
            yield from ((op.results, [operand] * len(op.results)) for operand in sources)

    def written(self) -> set[int]:
        sources = defaultdict(list)
        targets = []
        for op in self._ops:
            for to, of in self._flows(op):
                for value, source in zip(to, of, strict=False):
                    sources[value].append(source)
            if op.name in _WRITERS:
                targets.append(op.operands[0])
            elif op.name == "tt.elementwise_inline_asm" and op.detail:
                targets += op.operands
        return _reach(targets, sources.__getitem__)

    def _copies(self, value: int) -> set[int]:
        return _reach(
            [value], lambda v: (op.results[0] for op in self._users[v] if op.name in _SAME_VALUE)
        )

    @functools.cached_property
    def _ranges(self) -> dict[int, int]:
        made = [op for op in self._ops if op.name == "tt.make_range"]
        return {value: int(op.detail) for op in made for value in self._copies(op.results[0])}

    def bound(self, size: int) -> int | None:
        copies, ends = self._copies(size), []

        def masked_range(op: _Op) -> int | None:
            if op.name != "arith.cmpi" or op.detail[1:] not in ("lt", "gt"):
                return None
            low, high = op.operands if op.detail[1:] == "lt" else op.operands[::-1]
            return self._ranges.get(low) if high in copies else None

        def carries(op: _Op) -> bool:
            return op.name in (*_SAME_VALUE, "arith.muli", "arith.addi")

        # Beside its masks, it may scale an address or become a float, and do nothing else.
        for value in _reach([size], lambda v: (o.results[0] for o in self._users[v] if carries(o))):
            for op in self._users[value]:
                if (end := masked_range(op)) is not None:
                    ends.append(end)
                elif not carries(op) and op.name not in _ONLY_SCALE:
                    return None
        return max(ends, default=None)

    def arithmetic(self, parameters: list[int]) -> Iterator[str]:
        """The GPU wraps at 32 bits and divides towards zero, where Python does neither."""
        texts = {value: f"{{{index}}}" for index, value in enumerate(parameters)}
        wide = set[int]()
        for op in self._ops:
            if op.name == "arith.constant" and op.detail:
                texts[op.results[0]] = f"({op.detail.split()[0]})"
            elif op.name in _OPERATORS and all(operand in texts for operand in op.operands):
                operands = [texts[operand] for operand in op.operands]
                texts[op.results[0]] = text = _OPERATORS[op.name].format(*operands)
                if op.name == "arith.extsi" or wide.intersection(op.operands):
                    wide.add(op.results[0])
                elif op.name == "arith.muli":
                    yield f"-2147483648 <= {text} <= 2147483647"
                if op.name in ("arith.divsi", "arith.remsi"):
                    yield f"{operands[0]} >= 0 and {operands[1]} > 0"


@functools.lru_cache(256)
def uses(text: str, entry: str) -> Uses:
    graph = _Graph(text)
    parameters, written = graph.parameters(entry), graph.written()
    bounds = {index: graph.bound(value) for index, value in enumerate(parameters)}
    return Uses(
        frozenset(index for index, value in enumerate(parameters) if value in written),
        {index: end for index, end in bounds.items() if end is not None},
        [(frozenset(map(int, re.findall(r"{(\d+)}", t))), t) for t in graph.arithmetic(parameters)],
    )
