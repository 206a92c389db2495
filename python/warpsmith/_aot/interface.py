"""A node as a graph sees it: its inputs, outputs and attributes, as a bundle stores them."""

import keyword
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from warpsmith._aot import expression
from warpsmith._aot.expression import Scope, Steps, Term, lower
from warpsmith._aot.signature import SIZES
from warpsmith._aot.tables import Error, Json, Table, checked, identifier, shown, unknown, within

MOST_RANK = 8
MOST_TENSORS = 64
_ANY = "..."
_RESERVED = (
    *("plugin_version", "plugin_namespace", "tensorrt_plugin_shape_input_indices"),
    *("warpsmith_state", "warpsmith_int64"),
)
"""TensorRT's parser or the plugin gives attributes of these names a meaning of its own."""


class Interface:
    def __init__(
        self,
        table: Table,
        name: str,
        variants: Sequence[Mapping[str, str]],
        constants: Collection[str] = (),
    ) -> None:
        self._table, self.variants = table, variants
        self._taken = dict.fromkeys(constants, "a constant")
        self._names: dict[str, Term] = {}
        self._ranks: dict[str, int] = {}
        self._shapes: dict[str, Sequence[Term | None]] = {}
        self._checks: list[tuple[str, str, Term, object]] = []
        self._leading: tuple[int, int] | None = None
        self.dtypes: dict[str, str] = {}
        self.conditions: list[Json] = []
        self.in_place: dict[str, str] = {}
        """Inputs, and the outputs that take their place."""

        attributes = self._each("attributes", self._attribute)
        inputs = self._each("inputs", self._input)
        for tensor, text, actual, wanted in self._checks:  # Now all the extents have their names.
            with within(f"inputs.{tensor}"):
                steps = lower(wanted, self.scope(), whole=True)
            holds = expression.apply("==", actual, Term(steps)).steps
            self.conditions.append({"holds": holds, "text": f"{text} == {wanted}"})
        outputs = self._each("outputs", self._output)
        if not inputs or not outputs:
            raise Error(f"{'outputs' if inputs else 'inputs'} is missing or empty")
        dtypes = [[v.get(t, t) for t in self.dtypes.values()] for v in variants]
        if len({tuple(types[: len(inputs)]) for types in dtypes}) < len(dtypes):
            raise Error("every name in dtypes must be the dtype of an input, which then picks it")
        self.json: Json = {
            "name": identifier("node", table.get("node", name)),
            "version": self._label("version", "1"),
            "namespace": self._label("namespace", ""),
            "domain": self._label("domain", "warpsmith"),
            "inputs": inputs,
            "outputs": outputs,
            "attributes": attributes,
            "dtypes": dtypes,
        }
        if self.json["domain"] in ("", "ai.onnx"):
            raise Error("domain is ONNX's own; choose another")
        self.started = [
            index for index, o in enumerate(outputs, len(inputs)) if o["zero"] or "in_place" in o
        ]
        """The outputs that have values before the first step."""

    def scope(self, *, at_launch: bool = False) -> Scope:
        return Scope(self._names, self._ranks, self._shapes, at_launch)

    def check_made(self, made: Collection[int]) -> None:
        for index, output in enumerate(self.json["outputs"], len(self._ranks)):
            if index not in made:
                raise Error(f"no argument of the kernel points to the output {output['name']}")

    def _label(self, key: str, default: str) -> str:
        text = self._table.get(key, default)
        if not re.fullmatch(r"[A-Za-z0-9_.-]{0,100}", text):
            raise Error(f"{key} is {shown(text)}, but must be letters, digits, '_', '.' and '-'")
        return text

    def _each(self, key: str, read: Any) -> list[Json]:
        items: Json = self._table.get(key, {})
        if len(items) > MOST_TENSORS:
            raise Error(f"{key} has {len(items)} entries, but the limit is {MOST_TENSORS}")
        found = []
        for index, (name, values) in enumerate(items.items()):
            with within(f"{key}.{name}"):
                self._claim(name, f"one of the {key}")
                found.append({"name": name} | read(index, name, values))
        return found

    def _claim(self, name: str, role: str) -> None:
        if keyword.iskeyword(identifier("the name", name)):
            raise Error(f"{name} is a keyword of Python, so no expression could use it")
        if name in self._taken:
            raise Error(f"{name} is already {self._taken[name]}")
        self._taken[name] = role

    def _attribute(self, index: int, name: str, values: object) -> Json:
        table = Table(
            "it", {"type": values} if isinstance(values, str) else values, ("type", "default")
        )
        if name in _RESERVED:
            raise Error("TensorRT gives an attribute of that name a meaning of its own")
        kind, default = table.need("type", str), table.values.get("default")
        if kind not in ("int", "float"):
            raise unknown("type", kind, ("int", "float"))
        if default is not None:
            if kind == "float" and type(default) is int:
                default = float(expression.number(default).steps[0])
            expression.number(checked("default", default, float if kind == "float" else int))
        self._names[name] = Term([["attribute", index]], kind == "float")
        return {"type": kind, "default": default}

    def _tensor(self, name: str, values: object, keys: tuple[str, ...]) -> Table:
        table = Table("it", {"dtype": values} if isinstance(values, str) else values, keys)
        dtype, known = table.need("dtype", str), [*SIZES, *self.variants[0]]
        if dtype not in known:
            raise unknown("dtype", dtype, known)
        self.dtypes[name] = dtype
        return table

    @staticmethod
    def _pattern(shape: object) -> tuple[bool, list[Any]]:
        """Whether it starts with "...", and the rest."""
        extents = checked("shape", shape, list)
        open_ended = extents[:1] == [_ANY]
        if _ANY in extents[open_ended:]:
            raise Error(f'"{_ANY}" can only start a shape')
        if len(extents) - open_ended > MOST_RANK:
            raise Error(f"the shape has rank {len(extents)}, but the limit is {MOST_RANK}")
        return open_ended, extents[open_ended:]

    def _input(self, index: int, name: str, values: object) -> Json:
        table = self._tensor(name, values, ("dtype", "shape"))
        open_ended, extents = self._pattern(table.values.get("shape", [_ANY]))
        self._ranks[name] = MOST_RANK if open_ended else len(extents)
        if open_ended and "shape" in table:
            self._share_leading(index, name, len(extents))
        for axis, extent in enumerate(extents, -len(extents)):
            actual = Term([["extent", index, axis]])
            if isinstance(extent, str) and extent.isidentifier() and extent not in self._taken:
                self._claim(extent, f"an extent of {name}")
                self._names[extent] = actual
                continue
            position = axis if open_ended else axis + len(extents)
            self._checks.append((name, f"{name}.shape[{position}]", actual, extent))
        known = MOST_RANK - 1 if open_ended else len(extents)
        trailing = [Term([["extent", index, axis]]) for axis in range(-known, 0)]
        self._shapes[name] = [*[None] * open_ended, *trailing]
        return {"ranks": [len(extents), self._ranks[name]]}

    def _share_leading(self, index: int, name: str, named: int) -> None:
        """Inputs whose shapes start with "..." must have as many elements in those extents."""
        if self._leading is None:
            self._leading = (index, named)
            return
        # Each side is multiplied by the other's named extents, as dividing would fail on zeros.
        sides = []
        for (own, _), (other, count) in (
            (self._leading, (index, named)),
            ((index, named), self._leading),
        ):
            side = Term([["elements", own]])
            for axis in range(-count, 0):
                side = expression.apply("*", side, Term([["extent", other, axis]]))
            sides.append(side)
        first = list(self._ranks)[self._leading[0]]
        text = f'as many elements in the "{_ANY}" of {name} as in that of {first}'
        self.conditions.append({"holds": expression.apply("==", *sides).steps, "text": text})

    def _output(self, _: int, name: str, values: object) -> Json:
        extra = {}
        if isinstance(values, dict) and "in_place" in values:
            source = checked("in_place", values["in_place"], str)
            if source not in self._ranks:
                raise unknown("input", source, self._ranks)
            if source in self.in_place or len(values) > 1:
                raise Error(
                    f"it can be the only output in place of {source}, and takes no other key"
                )
            self.in_place[source] = name
            extra = {"in_place": list(self._ranks).index(source)}
            values = {"dtype": self.dtypes[source], "shape": source}
        table = self._tensor(name, values, ("dtype", "shape", "zero", "in_place"))
        like, dropped, extents = None, 0, list[Any]()
        if isinstance(shape := table.values.get("shape"), str):
            if shape not in self._ranks:
                raise unknown("input to take the shape from", shape, self._ranks)
            like = list(self._ranks).index(shape)
        else:
            open_ended, extents = self._pattern(table.need("shape", list))
            if open_ended and self._leading is None:
                raise Error(f'the shape starts with "{_ANY}", but that of no input does')
            if open_ended and self._leading is not None:
                like, dropped = self._leading
        steps = [lower(extent, self.scope(), whole=True) for extent in extents]
        own = [*[None] * (like is not None), *map(Term, steps)]
        self._shapes[name] = self._shapes[shape] if isinstance(shape, str) else own
        zero = table.get("zero", False)
        return {"like": like, "dropped": dropped, "extents": steps, "zero": zero} | extra


