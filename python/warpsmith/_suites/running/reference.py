"""Draws the inputs of one case, and runs its reference on them."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._judge.observer import Watch
from warpsmith._judge.placing import placed
from warpsmith._suites.running import layout, modes
from warpsmith._suites.running.subject import Finding, Subject, blaming, seed_all
from warpsmith._suites.settings import Record


class Reference:
    """Inputs are the judge's flat arrays, as `plan` lays them out. No call changes them."""

    def __init__(self, subject: Subject, plan: Record) -> None:
        self.subject = subject
        self.plan = plan
        self._case = plan["case"]
        self._official = plan["official"]

    def draw_freely(self, seed: int, run: int, variation: str = "") -> tuple[list[Tensor], Any]:
        """The tensors, and the rest of the arguments."""
        subject = self.subject
        seed_all(seed, subject.device)
        with blaming("drawing the inputs"), placed(subject.device):
            arguments = subject.draw(self._case, self._official, seed, run)
            if variation:
                arguments = subject.variations(self._case)[variation](arguments)
        tensors: list[Tensor] = []
        return tensors, layout.flatten(arguments, tensors)

    def _fits(self, tensors: list[Tensor], tree: Any) -> bool:
        keys = ("shape", "strides", "dtype")
        leaves = zip(map(layout.describe, tensors), self.plan["inputs"], strict=True)
        return repr(tree) == repr(self.plan["tree"]) and all(
            found[key] == leaf[key] for found, leaf in leaves for key in keys
        )

    def draw(self, seed: int, run: int, variation: str = "") -> list[Tensor]:
        tensors, tree = self.draw_freely(seed, run, variation)
        if not self._fits(tensors, tree):  # A worker was given the shapes and numbers only once.
            tensors, tree = self.draw_freely(self.plan["seed"], 0)
        if not self._fits(tensors, tree):
            raise ProblemError("its inputs differ in shape or number between draws of one seed")
        return self.as_arrays(tensors)

    def as_arrays(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [layout.stored(it).to(self.subject.device) for it in tensors]

    def tensors(self, inputs: Sequence[Tensor], wide: bool = False) -> list[Tensor]:
        """Copies, since a reference may work in place."""
        return [
            layout.view(it.double() if wide and it.dtype in layout.REALS[1:] else it.clone(), leaf)
            for it, leaf in zip(inputs, self.plan["inputs"], strict=True)
        ]

    def arguments(self, inputs: Sequence[Tensor]) -> list[Any]:
        return list(layout.rebuild(self.plan["tree"], self.tensors(inputs)))

    def call(
        self,
        tensors: list[Tensor],
        wide: bool = False,
        precision: str | None = None,
        watch: Watch | None = None,
    ) -> tuple[list[Tensor], Any]:
        subject, nothing = self.subject, contextlib.nullcontext()
        with blaming("the reference"), placed(subject.device):
            call = subject.reference(self._case, self._official, wide)
            call.reset()
            with (
                torch.set_grad_enabled(subject.tracks_gradients),
                modes.widened() if wide else modes.at_precision(precision, subject.device),
                watch or nothing,
            ):
                returned = call.function(*layout.rebuild(self.plan["tree"], tensors))
            results, tree = subject.results(returned)
        return [it.detach().to(subject.device) for it in results], tree

    def _checked(self, results: list[Tensor]) -> list[Tensor]:
        shapes = [list(it.shape) for it in results]
        if shapes != [leaf["shape"] for leaf in self.plan["outputs"]]:
            raise ProblemError("the shapes of its outputs change with the values of its inputs")
        return results

    def own(
        self,
        inputs: Sequence[Tensor],
        precision: str | None = None,
        watch: Watch | None = None,
    ) -> list[Tensor]:
        """What it gives as it is written."""
        precision = precision or (None if self._official else self.subject.settings.precision)
        results = self._checked(self.call(self.tensors(inputs), False, precision, watch)[0])
        return [
            it.to(layout.dtype_of(leaf))
            for it, leaf in zip(results, self.plan["outputs"], strict=True)
        ]

    def exact(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """With its reals in FP64."""
        results = self._checked(self.call(self.tensors(inputs, wide=True), wide=True)[0])
        return [
            it.to(torch.float64 if layout.dtype_of(leaf) in layout.REALS else layout.dtype_of(leaf))
            for it, leaf in zip(results, self.plan["outputs"], strict=True)
        ]

    def by_the_suite(self, inputs: Sequence[Tensor], got: Sequence[Tensor]) -> Finding:
        subject = self.subject
        result = layout.rebuild(self.plan["result_tree"], got)
        with blaming("the suite's check"), placed(subject.device):
            return subject.check(
                self._case, lambda: self.arguments(inputs), result, lambda: self.own(inputs)
            )
