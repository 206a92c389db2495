"""What `@triton.autotune` and `@triton.heuristics` do around a launch, for a written signature.

Their functions are run on stand-ins for the arguments. What those cannot express is refused.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from warpsmith._aot import loading
from warpsmith._aot.patching import patched
from warpsmith._aot.signature import Argument, Value
from warpsmith._aot.tables import Error, shown

MOST_PATHS = 16
_ADVICE = (
    "use warpsmith.deploy.capture, or do its work in the manifest or the caller and say "
    "hooks = false (--no-hooks)"
)


class _Paths:
    """Decides a function's branches: as told, and from there on to the true side."""

    def __init__(self, told: Sequence[bool] = ()) -> None:
        self.told, self.conditions = list(told), list[str]()

    def decide(self, text: str) -> bool:
        if len(self.conditions) == len(self.told):
            self.told.append(True)
        if len(self.told) > MOST_PATHS:
            raise Error("it branches too often")
        taken = self.told[len(self.conditions)]
        self.conditions.append(f"({text} != 0)" if taken else f"(not {text})")
        return taken


def _operator(form: str, is_truth: bool = False) -> Callable[["_Scalar", object], "_Scalar"]:
    def apply(self: "_Scalar", other: object) -> "_Scalar":
        if not isinstance(other, _Scalar | int | float):
            return NotImplemented  # type: ignore[no-any-return]
        return _Scalar(form.format(self, other), self.paths, is_truth)

    return apply


@dataclass(eq=False)
class _Scalar:
    """An argument, or an expression of some."""

    text: str
    paths: _Paths
    is_truth: bool = False

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return self.paths.decide(self.text)

    __add__ = __radd__ = _operator("({} + {})")
    __mul__ = __rmul__ = _operator("({} * {})")
    __sub__, __rsub__ = _operator("({} - {})"), _operator("({1} - {0})")
    __mod__, __rmod__ = _operator("({} % {})"), _operator("({1} % {0})")
    __floordiv__, __rfloordiv__ = _operator("({} // {})"), _operator("({1} // {0})")
    __lt__, __le__ = _operator("({} < {})", True), _operator("({} <= {})", True)
    __gt__, __ge__ = _operator("({} > {})", True), _operator("({} >= {})", True)
    __eq__ = _operator("({} == {})", True)  # type: ignore[assignment]
    __ne__ = _operator("({} != {})", True)  # type: ignore[assignment]


class _Tensor:
    def __init__(self, tile: Sequence[int]) -> None:
        self.zeroed, self.block_shape = False, list(tile)

    def zero_(self) -> "_Tensor":
        self.zeroed = True
        return self

    def fill_(self, value: object) -> "_Tensor":
        if value != 0:
            raise Error(f"it fills a tensor with {value}")
        return self.zero_()


@dataclass(frozen=True)
class Choice:
    """Values for the constants that heuristics set, and when they are the right ones."""

    constants: dict[str, Value] = field(default_factory=dict)
    """Those that differ from the signature's."""
    assumes: tuple[tuple[str, str], ...] = ()
    """Expressions of the arguments, and how to say them."""


