"""The order of the candidates, and the pairs that are worth a try where none suffices alone."""

from collections.abc import Sequence
from itertools import combinations

from ..systematics.systematic import Systematic
from .assessment import Assessment
from .candidate import UNANSWERED, Candidate
from .verdicts import rank_of

_PAIRED_FAMILIES, _MOST_PAIRS = 3, 2


def ranked(found: Sequence[Assessment], *, by_verdict: bool) -> list[Candidate]:
    """By evidence, or by Q without priors, and `by_verdict` before that. Those without an answer come last."""

    def place(each: Assessment) -> tuple[int, int, float]:
        status, evidence = each.candidate.status, each.candidate.ln_evidence
        unanswered = list(UNANSWERED).index(status) if status in UNANSWERED else -1
        return unanswered, rank_of(status) * by_verdict, each.value if evidence is None else -evidence

    return [each.candidate for each in sorted(found, key=place)]


def pairs_to_try(candidates: Sequence[Candidate], systematics: Sequence[Systematic]) -> list[Systematic]:
    """Pairs of the candidates that give the most relief in their families, unless one explains the tension."""
    if any(each.status in ("explains", "not_needed") for each in candidates):
        return []
    by_name, best = {each.name: each for each in systematics}, dict[str, Systematic]()
    for candidate in sorted((each for each in candidates if (each.relief or 0) > 0), key=lambda c: -(c.relief or 0)):
        best.setdefault(candidate.kin, by_name[candidate.name])
    pairs = [a + b for a, b in combinations(list(best.values())[:_PAIRED_FAMILIES], 2) if _are_apart(a, b)]
    return [pair for pair in pairs if pair.name not in by_name][:_MOST_PAIRS]


def _are_apart(one: Systematic, other: Systematic) -> bool:
    first, second = ({n for t in each.terms for n in (t.name, *t.parameters, *t.replaces)} for each in (one, other))
    return first.isdisjoint(second)
