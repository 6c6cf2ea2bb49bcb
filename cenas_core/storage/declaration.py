"""What the user declared, as the plain data that a journal holds."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

import attrs
import msgspec

from cenas_core.problem.constraints import Limits
from cenas_core.problem.definition import Problem, Target
from cenas_core.problem.formulas import Linear
from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Choice, Integer, Real, Variable, as_data

KINDS: dict[str, Any] = {"real": Real, "integer": Integer, "choice": Choice}
MAX_STEPS = 10**9
type Step = Annotated[int, msgspec.Meta(ge=1, le=MAX_STEPS)]


class Declaration(msgspec.Struct, omit_defaults=True):
    """A problem and a strategy. A formula that is not a Linear appears by name only."""

    space: dict[str, dict[str, Any]]
    objectives: dict[str, str | Target]
    known: list[str]
    constraints: dict[str, Limits]
    strategy: str
    canonical: bool = False
    linear: dict[str, Linear] = {}
    steps: Step | None = None

    @classmethod
    def of(cls, problem: Problem, strategy: object, steps: int | None) -> Self:
        return cls(
            space={name: as_data(variable) for name, variable in problem.space.variables.items()},
            objectives=problem.objectives,
            known=list(problem.known),
            constraints=problem.constraints,
            strategy=f"{_describe(strategy)} v{getattr(strategy, 'version', 1)}",
            canonical=bool(problem.canonical),
            linear={name: formula for name, formula in problem.known.items() if isinstance(formula, Linear)},
            steps=steps,
        )

    @property
    def strategy_name(self) -> str:
        return self.strategy.partition("(")[0]

    def has_problem_of(self, other: Declaration) -> bool:
        """Whether they differ in nothing but the strategy. As JSON, a tuple is a list and True is not 1."""
        with_our_strategy = msgspec.structs.replace(other, strategy=self.strategy)
        return msgspec.json.encode(self) == msgspec.json.encode(with_our_strategy)

    def problem(self) -> Problem:
        """The problem as a reader of results has it: an outcome whose formula is not at hand is a recorded value."""
        space = {name: variable_from(fields) for name, fields in self.space.items()}
        recorded: dict[str, Limits] = {
            name: (None, None) for name in self.known if name not in self.linear and name not in self.constraints
        }
        return Problem(space, self.objectives, self.linear, self.constraints | recorded)


def variable_from(fields: Mapping[str, Any]) -> Variable:
    """A variable from plain data, such as {"type": "real", "low": 0, "high": 1}."""
    options = dict(fields)
    if not isinstance(kind := options.pop("type", None), str) or kind not in KINDS:
        raise unknown("type", kind, KINDS)
    return KINDS[kind](**options)


def _describe(value: object) -> str:
    """Like repr, but the same in every process."""
    if attrs.has(kind := type(value)):
        options = (f"{field.name}={_describe(getattr(value, field.name))}" for field in attrs.fields(kind))
        return f"{kind.__name__}({', '.join(options)})"
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+|(?<=<)(\w+\.)+", "", repr(value))