class Wrappers:
    def __init__(self, layers: Sequence[Any], arguments: Mapping[str, Argument]) -> None:
        """The layers are from the outermost to the @triton.jit function."""
        self._layers, self._arguments = layers, arguments

    def _stand_ins(self, constants: Mapping[str, Any], paths: _Paths) -> dict[str, Any]:
        return {
            name: _Tensor(argument.tile) if argument.pointer else _Scalar(name, paths)
            for name, argument in self._arguments.items()
        } | dict(constants)

    def _outcomes(
        self, what: str, function: Callable[[Any], Any], constants: Mapping[str, Any]
    ) -> list[tuple[str, Any]]:
        """The condition and the result of each path through the function."""
        power = loading.triton().next_power_of_2

        def next_power(n: Any, plain: Any = power.fn) -> Any:
            return _Scalar(f"next_power_of_2({n})", n.paths) if isinstance(n, _Scalar) else plain(n)

        outcomes, waiting = list[tuple[str, Any]](), [list[bool]()]
        try:
            while waiting:
                paths = _Paths(told := waiting.pop())
                with patched(power, "fn", next_power):
                    result = function(self._stand_ins(constants, paths))
                outcomes.append((" and ".join(paths.conditions) or "1", result))
                waiting += [[*paths.told[:at], False] for at in range(len(told), len(paths.told))]
                if len(outcomes) > MOST_PATHS:
                    raise Error("it branches too often")
        except Exception as error:
            cause = str(error).replace("'_Tensor' object", "a pointer").replace("_Scalar", "number")
            raise Error(f"{what} cannot be followed without Python ({cause}); {_ADVICE}") from None
        return outcomes

    def _hooks(self, constants: Mapping[str, Any]) -> Iterator[Callable[[Any], Any]]:
        for layer in self._layers:
            configs = getattr(layer, "configs", [])
            own = [c for c in configs if all(constants.get(k) == v for k, v in c.kwargs.items())]
            yield from {config.pre_hook for config in own or configs} - {None}
            if getattr(layer, "user_defined_pre_hook", False):
                yield lambda named, hook=layer.pre_hook: hook(named, reset_only=True)  # type: ignore[misc]
            for name in getattr(layer, "reset_to_zero", []):
                yield lambda named, name=name: named[name] is None or named[name].zero_()  # type: ignore[misc]
            for hook in getattr(layer, "pre_run_hooks", []):
                names = layer.arg_names
                yield lambda named, hook=hook, names=names: hook(*map(named.get, names))  # type: ignore[misc]

    def zeroed(self, constants: Mapping[str, Any]) -> set[str]:
        """The pointers whose tensors the hooks clear."""
        found: set[str] = set()
        for hook in self._hooks(constants):

            def effects(named: Any, hook: Any = hook) -> frozenset[str]:
                before = dict(named)
                hook(named)
                if any(named.get(name) is not value for name, value in before.items()):
                    raise Error("it replaces an argument")
                tensors = {n: t for n, t in before.items() if isinstance(t, _Tensor)}
                for name, tensor in tensors.items():
                    if tuple(tensor.block_shape) != self._arguments[name].tile:
                        raise Error(f"it gives {name} the tile {tensor.block_shape}")
                return frozenset(name for name, tensor in tensors.items() if tensor.zeroed)

            results = {result for _, result in self._outcomes("a pre_hook", effects, constants)}
            if len(results) > 1:
                raise Error(f"a pre_hook zeroes a tensor only for some arguments; {_ADVICE}")
            found |= results.pop()
        return found

    def _options(self, name: str, heuristic: Any, constants: Mapping[str, Any]) -> list[Choice]:
        what, written = f"the heuristic for {name}", constants.get(name)
        outcomes = self._outcomes(what, heuristic, constants)
        if not all(v is None or isinstance(v, _Scalar | int | float | str) for _, v in outcomes):
            if any(value != written for _, value in outcomes):
                raise Error(f"{what} gives {shown(outcomes[0][1])}; {_ADVICE}")
            return [Choice()]
        if name not in constants or any(
            isinstance(v, _Scalar) and not v.is_truth for _, v in outcomes
        ):
            formula = " + ".join(f"({c}) * {v}" if c != "1" else str(v) for c, v in outcomes)
            # A size that is rounded up has to be masked, so a larger tile does as well.
            relation = "<=" if "next_power_of_2" in formula and name in constants else "=="
            text = f"{formula} {relation} {constants.get(name, name)}"
            return [Choice({}, ((text, f"{text}, by {what}"),))]
        when: dict[Value, list[str]] = {}
        for condition, value in outcomes:
            if isinstance(value, _Scalar):
                when.setdefault(True, []).append(f"{condition} and {value}")
                when.setdefault(False, []).append(f"{condition} and not {value}")
            else:
                when.setdefault(value, []).append(condition)
        if written not in when:
            values = " or ".join(map(shown, when))
            raise Error(f"{name} is {shown(written)}, but its heuristic gives {values}; {_ADVICE}")
        return [
            Choice(
                {} if value == written else {name: value},
                ((" or ".join(when[value]), f"{what} to give {value}"),) * (len(when) > 1),
            )
            for value in sorted(when, key=lambda value: value != written)
        ]

    def choices(self, constants: Mapping[str, Any]) -> list[Choice]:
        """One for each outcome of the heuristics, the signature's own first."""
        choices = [Choice()]
        for layer in self._layers:
            for name, heuristic in getattr(layer, "values", {}).items():
                if name not in constants and name not in self._arguments:
                    continue  # It is num_warps or the like, which the manifest sets.
                choices = [
                    Choice(old.constants | new.constants, old.assumes + new.assumes)
                    for old in choices
                    for new in self._options(name, heuristic, {**constants, **old.constants})
                ]
                if len(choices) > MOST_PATHS:
                    raise Error(f"the heuristics have over {MOST_PATHS} outcomes; {_ADVICE}")
        return choices
