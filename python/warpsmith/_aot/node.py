"""One kernel's launch in a node: its grid, its conditions, and what it is passed."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from warpsmith._aot import expression
from warpsmith._aot.expression import Scope, Steps, lower
from warpsmith._aot.interface import Tensors
from warpsmith._aot.manifest import Config, Manifest
from warpsmith._aot.signature import Argument, Constant, Entry, is_real
from warpsmith._aot.tables import Error, Json, Table, unknown, within


class Node:
    """Checks everything as it is made, before any time goes into compiling."""

    def __init__(self, manifest: Manifest, entries: Mapping[str, Entry], tensors: Tensors) -> None:
        self._manifest, self._entries, self._table = manifest, entries, manifest.table
        self.tensors, self.json = tensors, tensors.interface.json
        self._sources = self._table.get("arguments", dict[str, Any]())
        arguments = [name for name, entry in entries.items() if isinstance(entry, Argument)]
        with within("arguments"):
            Table("arguments", self._sources, arguments)
        for config in manifest.configs:
            self.launch_rules(config)
            self.sources(config)

    def _scope(self, config: Config) -> Scope:
        """Shapes cannot use constants, since those differ between cases and GPUs."""
        names = {}
        for name, entry in self._entries.items():
            if isinstance(entry, Constant):
                value = config.constants.get(name, entry.value)
                if isinstance(value, int | float):
                    names[name] = expression.number(value)
        return replace(self.tensors.scope, names={**names, **self.tensors.scope.names})

    def launch_rules(self, config: Config) -> Json:
        scope = self._scope(config)
        with within("grid"):
            grid: list[Steps] = [lower(e, scope, whole=True) for e in self._table.listed("grid")]
            if not 1 <= len(grid) <= 3:
                raise Error(f"it has {len(grid)} expressions, but needs from 1 to 3")
        with within("require"):
            required = [
                {
                    "holds": lower(text, scope, whole=True),
                    "text": self._with_constants(text, config),
                }
                for text in self._table.listed("require")
            ]
        with within("when"):
            when = None if config.when is None else lower(config.when, scope, whole=True)
        return {
            "when": when,
            "require": self.tensors.interface.conditions + required,
            "grid": [*grid, [1], [1]][:3],
        }

    def _with_constants(self, text: object, config: Config) -> str:
        """Whoever meets a refusal at run time may never have seen the manifest."""
        values = [
            f"{name} is {config.constants.get(name, entry.value)}"
            for name, entry in self._entries.items()
            if isinstance(entry, Constant) and name in re.findall(r"\w+", str(text))
        ]
        return f"{text} ({', '.join(values)})" if values else str(text)

    def sources(self, config: Config) -> dict[str, Json]:
        """What the node passes for each of the flattened arguments."""
        found, scope = {}, self._scope(config)
        for name, entry in self._entries.items():
            if isinstance(entry, Argument):
                with within(f"argument {name}"):
                    found[name] = (self._pointer if entry.pointer else self._scalar)(
                        name, entry, scope
                    )
                    if entry.tile:
                        found |= self._layout(name, len(entry.tile), scope)
        return found

    def _pointed_to(self, name: str) -> Table:
        implied = name if name in self.tensors.dtypes else re.sub("_(ptr|desc)$", "", name)
        source = self._sources.get(name, implied)
        keys = ["tensor", "offset", "reinterpret"]
        if isinstance(entry := self._entries[name], Argument) and entry.tile:
            keys += ["shape", "strides"]
        return Table("it", {"tensor": source} if isinstance(source, str) else source, keys)

    def tensor_of(self, name: str) -> str:
        return self._pointed_to(name).need("tensor", str)

    def _pointer(self, name: str, entry: Argument, scope: Scope) -> Json:
        table, tensor, dtypes = self._pointed_to(name), self.tensor_of(name), self.tensors.dtypes
        if tensor not in dtypes:
            raise Error(f"{unknown('tensor', tensor, dtypes)} (set it under [arguments])")
        for variant in self._manifest.variants:
            dtype = variant.get(dtypes[tensor], dtypes[tensor])
            if dtype != entry.dtype(variant) and not table.get("reinterpret", False):
                raise Error(f"the signature has *{entry.dtype(variant)}, but {tensor} is {dtype}")
        source: Json = {"tensor": self.tensors.index(tensor)}
        if "offset" in table:
            source["value"] = lower(table.values["offset"], scope, whole=True)
        return source

    def _layout(self, name: str, rank: int, scope: Scope) -> dict[str, Json]:
        """A descriptor's extents and strides, which are its tensor's unless they are given."""
        table = self._pointed_to(name)

        def given(key: str) -> list[expression.Term]:
            return [expression.Term(lower(e, scope, whole=True)) for e in table.need(key, list)]

        own = scope.shapes[self.tensor_of(name)]
        shape = given("shape") if "shape" in table else [e for e in own if e and None not in own]
        dense = [expression.product(shape[axis + 1 :]) for axis in range(len(shape))]
        layout = {"shape": shape, "strides": given("strides") if "strides" in table else dense}
        for key, terms in layout.items():
            if len(terms) != rank:
                raise Error(f"its tile has rank {rank}, so give it {rank} values as `{key}`")
        return {
            f"{name}.{key}[{axis}]": {"value": term.steps}
            for key, terms in layout.items()
            for axis, term in enumerate(terms)
        }

    def _scalar(self, name: str, entry: Argument, scope: Scope) -> Json:
        if name not in self._sources and name not in self.tensors.scope.names:
            raise Error(
                "no extent or attribute has its name, so it needs a value under [arguments]"
            )
        whole = not all(is_real(entry.dtype(variant)) for variant in self._manifest.variants)
        return {"value": lower(self._sources.get(name, name), scope, whole=whole)}
