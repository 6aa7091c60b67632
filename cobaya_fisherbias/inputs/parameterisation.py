"""An input's `params` block as a function: from some values to all inputs, and from outputs to derived parameters."""

import math
from collections.abc import Collection, Iterable, Mapping

from cobaya.model import Model as CobayaModel
from cobaya.parameterization import expand_info_param

from ..arrays import values_of
from ..errors import FisherBiasError, describe_failure
from ..host.components import ParameterFunction, derived_functions, input_functions


class Parameterisation:
    """Unlike Cobaya's own, it holds no current point, and any parameter can be set or moved.

    `names` are all input parameters. Those `dropped` reach lambdas and priors, but no component. `settings` holds
    each parameter's entry under `params`.
    """

    def __init__(self, model: CobayaModel):
        given = model.parameterization
        self.names, self.dropped = list(given.input_params()), given.dropped_param_set()
        self.constants = given.constant_params()
        self.settings = {name: expand_info_param(block) for name, block in model.info()["params"].items()}
        self._functions, self._derived = input_functions(model), derived_functions(model)
        self.derived_arguments = {name for each in self._derived for name in each.arguments}
        self._arguments = {each.name: values_of(each.arguments) for each in (*self._functions, *self._derived)}
        computed = {each.name for each in self._functions}
        self.numbers = {name: value for name, value in self.constants.items() if name not in computed}

    def inputs(self, values: Mapping[str, float], offsets: Mapping[str, float]) -> dict[str, float]:
        """All input parameters. `values` holds the sampled ones, and any that replace a constant or a lambda.

        `offsets` are added, and lambdas see the sums.
        """
        known = {**self.numbers, **values}
        for name, offset in offsets.items():
            if name in known:
                known[name] += offset
        for each in self._functions:
            if each.name not in values:
                known[each.name] = _call(each, self._arguments[each.name](known)) + offsets.get(each.name, 0)
        return known

    def derived(self, known: Mapping[str, float]) -> dict[str, float]:
        """The inputs and the components' outputs that are `known`, and the derived parameters that follow."""
        known = dict(known)
        for each in self._derived:
            known[each.name] = _call(each, self._arguments[each.name](known))
        return known

    def moved_by(self, names: Iterable[str], replaced: Collection[str] = ()) -> set[str]:
        """These parameters, and those that lambdas compute from them. The lambdas of `replaced` ones do not count."""
        moved = set(names)
        for each in self._functions:
            if each.name not in replaced and not moved.isdisjoint(each.arguments):
                moved.add(each.name)
        return moved


def _call(each: ParameterFunction, arguments: tuple) -> float:
    """A lambda's value; NaN where it has none, as for the root of a negative number."""
    try:
        value = each.function(*arguments)
    except ArithmeticError, ValueError:
        return math.nan
    except Exception as error:  # the function is the user's
        raise FisherBiasError(f"params: the function of {each.name} fails: {describe_failure(error)}.") from error
    return math.nan if isinstance(value, complex) else value
