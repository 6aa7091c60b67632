"""The insides of a Cobaya model: the order of its components, their dependencies, and its parameters' functions."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from cobaya.model import Model as CobayaModel


class Step(NamedTuple):
    """A component, and the input parameters that act on it through others."""

    component: Any
    through_others: tuple[str, ...]

    @property
    def reads(self) -> set[str]:
        """Every input parameter on which its result depends."""
        return {*self.component.input_params, *self.through_others}

    def compute(self, values: dict[str, float], inputs: Mapping[str, float], context: Any) -> bool:
        """Bring the component to its own parameters' `values`, at the model's `inputs`. False if it fails there.

        It reuses an earlier result only if that had the same `context` too.
        """
        others = [context, *(inputs[name] for name in self.through_others)]
        return self.component.check_cache_and_compute(values, dependency_params=others, want_derived=True)


class ParameterFunction(NamedTuple):
    """A parameter that is a `function` of those named in `arguments`."""

    name: str
    function: Callable[..., Any]
    arguments: list[str]


class NoParameters(list[str]):
    """The inputs of a theory that is rightly the same at every point. Cobaya refuses a list that has no length."""

    def __len__(self) -> int:
        return 1


def steps_of(model: CobayaModel) -> list[Step]:
    """The components in the order of their evaluation. The likelihood `one` is not among them."""
    pairs = zip(model._component_order, model._params_of_dependencies, strict=True)
    return [Step(component, tuple(sorted(names))) for component, names in pairs]


def dependencies_of(model: CobayaModel, component: Any) -> set[Any]:
    """The components whose results this one needs, directly or not."""
    return model._dependencies[component]


def chi2_sums(model: CobayaModel) -> dict[str, list[int]]:
    """Cobaya's derived parameters `chi2__NAME`, each with the positions of the likelihoods that it adds up."""
    return dict(model._chi2_names)


def periodic_parameters(model: CobayaModel) -> list[int]:
    """The positions of the sampled parameters that are periodic."""
    return list(model.prior._periodic_bounds)


def input_functions(model: CobayaModel) -> list[ParameterFunction]:
    """The inputs that are functions of others, each after those that it needs."""
    given = model.parameterization
    return _in_order(given._input_funcs, given._input_args, given.input_dependencies)


def derived_functions(model: CobayaModel) -> list[ParameterFunction]:
    """The derived parameters that are functions of others, each after those that it needs."""
    given = model.parameterization
    return _in_order(given._derived_funcs, given._derived_args, given._derived_dependencies)


def _in_order(
    functions: Mapping[str, Any], arguments: Mapping[str, Any], needs: Mapping[str, Any]
) -> list[ParameterFunction]:
    # `needs` holds indirect arguments too, so a function needs more than any of its arguments does.
    return [
        ParameterFunction(name, functions[name], arguments[name])
        for name in sorted(functions, key=lambda n: len(needs[n]))
    ]


def evaluate_alone(model: CobayaModel, like: Any, inputs: dict[str, float]) -> float:
    """ln L of a likelihood that needs no other component; −∞ where it fails."""
    model.provider.set_current_input_params(inputs)
    computed = like.check_cache_and_compute({name: inputs[name] for name in like.input_params}, want_derived=True)
    return like.current_logp if computed else -float("inf")


@contextmanager
def raising_errors(model: CobayaModel) -> Iterator[None]:
    """Make the components raise what they would otherwise turn into a zero likelihood."""
    before = [(component, component.stop_at_error) for component in model.components]
    for component, _ in before:
        component.stop_at_error = True
    try:
        yield
    finally:
        for component, setting in before:
            component.stop_at_error = setting


def is_post_processing(model: CobayaModel) -> bool:
    """Whether Cobaya's `post` is running this model. The model keeps no record of that but the likelihood `one`,
    which `post` adds and a user may add too.
    """
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "one" in model.likelihood and "cobaya.post" in callers


def on_resume[Class: type](*, new: Sequence[str] = (), old: Sequence[str] = ()) -> Callable[[Class], Class]:
    """Decorates a component's class. A resumed run takes the options `new` from its input, and `old` from the
    earlier run. Cobaya refuses a change of any other.
    """

    def marked(kind: Any) -> Any:
        kind._at_resume_prefer_new = [*kind._at_resume_prefer_new, *new]
        kind._at_resume_prefer_old = [*kind._at_resume_prefer_old, *old]
        return kind

    return marked


def seed_from(sampler: Any) -> int:
    """A seed for another library, which follows from the sampler's option `seed`."""
    return int(sampler._rng.integers(2**32))


def forget_results(component: Any, *, keep: int = 3) -> None:
    """Make a component compute its next point anew, and remember its last `keep` from then on."""
    component.set_cache_size(keep)
