"""Halves a problem's sizes until it fits."""

from collections.abc import Callable

Sizes = dict[str, int]

# Smaller numbers are mostly windows, strides, groups and axes.
_LEAST = 8
_LEAST_BATCH = 2
_WORTHWHILE = 0.95


def _is_batch(name: str) -> bool:
    return "batch" in name.lower()


def _can_halve(name: str, value: int) -> bool:
    return value // 2 >= (_LEAST_BATCH if _is_batch(name) else _LEAST)


def shrunk(sizes: Sizes, free: list[str], cost: Callable[[Sizes], float], budget: float) -> Sizes:
    """Takes the largest of the `free` sizes first. `cost` raises for sizes that make no sense.

    Equal sizes are halved together, since they often must stay equal, or else one by one.
    """
    try:
        now = cost(sizes)
    except Exception:  # It cannot be measured, and its real run will say whether it is broken.
        return sizes
    free = list(free)
    while now > budget and (free := [it for it in free if _can_halve(it, sizes[it])]):
        largest = max(sizes[it] for it in free)
        equal = [it for it in free if sizes[it] == largest]
        for names in [equal, *([it] for it in equal if len(equal) > 1)]:
            tried = sizes | dict.fromkeys(names, largest // 2)
            try:
                then = cost(tried)
            except Exception:
                continue
            # Beside large weights a smaller batch saves little memory, but half the time.
            if then < (now if all(map(_is_batch, names)) else _WORTHWHILE * now):
                sizes, now = tried, then
                break
        else:
            free = [it for it in free if it not in equal]
    return sizes
