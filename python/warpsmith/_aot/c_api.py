"""The C functions of an emitted library, as its header and its source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from warpsmith._aot.tables import Json

_REALS = {"fp16": "float", "bf16": "float", "fp32": "float", "fp64": "double", "i1": "bool"}
_STREAM = ("struct CUstream_st*", "stream")


@dataclass(frozen=True)
class Function:
    name: str
    comment: str
    parameters: list[tuple[str, str]]
    """Types and names. A user's name may be a keyword of C, so the names are only comments."""
    body: str
    """It calls the parameters a0, a1 and so on."""


def _c_type(argument: Json) -> str:
    dtype = argument["type"]
    if argument["pointer"]:
        return "const void*"
    return _REALS.get(dtype, f"{'uint' if dtype[0] == 'u' else 'int'}{dtype[1:]}_t")


def _launch(about: Json, variant: int) -> Function:
    image = next(image for image in about["images"] if image["variant"] == variant)
    own = [
        (_c_type(a), f"{a['name']}: {'*' * a['pointer']}{a['type']}") for a in image["arguments"]
    ]
    dtypes = about["variants"][variant]
    grid = [("int64_t", f"grid {axis}") for axis in "xyz"]
    names = [f"a{i}" for i in range(len(own) + 4)]
    return Function(
        "_".join(filter(None, ["launch", dtypes])),
        "Enqueues the kernel. Pointers are to device memory, and the grid counts Triton programs.",
        [*own, *grid, _STREAM],
        f"kernel.launch({{{', '.join(names[:-4])}}}, {{{', '.join(names[-4:-1])}}}, "
        f'{names[-1]}, "{dtypes}");',
    )


def _node_functions(node: Json) -> list[Function]:
    inputs, outputs = (", ".join(t["name"] for t in node[key]) for key in ("inputs", "outputs"))
    tensors = "struct warpsmith_tensor*"
    attributes = [
        ("double" if a["type"] == "float" else "int64_t", a["name"]) for a in node["attributes"]
    ]
    values = ", ".join(f'{{"{name}", a{i}}}' for i, (_, name) in enumerate(attributes, 2))
    check = 'if (!a0 || !a1) throw warpsmith::Error("the list of inputs or outputs is null"); '
    given = f"{{a0, {len(node['inputs'])}}}"
    return [
        Function(
            "infer",
            "Sets each output's dtype, rank and shape, and its data to null. It needs no GPU.",
            [(f"const {tensors}", inputs), (tensors, outputs), *attributes],
            f"{check}for (const auto& one : kernel.infer({given}, {{{values}}})) *a1++ = one;",
        ),
        Function(
            "run",
            "Enqueues the node. An output that is declared in place may be at its input's address.",
            [(f"const {tensors}", inputs), (f"const {tensors}", outputs), *attributes, _STREAM],
            f"{check}kernel.run({given}, {{a1, {len(node['outputs'])}}}, {{{values}}}, "
            f"a{len(attributes) + 2});",
        ),
    ]


def functions(about: Json) -> list[Function]:
    """`about` is a bundle's JSON."""
    comment = "Loads the code into the current CUDA context now, rather than at the first launch."
    if about["node"]:
        own = _node_functions(about["node"])
    else:
        own = [_launch(about, variant) for variant in range(len(about["variants"]))]
    every = [Function("load", comment, [], "kernel.load();"), *own]
    return [replace(function, name=f"{about['name']}_{function.name}") for function in every]


def header(name: str, bundles: Sequence[Json], include: Path) -> str:
    declarations = ""
    for function in (function for about in bundles for function in functions(about)):
        parameters = ",".join(f"\n    {kind} /* {label} */" for kind, label in function.parameters)
        declarations += (
            f"/* {function.comment} */\nint {function.name}({parameters or 'void'});\n\n"
        )
    return f"""\
/* Triton kernels, as `warpsmith aot` compiled them into lib{name}.so.
 * Each function returns 0, or 1 with the reason in {name}_last_error. All are thread-safe. */
#ifndef WARPSMITH_KERNEL_{name}_H
#define WARPSMITH_KERNEL_{name}_H

#include <stdbool.h>

{(include / "warpsmith/deploy/tensor.h").read_text()}
#ifdef __cplusplus
extern "C" {{
#endif

{declarations}/* Of this thread's last failure. */
const char* {name}_last_error(void);

#ifdef __cplusplus
}}
#endif
#endif
"""


def source(name: str, bundles: Sequence[Json]) -> str:
    definitions = ""
    for index, about in enumerate(bundles):
        for function in functions(about):
            parameters = ", ".join(
                f"{kind} a{i}" for i, (kind, _) in enumerate(function.parameters)
            )
            definitions += (
                f"EXPORT int {function.name}({parameters}) {{\n"
                "  return warpsmith::deploy::detail::c_status(\n"
                f"      [&] {{ const auto& kernel = opened<{index}>(); {function.body} }});\n}}\n"
            )
    return f"""
#include <warpsmith/deploy.hpp>
#include <warpsmith/deploy/detail/c_status.hpp>
#include "{name}.h"

template <int index>
static const warpsmith::deploy::Kernel& opened() {{
  static const warpsmith::deploy::Kernel one(bundles()[index]);
  return one;
}}
{definitions}
EXPORT const char* {name}_last_error() {{ return warpsmith::deploy::detail::last_error().c_str(); }}
"""
