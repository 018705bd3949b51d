"""From a module to the stages that a chunk passes through."""

from itertools import pairwise
from typing import Any, NamedTuple

from torch import nn

from sonograd._core.modes import is_plain
from sonograd.streaming._pytorch import RULES
from sonograd.streaming._reach import Reach
from sonograd.streaming._rules import Chain, Rule, pointwise, refuse


class Stage(NamedTuple):
    """A module that is no chain, and how it streams."""

    module: nn.Module
    rule: Rule


_NOTHING = Stage(nn.Identity(), pointwise())


def plan(module: nn.Module) -> list[Stage]:
    """The stages of ``module`` as it is set now, or a ``ValueError`` that says why it has none."""
    stages = _stages(module)
    timed = [(part, *rule._dims) for part, rule in stages if rule._dims]
    for (before, _, given), (after, wanted, _) in pairwise(timed):
        if given != wanted:
            reason = f"it looks for time on axis {wanted}, but {type(before).__name__} puts it on axis {given}"
            refuse(after, reason, "give it a Stream of its own, and transpose the chunks between the two")
    return stages


def time_dim(stages: list[Stage]) -> int:
    """Where time is in the chunks that go in."""
    return next((rule._dims[0] for _, rule in stages if rule._dims), -1)


def kind_of(module: nn.Module) -> Any:
    """The class whose rule serves ``module``. Its name is part of the saved format."""
    kind = next((kind for kind in type(module).__mro__ if "streaming_rule" in vars(kind) or kind in RULES), None)
    if kind is None:
        reason = "it is not one of the modules that are known to need only a part of the clip"
        refuse(module, reason, "if it is, say so with a streaming_rule() method, as sonograd.streaming describes")
    return kind


def check_plain(module: nn.Module, kind: type[nn.Module]) -> None:
    """Require that ``module`` does no more than ``kind``, whose rule would otherwise not be known to hold."""
    if not (isinstance(module, kind) and is_plain(module, kind) and type(module).__call__ is kind.__call__):
        reason = f"it has hooks, or another forward than {kind.__name__}'s, which might look at the whole clip"
        refuse(module, reason, "remove the hooks, or give its class a streaming_rule() of its own")


def _rule_of(module: nn.Module, kind: Any) -> Rule:
    check_plain(module, kind)
    rule = RULES[kind](module) if kind in RULES else kind.streaming_rule(module)
    if not isinstance(rule, Rule):
        raise TypeError(f"{kind.__name__}.streaming_rule() must return a rule of sonograd.streaming, but got {rule!r}")
    return rule


def reach_of(part: nn.Module, kind: type[nn.Module]) -> Reach:
    """The reach of a module inside another, which the user may have replaced."""
    return _rule_of(part, kind)._reach


def _stages(module: nn.Module) -> list[Stage]:
    rule = _rule_of(module, kind_of(module))
    if isinstance(rule, Chain):
        return [stage for part in rule._parts for stage in _stages(part)] or [_NOTHING]
    return [Stage(module, rule)]
