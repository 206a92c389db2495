"""Finds out all that the judge and a worker must know of a case, by running its reference."""

import functools
import math
import warnings

import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._judge.definition import DTYPE_NAMES
from warpsmith._judge.placing import placed
from warpsmith._suites.running import distance, layout
from warpsmith._suites.running.counting import Count
from warpsmith._suites.running.reference import Reference
from warpsmith._suites.running.shrinking import shrunk
from warpsmith._suites.running.subject import Subject, blaming
from warpsmith._suites.settings import Record

_SEED = 1
# FP16 products for each of the reference's, as docs/judging.md counts them.
_PASSES = {"f32": 3, "tf32": 2, "f16": 1, "bf16": 1}


def sized_cases(subject: Subject, budget: float | None) -> list[Record]:
    """With the user's sizes, and the others shrunk to `budget` bytes."""
    asked, cases = subject.settings.sizes, subject.cases()
    known = dict.fromkeys(name for case in cases for name in case["sizes"])
    if unknown := [name for name in asked if name not in known]:
        raise ProblemError(f"it has no size {unknown[0]}, but only: {', '.join(known) or 'none'}")
    distinct: dict[object, Record] = {}
    for case in cases:
        sizes = {name: asked.get(name, size) for name, size in case["sizes"].items()}
        if budget is not None and subject.may_shrink(case):
            free = [name for name in sizes if name not in asked]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Every try would repeat the reference's.
                sizes = shrunk(sizes, free, functools.partial(subject.footprint, case), budget)
        changed = sizes != case["sizes"]
        sized = case | {"sizes": sizes, "resized": changed}
        sized["label"] = subject.label(sized)
        key = (sized["label"], case["benchmark"]) if changed else case["index"]
        distinct.setdefault(key, sized)
    return list(distinct.values())


def footprint(subject: Subject, cases: list[Record]) -> float:
    """Of the largest case. Infinite if it cannot be measured."""
    try:
        return max(subject.footprint(it, it["sizes"]) for it in cases)
    except Exception:
        return math.inf


def _is_scratch(array: Tensor) -> bool:
    return bool((array.view(-1)[:4096].view(torch.uint8) == 0xFF).all())


def _is_finite(outputs: list[Tensor]) -> bool:
    return all(bool(it.isfinite().all()) for it in outputs if it.dtype in layout.REALS)


def _work(reference: Reference, inputs: list[Tensor], count: Count) -> Record:
    """For the floor, and the precision that the types allow."""
    subject, plan = reference.subject, reference.plan
    written = sum(leaf["bytes"] for leaf in plan["outputs"])
    read = [layout.bytes_of(it) for it in inputs if not _is_scratch(it)]
    read += map(layout.bytes_of, subject.reference(plan["case"], plan["official"]).weights)
    if count.gathers:  # It may need only a few rows of a large table.
        read = [min(it, written) for it in read]
    dtypes = {layout.dtype_of(leaf) for leaf in plan["inputs"]}
    dtype = next((it for it in (torch.bfloat16, torch.float16) if it in dtypes), torch.float32)
    precision = subject.settings.precision or ("tf32" if count.uses_tf32 else "f32")
    passes = float(_PASSES[precision if dtype == torch.float32 else DTYPE_NAMES[dtype]])
    if any(it.is_floating_point and it.itemsize == 1 for it in dtypes):
        passes = 0.25 if torch.float4_e2m1fn_x2 in dtypes else 0.5
        precision = "f16" if precision == "f32" else precision
    return {
        "flops": count.flops,
        "bytes": sum(read) + written,
        "passes": passes * (1 - count.convolution_flops / max(count.flops, 1)),
        "dtype": DTYPE_NAMES[dtype],
        "precision": precision,
        "uses_tf32": count.uses_tf32 and not subject.settings.precision,
    }


def _why_no_fp64(reference: Reference, inputs: list[Tensor], own: list[Tensor]) -> str:
    subject = reference.subject
    for output in own:
        if output.is_complex() or (output.is_floating_point() and output.itemsize == 1):
            return f"an output is {layout.dtype_name(output.dtype)}"
    with blaming("the suite's check"), placed(subject.device):
        result = layout.rebuild(reference.plan["result_tree"], own)
        if not subject.has_one_answer(lambda: reference.arguments(inputs), result):
            return "its check tests a property of the result"
    try:
        exact = reference.exact(inputs)
    except ProblemError as error:
        return f"in FP64 {error}".split("\n")[0]
    return "the reference is far from its own FP64 result" * distance.is_ill_conditioned(own, exact)


def _keeps_finite(reference: Reference, variation: str) -> bool:
    try:
        return _is_finite(reference.own(reference.draw(_SEED, 1, variation)))
    except ProblemError:
        return False


def make_plan(subject: Subject, case: Record, official: bool) -> Record:
    with blaming("building the reference"), placed(subject.device):
        case = case | subject.survey(case)
    plan: Record = {"case": case, "official": official, "seed": _SEED}
    reference = Reference(subject, plan)
    drawn, plan["tree"] = reference.draw_freely(_SEED, 0)
    plan["inputs"] = [layout.describe(it) for it in drawn]
    inputs = reference.as_arrays(drawn)
    del drawn

    tensors, count = reference.tensors(inputs), Count()
    precision = None if official else subject.settings.precision
    results, plan["result_tree"] = reference.call(tensors, precision=precision, watch=count)
    if not inputs or not results:
        raise ProblemError("the reference must take a tensor, and return one")
    if precision in ("f16", "bf16"):  # Autocast has changed the types.
        results = reference.call(reference.tensors(inputs))[0]
    dtypes = subject.output_dtypes(tensors, results)
    own = [it.to(dtype).contiguous() for it, dtype in zip(results, dtypes, strict=True)]
    plan["outputs"] = [
        layout.describe(torch.empty(it.shape, dtype=it.dtype, device="meta")) for it in own
    ]
    plan["may_overwrite"] = [
        official
        or subject.may_overwrite_inputs
        or not torch.equal(*(it.view(torch.uint8) for it in (layout.stored(after), before)))
        for after, before in zip(tensors, inputs, strict=True)
    ]
    del tensors, results
    names = subject.names(len(inputs), len(own))
    for leaf, name in zip(plan["inputs"] + plan["outputs"], names, strict=True):
        leaf["name"] = name

    plan |= _work(reference, inputs, count)
    plan["why_no_fp64"] = "" if official else _why_no_fp64(reference, inputs, own)
    varies = not official and not plan["why_no_fp64"] and _is_finite(own)
    del inputs, own
    # Outside its domain a reference gives NaN, and a solution owes nothing.
    variations = subject.variations(case) if varies else {}
    plan["variations"] = [it for it in variations if _keeps_finite(reference, it)]
    return plan | {"trials": subject.trials, "zero_outputs": subject.zeroes_outputs}
