"""Sees each operator that a reference calls."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Watch = contextlib.AbstractContextManager[Any]


def tensors_in(values: Any) -> list[Tensor]:
    return [it for it in tree_leaves(values) if isinstance(it, Tensor)]


class Observer(TorchDispatchMode):
    """Compiled functions run eagerly. An operator such as flex_attention is seen as a whole."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._stances = contextlib.ExitStack()

    def observe(self, operator: Any, arguments: Any, options: dict[str, Any], result: Any) -> None:
        raise NotImplementedError

    def __enter__(self) -> Any:
        self._stances.enter_context(torch.compiler.set_stance("force_eager"))
        return super().__enter__()  # type: ignore[no-untyped-call]

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)  # type: ignore[no-untyped-call]
        self._stances.close()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.observe(getattr(func, "overloadpacket", func), args, kwargs or {}, result)
        return result
