"""Several surveys in one input: which parameter belongs to which."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

from cobaya.model import Model as CobayaModel

from ..errors import FisherBiasError
from ..parameters import Parameter


class SurveyLikelihood:
    """The base by which `TwoPoint` is told from other people's likelihoods.

    `parameters` holds, for each plain name that the input sets, the name under which it does so. `neutral` holds the
    neutral value under every name that the survey accepts.
    """

    parameters: dict[str, str]
    neutral: dict[str, float]


def two_points_of(model: CobayaModel) -> dict[str, Any]:
    """The model's `TwoPoint` likelihoods, by name."""
    return {name: like for name, like in model.likelihood.items() if isinstance(like, SurveyLikelihood)}


def read_prefix(given: Any) -> str:
    """The option `input_params_prefix`; '' without one."""
    if given is not None and not (isinstance(given, str) and given.isidentifier()):
        raise FisherBiasError(f"input_params_prefix: got {given!r}, expected the start of a name, such as des_.")
    return given or ""


@dataclass(frozen=True)
class ParameterNames:
    """The names under which one survey takes its nuisance parameters.

    `own` (those of single bins) and `shareable` (all others, such as alignments) hold neutral values by plain name.
    The first kind must carry the prefix. The second may, and is otherwise common to all surveys.
    """

    prefix: str
    own: Mapping[str, float]
    shareable: Mapping[str, float]

    @classmethod
    def of(cls, prefix: str, parameters: Mapping[str, Parameter]) -> ParameterNames:
        """From the records of a survey's parameters, by plain name."""
        own = {name: float(each.neutral) for name, each in parameters.items() if each.per_bin}
        return cls(prefix, own, {name: float(each.neutral) for name, each in parameters.items() if not each.per_bin})

    @cached_property
    def neutral(self) -> dict[str, float]:
        """The neutral value under every name that the survey accepts."""
        prefixed = {self.prefix + plain: value for plain, value in {**self.shareable, **self.own}.items()}
        return prefixed | dict(self.shareable)

    def parameter_for(self, plain: str, given: Collection[str]) -> str:
        """The name that sets the parameter `plain`, in an input that has the parameters `given`.

        A parameter that is not the survey's, such as CAMB's own feedback, keeps its plain name.
        """
        prefixed = self.prefix + plain
        is_shared = plain in given and prefixed not in given
        return prefixed if plain in self.own or (plain in self.shareable and not is_shared) else plain

    def read_from(self, given: Collection[str]) -> dict[str, str]:
        """For each plain name that the parameters `given` set, the one that sets it."""
        names = {plain: self.parameter_for(plain, given) for plain in (*self.shareable, *self.own)}
        return {plain: name for plain, name in names.items() if name in given}


def check_surveys(surveys: Mapping[str, ParameterNames], given: Collection[str]) -> None:
    """Refuse prefixes that do not tell the surveys apart, and a calibration or a bias among the parameters `given`
    that reaches two of them.
    """
    for (name, like), (other_name, other) in permutations(surveys.items(), 2):
        if like.prefix and other.prefix.startswith(like.prefix):
            raise FisherBiasError(
                f"input_params_prefix: {name} has {like.prefix!r} and {other_name} has {other.prefix!r}, so each "
                f"parameter of {other_name} would go to both. Choose prefixes of which neither starts the other."
            )
        own = [source for plain, source in like.read_from(given).items() if plain in like.own]
        if in_both := [source for source in own if source in other.read_from(given).values()]:
            raise FisherBiasError(
                f"{in_both[0]} would act on both {name} and {other_name}, but a calibration or a bias belongs to one "
                "survey. Give each likelihood an `input_params_prefix`, such as des_, and write "
                f"des_{in_both[0]}. To tie two surveys together, make one's parameter a lambda of the other's."
            )
