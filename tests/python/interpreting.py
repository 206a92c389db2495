"""Runs a recorded manifest without a GPU, as its documentation reads, in Triton's interpreter."""

from unittest import mock

import torch
import triton
from triton.runtime import interpreter
from triton.tools.tensor_descriptor import TensorDescriptor

from warpsmith._aot import compiler, loading, manifest, signature
from warpsmith._aot.tables import Error
from warpsmith._aot.torch_tensors import DTYPES


def _launch(step, folder, tensors, value):
    keys = {key: step[key] for key in ("kernel", "signature")}
    parsed = manifest.parse(keys, folder)
    kernel = loading.load(parsed.kernel)
    while not isinstance(kernel, triton.JITFunction):
        kernel = kernel.fn
    known = compiler.Kernel(parsed.kernel, {}, 80)
    arguments, constant = [], known.constant
    entries = signature.bind(parsed.signature, known.parameters, kernel.arg_names)
    for name, entry in entries.items():
        source = step["arguments"].get(name)
        if isinstance(entry, signature.Constant) or not entry.pointer:
            arguments.append(constant(entry.value) if source is None else value(source))
            continue
        source = {"tensor": source} if isinstance(source, str) else source
        memory = tensors[source["tensor"]].view(-1).view(DTYPES[entry.type])
        arguments.append(memory[value(source.get("offset", 0)) :])
        if entry.tile:
            layout = ([*map(value, source[key])] for key in ("shape", "strides"))
            arguments[-1] = TensorDescriptor(arguments[-1], *layout, list(entry.tile))
    flat, arguments = arguments, []
    for entry, argument in zip(entries.values(), flat, strict=True):
        if entry.item:
            arguments[-1] += (argument,)
        else:
            arguments.append(argument if entry.item is None else (argument,))

    def call(function, *args, **kwargs):
        patches = interpreter._patch_lang(function.fn)  # The interpreter's own call leaves them in.
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
        finally:
            patches.restore()

    def patch_tensor(tensor, scope, patch=interpreter._patch_lang_tensor):
        patch(tensor, scope)  # Its __index__ fails from NumPy 2.4.
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    with (
        mock.patch.object(triton.JITFunction, "__call__", call),
        mock.patch.object(interpreter, "_patch_lang_tensor", patch_tensor),
    ):
        interpreter.InterpretedFunction(kernel.fn)[tuple(map(value, step["grid"]))](*arguments)


def interpreted(path, *inputs):
    """On a GPU of three SMs. New memory holds 99s."""
    values = manifest.read_toml(path)
    tensors = {
        name: x.contiguous().clone() for name, x in zip(values["inputs"], inputs, strict=True)
    }
    names = {"sm_count": lambda: 3, "cdiv": triton.cdiv}
    for name, declared in values["inputs"].items():
        names |= {str(e): n for e, n in zip(declared["shape"], tensors[name].shape, strict=True)}

    def value(text):
        return eval(str(text), names)

    plan = next((p for p in values["plans"] if all(map(value, p.get("when", [])))), None)
    if plan is None or not all(map(value, values.get("require", []))):
        raise Error("it needs other shapes")
    for name, declared in (values["outputs"] | plan.get("temporaries", {})).items():
        tensors[name] = torch.full(
            [*map(value, declared["shape"])], 99, dtype=DTYPES[declared["dtype"]]
        )
    for step in plan["steps"]:
        if "zero" in step:
            tensors[step["zero"]].zero_()
        elif "copy" in step:
            tensors[step["to"]].view(-1).copy_(tensors[step["copy"]].view(-1))
        else:
            _launch(step, path.parent, tensors, value)
    return [tensors[name] for name in values["outputs"]]