class Tensors:
    """All that a launch may point to: the inputs, the outputs, and one plan's temporaries."""

    def __init__(self, interface: Interface, temporaries: Json) -> None:
        self.interface = interface
        self.dtypes = dict(interface.dtypes)
        self.scope = interface.scope(at_launch=True)
        self.zeroed: list[int] = []
        self._elements: dict[str, Term] = {}
        if len(temporaries) > MOST_TENSORS:
            raise Error(
                f"there are {len(temporaries)} temporaries, but the limit is {MOST_TENSORS}"
            )
        for name, values in temporaries.items():
            with within(f"temporaries.{name}"):
                self._add(
                    identifier("the name", name), Table("it", values, ("dtype", "shape", "zero"))
                )

    def _add(self, name: str, table: Table) -> None:
        if name in self.dtypes or name in self.scope.names:
            raise Error("a tensor, an extent or an attribute already has that name")
        dtype, known = table.need("dtype", str), [*SIZES, *self.interface.variants[0]]
        if dtype not in known:
            raise unknown("dtype", dtype, known)
        shape = [
            Term(lower(extent, self.scope, whole=True)) for extent in table.need("shape", list)
        ]
        if table.get("zero", False):
            self.zeroed.append(len(self.dtypes))
        self.dtypes[name], self._elements[name] = dtype, expression.product(shape)
        self.scope = replace(self.scope, shapes={**self.scope.shapes, name: shape})

    def sizes(self, variant: Mapping[str, str]) -> list[Steps]:
        """The bytes of each temporary."""
        return [
            [*elements.steps, SIZES[variant.get(self.dtypes[name], self.dtypes[name])], "*"]
            for name, elements in self._elements.items()
        ]

    def index(self, name: str) -> int:
        if name not in self.dtypes:
            raise unknown("tensor", name, self.dtypes)
        return list(self.dtypes).index(self.interface.in_place.get(name, name))

    def writable(self, name: str) -> int:
        if (index := self.index(name)) < len(self.scope.inputs):
            raise Error(
                f"it writes to the input {name}, which other nodes may read; "
                f'declare an output in its place, as outputs.new_{name} = {{ in_place = "{name}" }}'
            )
        return index
