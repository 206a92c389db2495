"""Tells a solution that has a kernel of its own from one that only calls PyTorch.

However a kernel is built and launched, it changes memory between two of PyTorch's operators.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from warpsmith._judge.observer import tensors_in


def _storages(values: Any) -> Iterator[torch.UntypedStorage]:
    return (it.untyped_storage() for it in tensors_in(values) if it.layout == torch.strided)


def _bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _fingerprint(storage: torch.UntypedStorage) -> int:
    data = _bytes(storage)
    words = data.view(torch.int32) if len(data) % 4 == 0 and data.data_ptr() % 4 == 0 else data
    return int(words.sum(dtype=torch.int32))


class _Watch(TorchDispatchMode):
    def __init__(self, arguments: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.saw_other_writes = False
        self._known: dict[int, int] = {}
        self._remember(arguments)

    def _remember(self, values: Any) -> None:
        self._known |= {it.data_ptr(): _fingerprint(it) for it in _storages(values)}

    def compare(self, values: Any) -> None:
        for storage in _storages(values):
            if not self.saw_other_writes and storage.data_ptr() in self._known:
                self.saw_other_writes = self._known[storage.data_ptr()] != _fingerprint(storage)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.saw_other_writes |= func.namespace not in ("aten", "prims", "profiler")
        self.compare((args, kwargs))
        result = func(*args, **(kwargs or {}))
        if not self.saw_other_writes:
            if "empty" in func.name():  # Its memory may hold the last run's result.
                for storage in _storages(result):
                    _bytes(storage).fill_(0xA5)
            self._remember((args, kwargs, result))
        return result


def writes_outside_pytorch(solution: Callable[..., Any], arguments: list[Any]) -> bool:
    watch = _Watch(arguments)
    with watch:
        result = solution(*arguments)
    watch.compare((arguments, result))
    return watch.saw_other_writes
