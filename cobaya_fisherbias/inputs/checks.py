"""The checks on a run's own model: whatever its input says must take effect."""

from collections.abc import Collection, Iterable
from typing import Any

from cobaya.model import Model as CobayaModel
from cobaya.parameterization import Parameterization

from ..errors import FisherBiasError
from ..formats.names import standard_name
from ..host.camb import SET_INSTEAD_BY, camb_components, camb_defaults, camb_inputs, camb_of, fixed_arguments
from ..host.camb_guard import check_finite, check_physical
from ..host.components import is_post_processing
from ..lensing.effect import Effect, EffectError
from ..parameters import STANDARD, Standard, standard
from .camb_checks import check_camb, check_feedback_once, check_hmcode_parameters
from .fiducial import fiducial_point, stated_values
from .param_blocks import check_merged
from .surveys import check_surveys, two_points_of
from .usage import check_addressed, feeding, unused_parameters


def check_model(model: CobayaModel) -> None:
    """Refuse an input of which a part would be ignored, or that has no physical fiducial point."""
    check_camb(model, two_points_of(model))
    check_hmcode_parameters(model)
    check_effect_names(model, [each for like in two_points_of(model).values() for each in like.own_effects])
    check_surveys({name: like.names for name, like in two_points_of(model).items()}, model.input_params)
    # Post-processing keeps the parameters of likelihoods that are no longer there.
    if not is_post_processing(model):
        check_merged(model.info()["params"])
        check_addressed(model)
        _check_dropped(model)
    _check_stated_values(model)
    for name, like in two_points_of(model).items():
        check_feedback_once(model, name, like.baryon_models.model)
        if like.setup.is_mock or like.setup.covariance_kind != "file":
            _require_refs(model, name)


def _check_dropped(model: CobayaModel) -> None:
    """Refuse a `drop` that leaves a component at its own default, and a dropped constant that nothing uses."""
    constants, defaults = model.parameterization.constant_params(), _defaults_in_force(model)
    unused = unused_parameters(model)
    from_defaults = {name for component in model.components for name in getattr(component, "params", None) or ()}
    for name in sorted(model.parameterization.dropped_param_set()):
        if name in defaults and constants.get(name) != defaults[name]:
            raise FisherBiasError(
                f"params: `drop: true` hides {name} from the model, which would use its default, {defaults[name]:g}. "
                "Remove `drop`. If only lambdas are to see the parameter, give it another name."
            )
        if name in constants and name in unused and name not in from_defaults:
            raise FisherBiasError(
                f"params: {name} has no effect: `drop: true` hides it from every component, and no lambda uses it. "
                "Remove `drop`, or the parameter."
            )


def _defaults_in_force(model: CobayaModel) -> dict[str, float]:
    """The defaults that CAMB and the surveys use because no parameter replaces them, by the names that would."""
    defaults = {}
    if (camb := camb_of(model)) is not None:
        given = {*map(camb.translate_param, camb_inputs(camb)), *fixed_arguments(camb)}
        neutral = camb_defaults(model)
        for theory in camb_components(model):
            for name in theory.get_can_support_params():
                own_name = camb.translate_param(name)
                if own_name in neutral and given.isdisjoint({own_name, SET_INSTEAD_BY.get(own_name)}):
                    defaults[name] = neutral[own_name]
    for like in two_points_of(model).values():
        defaults |= {
            name: v for name, v in like.neutral.items() if name.removeprefix(like.prefix) not in like.parameters
        }
    return defaults


def _check_stated_values(model: CobayaModel) -> None:
    """Refuse unphysical values that refs and constants hand to CAMB or a survey, and a wholly unphysical prior."""
    camb = camb_of(model)
    read = feeding(model, two_points_of(model).values()).union(camb_inputs(camb) if camb else ())
    if not read:
        return
    # Without a ref, a parameter's fiducial value is only the middle of its prior, where the model may fail.
    unstated = model.parameterization.sampled_params().keys() - stated_values(model).keys()
    arguments = model.parameterization.input_dependencies
    for name, value in _inputs_at_refs(model).items():
        if name in read and unstated.isdisjoint({name, *arguments.get(name, ())}):
            if camb is not None and name in camb_inputs(camb):
                check_physical(camb.translate_param(name), value, "params: ")
            else:
                check_finite(name, value, "params: ")
    if camb is not None:
        _check_priors(model, camb)


def _inputs_at_refs(model: CobayaModel) -> dict[str, float]:
    # On a copy, since the model's own holds the point of a run in progress.
    parameterization = Parameterization(model.info()["params"], ignore_unused_sampled=True)
    try:
        return parameterization.to_input(fiducial_point(model))
    except (ArithmeticError, ValueError) as error:
        raise FisherBiasError(f"params: a lambda fails at the refs: {error}. Check it, and the refs.") from error


def _check_priors(model: CobayaModel, camb: Any) -> None:
    for name, prior in zip(model.parameterization.sampled_params(), model.prior.pdf, strict=True):
        if name in camb_inputs(camb) and (allowed := standard(camb.translate_param(name)).camb):
            low, high = prior.support()
            if low > allowed.high or high < allowed.low:
                check_physical(camb.translate_param(name), prior.median(), "params: in the middle of its prior, ")


def _require_refs(model: CobayaModel, name: str) -> None:
    """A mock's data and a computed covariance are made at one point, which the input must state."""
    like, stated = model.likelihood[name], stated_values(model)
    read = {each for each in feeding(model, [like, *model.theory.values()]) if standard(each).role != "cmb"}
    sampled = model.parameterization.sampled_params()
    missing = [
        each for each in sampled if each not in stated and each in read and like in model.sampled_dependence[each]
    ]
    if missing:
        needs = "a mock needs its truth" if like.setup.is_mock else "its covariance is computed at the refs"
        raise FisherBiasError(
            f"params: there is no `ref` for {', '.join(missing)}, but {name} depends on it, and {needs}. "
            f"Add `ref: VALUE` beside the prior of {missing[0]}."
        )


def check_effect_names(model: CobayaModel, effects: Iterable[Effect], taken: Collection[str] = ()) -> None:
    """Refuse a parameter of these effects that a theory code would read too, or lose, or whose name is `taken`."""
    of_camb = {name for theory in camb_components(model) for name in theory.get_can_support_params()}
    for effect in effects:
        # Our own feedback model takes HMcode's parameter on purpose.
        for each in (each for each in effect.parameters if not isinstance(each, Standard)):
            is_cosmological = each.name in of_camb or standard_name(each.name, from_class=True) in STANDARD
            if (is_cosmological and not each.per_bin) or any(map(each.answers_to, taken)):
                owner = "the cosmology" if is_cosmological else "another parameter of the input"
                raise EffectError(
                    f"{effect.name}: the name {each.name} belongs to {owner}. Rename it. To give it that value, write "
                    f"`NEW_NAME: 'lambda {each.name}: {each.name}'` under `params`."
                )
