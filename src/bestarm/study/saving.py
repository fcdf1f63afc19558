"""Gives a study a new file, and finds one in its file again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from bestarm.errors import InputError
from bestarm.graph import Graph
from bestarm.graph.edges import EdgeStructure
from bestarm.settings import Settings
from bestarm.storage import graphs as stored_graphs
from bestarm.storage.file import StudyFile
from bestarm.study import changes, setup
from bestarm.study.snapshot import from_positions, to_json, to_positions
from bestarm.study.state import State


@dataclass(frozen=True)
class _AbsentSampler:
    """Code is never stored. Without its sampler, a study can still be told and read."""

    name: str

    def propose(self, *_: Any) -> NoReturn:
        raise InputError(f"This study asks through a {self.name}: pass one as Study.load(path, sampler=...).")


def _find_groups(state: State) -> None:
    """Now, so that they are stored with the graph and no later process has to find them again."""
    if state.rule is not None:
        return
    if state.settings.assumptions:
        _ = state.director.pooled.layers
    elif any(_may_be_modelled_by_groups(graph) for graph in state.graphs):
        state.director.model.find_groups()


def _may_be_modelled_by_groups(graph: Graph) -> bool:
    """A cheap first test, which spares small studies the import of the model."""
    is_plain = graph.features is None and isinstance(graph.structure, EdgeStructure)
    return is_plain and max(graph.n_arms, graph.n_edges) > 1_000_000


def save(state: State, path: Any, candidates: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    rule, sampler = state.rule, state.sampler
    is_named = sampler is None or isinstance(sampler, str)

    def create() -> StudyFile:
        changes.add_notes(state, notes)
        with StudyFile.creating(path) as file:
            file.write_candidates(candidates, state.graphs[0].n_arms)
            _find_groups(state)
            about = {
                "id": state.id,
                "rule": None if rule is None else {"rho": rule.rho},
                "sampler": sampler if is_named else {"class": type(sampler).__name__},
                "graphs": [
                    stored_graphs.save(file, place, graph) for place, graph in enumerate(state.graphs)
                ],
            }
            file.write_entries({"about": to_json(about), "draw": from_positions(state.log.draw)}, 0)
            state.write(file, None)
        return file

    state.move_to(create)


def load(path: Any, graph: Any, sampler: Any) -> State:
    file = StudyFile.open(path)
    about, settings = json.loads(file.entry("about")), Settings(**json.loads(file.entry("settings")))
    given = [None] * settings.n_graphs if graph is None else setup.checked_graphs(graph)
    if len(given) != settings.n_graphs:
        raise InputError(f"This study has {settings.n_graphs} graph(s), and graph= has {len(given)}.")
    graphs = tuple(
        stored_graphs.load(file, place, record, given[place]) for place, record in enumerate(about["graphs"])
    )
    rule = None
    if about["rule"] is not None:
        from bestarm.rules.grub import Grub

        rule = Grub(**about["rule"])
    if sampler is None:
        stored = about["sampler"]
        sampler = _AbsentSampler(stored["class"]) if isinstance(stored, dict) else stored
    setup.check_method(rule, sampler, settings)
    state = State(graphs, settings, to_positions(file.entry("draw")), rule, sampler)
    state.id, state.file = about["id"], file
    state.atomically(lambda: None, "read")
    return state
