"""Records the PyTorch calls that the user's code makes, and which tensors share memory.

The tensors are fake and on the CPU, where PyTorch needs no driver. To the user's code they claim to
be on a GPU.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._library.custom_ops import OPDEFS
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from warpsmith._aot.patching import outside_torch, patched
from warpsmith._aot.tables import Error
from warpsmith._aot.torch_op import OP
from warpsmith._aot.tracing import copying, small_sizes
from warpsmith._aot.tracing.events import Buffer, Call, Device, Event, Launch, Value, leaves, mapped
from warpsmith._aot.tracing.formulas import Formula
from warpsmith._aot.tracing.symbols import SYMBOLIC, Symbols

_GPU, _CPU = torch.device("cuda", 0), torch.device("cpu")
_CLAIMS = {"device": _GPU, "is_cuda": True, "is_cpu": False, "get_device": 0}
_READS = ("item", "tolist", "__bool__", "__int__", "__float__", "__index__")
_ALLOCATIONS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
_FILLS = {
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros", "zero_"), 0),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), 1),
    **dict.fromkeys(("full", "full_like", "new_full", "fill_"), None),
}


def hint(number: Any) -> int:
    return number if isinstance(number, int) else int(number.node.hint)


def dense_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """Its axes from the outermost in memory, if it has no gaps and no overlaps."""
    shape, strides = (list(map(hint, sizes)) for sizes in (tensor.shape, tensor.stride()))
    long = iter(sorted((a for a, n in enumerate(shape) if n > 1), key=lambda a: -strides[a]))
    order = tuple(next(long) if extent > 1 else axis for axis, extent in enumerate(shape))
    dense = all(
        shape[axis] <= 1 or strides[axis] == math.prod(shape[a] for a in order[at + 1 :])
        for at, axis in enumerate(order)
    )
    return order if dense or 0 in shape else None


@dataclass
class Address:
    """A pointer's value is unknown, but that a buffer is aligned to 16 bytes."""

    offset: Any

    def __mod__(self, alignment: int) -> Any:
        if 16 % alignment:
            raise Error(
                f"it asks whether an address is a multiple of {alignment}; only 16 is known"
            )
        return self.offset % alignment

    def __and__(self, mask: int) -> Any:
        return self % (mask + 1)

    def __eq__(self, other: object) -> bool:
        raise Error("it compares the addresses of tensors, which are not known until it runs")

    def refuse(self, *_: object) -> NoReturn:
        raise Error("it uses a tensor's address as a number, which is not known until it runs")

    __int__ = __index__ = __add__ = __radd__ = __sub__ = __hash__ = refuse


@dataclass
class _Effect:
    """An ATen op. It writes `target` with `source`, a tensor or a number, if it is that simple."""

    name: str
    target: torch.Tensor | None = None
    source: Any = None
    mutated: Sequence[torch.Tensor] = ()


