"""What a study will cost with and without its graph, in plain words."""

from dataclasses import dataclass, replace

import numpy as np

from bestarm.planning.cost import Predictor
from bestarm.planning.scenario import Scenario
from bestarm.rules.layers import Layers
from bestarm.rules.levels import draw_size
from bestarm.settings import PULL_CAP, Settings

# The graph helps if it leaves at most this share of the pulls.
_HELPFUL = 0.8


@dataclass(frozen=True)
class Plan:
    """Expected pulls are infinite where ties leave no proof within the tolerance.

    groups: how many pools, groups or single arms, the pulls will go to.
    helps_up_to: the largest value of `assumption` at which the graph still saves a fifth of the pulls.
        It is 0 if no value does, and None if the graph has no groups.
    """

    n_arms: int
    groups: int
    pulls: float
    pulls_without_graph: float
    assumption: str | None
    helps_up_to: float | None
    graph_helps: bool
    advice: str

    def __str__(self) -> str:
        return (
            f"{self.n_arms:,} arms act as {self.groups:,} groups.\n"
            f"Expected pulls: {_count(self.pulls)}; without the graph: {_count(self.pulls_without_graph)}.\n"
            f"{self.advice}"
        )


def _count(pulls: float) -> str:
    return f"{float(f'{pulls:.2g}'):,.0f}" if np.isfinite(pulls) else "no end"


def _largest_helpful_factor(predictor: Predictor, without: float) -> float:
    def helps(log_factor: float) -> bool:
        return predictor.pulls(float(np.exp(log_factor)))[0] < _HELPFUL * without

    low, high = -25.0, 25.0
    if not helps(low):
        return 0.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if helps(middle) else (low, middle)
    return float(np.exp(low))


def make_plan(layers: Layers, scenario: Scenario, settings: Settings, refuted: bool) -> Plan:
    """`layers` may hold a trial assumption that `settings` does not state."""
    predictor = Predictor(layers, scenario)
    without, singles = predictor.pulls(None)
    pulls, groups = predictor.pulls() if settings.assumptions and not refuted else (without, singles)
    helps = pulls < _HELPFUL * without
    name, limit, advice = None, None, []
    if refuted:
        advice.append("The results have refuted what was stated, so this plan does without the graph.")
    elif layers.n_groups and (first := layers.assumptions[0]).scale:
        value = first.stated.value
        name = first.stated.name
        limit = _largest_helpful_factor(predictor, without) * (
            value[0] if isinstance(value, tuple) else first.scale
        )
        reach = f"It helps up to {name}={limit:.2g}." if limit else f"No value of {name} would make it help."
        if not settings.assumptions:
            advice.append(f"No smoothness or max_step is stated, so a proof cannot use the graph. {reach}")
        elif helps:
            advice.append(f"The graph helps. {reach}")
        else:
            advice.append(f"{first.title} cannot help: it lets one arm stand too far from its group. {reach}")
    elif not layers.n_groups:
        advice.append("The graph has no groups, so it cannot help a proof.")
    if not np.isfinite(pulls):
        advice.append("Some arms tie with the best or lie in its group: set a tolerance.")
    elif settings.budget is not None and pulls > settings.budget:
        advice.append(f"The budget of {settings.budget:,} is too small for a proof, but not for a search.")
    elif pulls > PULL_CAP:
        advice.append(f"That is more than the {PULL_CAP:,} pulls that optimize makes without a budget.")
    if not helps and settings.top_fraction is None:
        drawn = draw_size(replace(settings, top_fraction=0.01), layers.n_arms) if settings.top_k == 1 else 0
        options = ["max_step, if you can bound the change along one edge"] if name == "smoothness" else []
        if drawn:
            options.append(f"top_fraction=0.01, which compares the answer with only {drawn:,} random arms")
        options += ["a larger tolerance", "or a budget, for a search that proves nothing"]
        advice.append(f"What can help: {'; '.join(options)}.")
    return Plan(layers.n_arms, groups, pulls, without, name, limit, bool(helps), " ".join(advice))