class _Effects(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.all: list[_Effect] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.overloadpacket.__name__
        is_view = op.is_view or name == "_unsafe_view"
        if name == "detach_":
            return result
        if torch.Tag.inplace_view in op.tags:
            raise Error(f"it calls {name}, which changes a tensor's shape in place")
        given = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | (
            kwargs or {}
        )
        small_sizes.check(name, given)
        written = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
        effect = _Effect(name, mutated=leaves([given.get(n) for n in written], torch.Tensor))
        if name in _ALLOCATIONS:
            effect.target = result
        elif name in _FILLS:
            effect.target, effect.source = (
                result,
                args[-1] if _FILLS[name] is None else _FILLS[name],
            )
        elif name in ("clone", "_to_copy", "copy_"):
            effect.target, effect.source = result, args[name == "copy_"]
        elif not effect.mutated and (is_view or not leaves(result, torch.Tensor)):
            return result
        if getattr(effect.source, "constant", None) is not None and effect.source.dim() == 0:
            effect.source = effect.source.item()
        self.all.append(effect)
        return result


class Recorder(TorchFunctionMode):
    def __init__(self, symbols: Symbols, is_one_node: bool) -> None:
        """For one node, copies and fills become launches, and all other computing is refused."""
        super().__init__()
        self.symbols, self._is_one_node = symbols, is_one_node
        self.events: list[Event] = []
        self.changed: set[Buffer] = set()
        """Those that were written to in place."""
        self._fakes = FakeTensorMode(shape_env=symbols.environment, allow_non_fake_inputs=True)
        self._values: dict[object, Value] = {}
        self._tensors: dict[Value, torch.Tensor] = {}
        self._buffers: dict[int, Buffer] = {}
        self._constants: dict[int, torch.Tensor] = {}
        self._kept: list[torch.Tensor] = []
        """So that no id is used again."""

    def new_input(
        self, shape: Sequence[Any], dtype: torch.dtype, order: Sequence[int]
    ) -> torch.Tensor:
        strides = {
            axis: math.prod(shape[a] for a in order[at + 1 :]) for at, axis in enumerate(order)
        }
        with self._fakes:
            tensor = torch.empty_strided(
                shape, [strides[a] for a in range(len(shape))], dtype=dtype
            )
        self._register(tensor)
        return tensor

    def fake(self, tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, FakeTensor):
            if tensor.fake_mode is not self._fakes:
                raise Error("it kept a tensor from an earlier call; clear that cache")
            return tensor
        if id(tensor) not in self._constants:
            with torch._C.DisableTorchFunction():
                order = dense_order(tensor)
                if order is None:
                    with self._fakes:
                        fake = torch.empty_strided(
                            tensor.shape, tensor.stride(), dtype=tensor.dtype
                        )
                    self._register(fake)
                else:
                    fake = self.new_input(tensor.shape, tensor.dtype, order)
                self._constants[id(tensor)] = fake
                self.value(fake).buffer.constant = tensor
                self._kept.append(tensor)
        return self._constants[id(tensor)]

    def _layout(self, tensor: torch.Tensor) -> object:
        numbers = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
        return tensor.untyped_storage()._cdata, tensor.dtype, *map(self.symbols.text, numbers)

    def _register(self, tensor: torch.Tensor, maker: Call | None = None) -> Value:
        self._kept.append(tensor)
        layout, storage = self._layout(tensor), tensor.untyped_storage()._cdata
        if layout not in self._values:
            is_new = storage not in self._buffers
            buffer = self._buffers.setdefault(storage, Buffer(len(self._buffers)))
            value = Value(buffer, tensor.dtype, tuple(map(self.symbols.text, tensor.shape)), maker)
            self._values[layout], self._tensors[value] = value, tensor
            if is_new:
                buffer.owner = value
                buffer.order = None if hint(tensor.storage_offset()) else dense_order(tensor)
        return self._values.setdefault(id(tensor), self._values[layout])

    def value(self, tensor: torch.Tensor) -> Value:
        tensor = self.fake(tensor)
        if id(tensor) in self._values:
            return self._values[id(tensor)]
        with torch._C.DisableTorchFunction():
            # Autograd makes aliases that no function was called for.
            if (value := self._values.get(self._layout(tensor))) is None:
                raise Error("it uses a tensor that autograd computed outside a custom Function")
        return value

    def fills_buffer(self, tensor: torch.Tensor) -> bool:
        owner = self._tensors[(buffer := self.value(tensor).buffer).owner]
        sizes = [t.numel() * t.element_size() for t in (tensor, owner)]
        is_dense = None not in (buffer.order, dense_order(tensor))
        return is_dense and statically_known_true(sym_eq(*sizes))

    def writers(self, buffer: Buffer) -> list[Event]:
        """Those that may have written to it so far."""
        return [
            e for e in self.events if buffer in (e.written if isinstance(e, Launch) else e.buffers)
        ]

    def is_unwritten(self, tensor: torch.Tensor) -> bool:
        buffer = self.value(tensor).buffer
        return buffer.is_blank and not self.writers(buffer)

    def has_values(self, tensor: torch.Tensor) -> bool:
        """Whether the function itself has put any there."""
        buffer = self.value(tensor).buffer
        is_computed = not buffer.is_blank and buffer.owner.maker is not None
        return is_computed or bool(self.writers(buffer))

    def note_write(self, buffer: Buffer) -> None:
        self.changed.add(buffer)
        if buffer.constant is not None:
            raise Error(
                "it writes to a tensor that outlives the call, which a graph cannot; "
                "pass that as an input, and return it"
            )

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return self.value(leaf)
        if isinstance(leaf, SYMBOLIC):
            return Formula(self.symbols.text(leaf))
        return Device if isinstance(leaf, torch.device) else leaf

    def _given(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return self.fake(leaf)
        if isinstance(leaf, Address):
            leaf.refuse()
        if isinstance(leaf, torch.SymBool):
            return self.symbols.decide(leaf)
        is_name = isinstance(leaf, str) and leaf.partition(":")[0] in ("cuda", "cpu")
        return _CPU if is_name or isinstance(leaf, torch.device) else leaf

    def _is_zeroing(self, effect: _Effect) -> bool:
        is_zero = isinstance(effect.source, int | float) and repr(float(effect.source)) == "0.0"
        return is_zero and effect.target is not None and self.fills_buffer(effect.target)

    def _lower(self, effect: _Effect) -> None:
        if effect.target is None:
            raise Error(
                f"it computes {effect.name} in PyTorch, which one node cannot hold; "
                "warpsmith.deploy.export leaves that to the graph"
            )
        for tensor in leaves([effect.source, effect.target], torch.Tensor):
            self._register(tensor)
        if self._is_zeroing(effect):
            self.events.append(Call("zero", [self.value(effect.target).buffer]))
        elif effect.source is not None:
            with self:
                copying.copy(effect.target, effect.source, dense_order(effect.target))

    def _record(self, call: Call, effects: list[_Effect], result: Any) -> None:
        for tensor in (tensor for effect in effects for tensor in effect.mutated):
            if buffer := self._buffers.get(tensor.untyped_storage()._cdata):
                self.note_write(buffer)
                call.mutates = True
        for effect in effects if self._is_one_node else ():
            self._lower(effect)
        call.results = [self._register(tensor, call) for tensor in leaves(result, torch.Tensor)]
        if effects and all(effect.name in _ALLOCATIONS for effect in effects):
            for value in call.results:
                value.buffer.is_blank = True
        if self._is_one_node or not effects:
            return
        if all(effect.name in _ALLOCATIONS for effect in effects):
            call.kind = "allocate"
        elif (
            len(effects) == 1 and self._is_known(effects[0].target) and self._is_zeroing(effects[0])
        ):
            assert effects[0].target is not None
            call.kind, call.buffers = "zero", [self.value(effects[0].target).buffer]
            call.buffers[0].is_blank |= not call.mutates
        else:
            call.kind, call.buffers = "compute", [v.buffer for v in leaves(call.arguments, Value)]
        self.events.append(call)

    def _is_known(self, tensor: torch.Tensor | None) -> bool:
        return tensor is not None and self._layout(tensor) in self._values

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        name = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        if name in _CLAIMS and args and isinstance(args[0], torch.Tensor):
            return _CLAIMS[name]
        if (
            function is torch.device
            or name in ("_set_grad_enabled", "backward")
            or function is torch.autograd.grad
        ):
            return function(*args, **kwargs)
        if name in (*_READS, "requires_grad") and not isinstance(args[0], FakeTensor):
            return function(*args, **kwargs)
        if name == "cuda":
            return args[0]
        if name == "record_stream":
            return None
        qualified = getattr(function, "_qualified_op_name", None) or getattr(function, "_name", "")
        if qualified in OPDEFS:  # A custom op, whose Triton calls are in its body.
            with self:
                return OPDEFS[qualified]._init_fn(*args, **kwargs)
        if qualified.replace("::", "/") + "/CUDA" in torch.library._impls and function is not OP:
            overload = getattr(function, "default", function)
            keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
            with self:  # The same, made with torch.library.impl.
                return torch.library.get_kernel(overload, "CUDA").call_boxed(keys, *args, **kwargs)
        if kwargs.get("device") is not None:
            kwargs = kwargs | {"device": _CPU}
        args, kwargs = mapped((args, kwargs), self._given)
        if name == "data_ptr":
            return Address(args[0].storage_offset() * args[0].element_size())
        with enable_python_dispatcher(), self._fakes, _Effects() as effects:
            result = function(*args, **kwargs)
        if effects.all and torch.is_autocast_enabled("cuda"):
            raise Error("it runs under torch.autocast; give the model and the inputs their dtypes")
        if effects.all or leaves(result, torch.Tensor):
            self._record(
                Call("view", [], function, mapped((args, kwargs), self._leaf)), effects.all, result
            )
        return result

    @contextmanager
    def recording(self) -> Iterator[None]:
        backward: Callable[..., Any] = torch.autograd.function.BackwardCFunction.apply

        def recorded_backward(*args: Any) -> Any:
            with self:
                return backward(*args)

        device = property(outside_torch(vars(FakeTensor)["device"].fget, lambda _: _GPU))
        with ExitStack() as stack:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(patched(FakeTensor, "device", device))
            stack.enter_context(
                patched(torch.autograd.function.BackwardCFunction, "apply", recorded_backward)
            )
            stack.enter_context(self)
            yield
