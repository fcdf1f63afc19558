import copy
import pickle
import shutil
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from campaigns import (
    LABELS,
    MEANS,
    AtRandom,
    contents,
    endless_study,
    grouped_study,
    in_namespace,
    values_for,
)

from bestarm import Graph, Grub, Study
from bestarm.errors import InputError, StorageError
from bestarm.storage import graphs
from bestarm.study.state import State


def cliques():
    return Graph.from_scipy(LABELS[:, None] == LABELS)


KINDS = {
    "labels": lambda: grouped_study(),
    "edges": lambda: Study(cliques(), "minimize", noise=1, smoothness=0.1, budget=5000),
    "refuted": lambda: Study(Graph.from_groups(np.arange(60) % 2), "maximize", noise=0.05, max_step=1e-4),
    "grub": lambda: Study(cliques(), "maximize", noise=1, smoothness=0.1, rule=Grub(2.0), sampler="jvm-n"),
    "drawn": lambda: Study(Graph.edgeless(60), "maximize", noise=1, top_fraction=0.3, seed=5),
    "search": lambda: Study(Graph.from_features(np.c_[LABELS, MEANS]), "maximize", budget=400),
    "two graphs": lambda: Study(
        [cliques(), Graph.from_groups(LABELS)], "maximize", noise=1, max_step=[1, 0.1]
    ),
}


def act(study, rng):
    """One of the things that happen in a campaign."""
    pending, told = study.pending, np.flatnonzero(study.tickets().state == "told")
    some, choice = pending[rng.random(len(pending)) < 0.7], rng.integers(16)
    if choice < 6:
        study.ask(int(rng.choice([1, 2, 30])), among=range(30) if choice == 0 else None)
    elif choice < 10:
        study.tell(some, values_for(some))
    elif choice == 10:
        with suppress(InputError):  # An arm with an interrupted ticket must be told by ticket.
            study.tell(rng.integers(60, size=3), rng.normal(size=3))
    elif choice == 11:
        [study.fail, study.cancel, study.interrupt][rng.integers(3)](some[:1])
    elif choice == 12:
        study.retract(told[-1:])
    elif choice == 13:
        study.add_history(
            [4, 5], [0.1, 0.2], [3, 1], source=str(rng.integers(2)), complete=rng.random() < 0.5
        )
    elif choice == 14 and study.rule is None:
        [study.exclude, study.include][rng.integers(2)](rng.integers(10, size=4))
    else:
        study.update(random_losses=True, tolerance=rng.random() / 10)


@pytest.mark.parametrize("kind", KINDS)
def test_a_study_that_changes_hands_at_every_step_asks_what_an_unbroken_one_does(kind, tmp_path):
    unbroken, path = KINDS[kind](), tmp_path / "study.db"
    KINDS[kind]().save(path)
    open_all_along = [Study.load(path), Study.load(path)]
    for step in range(30 if kind == "search" else 70):
        stored = Study.load(path) if step % 3 == 2 else open_all_along[step % 3]
        for study in (unbroken, stored):
            act(study, np.random.default_rng(step))
        assert contents(stored) == contents(unbroken)
    assert unbroken.status().spent > 12
    for study in (*open_all_along, Study.load(path)):
        assert study.result().guarantee == unbroken.result().guarantee
        assert study.result().checks == unbroken.result().checks


def test_optimize_goes_on_to_the_same_proof(tmp_path):
    unbroken = grouped_study(goal="certify")
    grouped_study(tmp_path / "study.db", goal="certify")
    for budget in (100, 5000):
        for study in (unbroken, Study.load(tmp_path / "study.db")):
            rng = np.random.default_rng(budget)
            result = study.optimize(lambda arm, rng=rng: MEANS[arm] + rng.normal(), budget)
    assert result.certified and LABELS[result.best] == 2
    assert contents(study) == contents(unbroken)


def test_once_a_result_is_certified_no_process_hands_out_planned_pulls(tmp_path):
    study = Study(Graph.edgeless(5), "maximize", noise=1, goal="certify", check_assumptions=False)
    study.save(tmp_path / "study.db")
    study.tell(np.arange(5).repeat(100), np.zeros(500))
    study.tell(study.ask(1), [1e4])
    unaware = shutil.copy(tmp_path / "study.db", tmp_path / "copy.db")
    assert len(Study.load(unaware).ask(1)), "no pulls were planned"
    assert study.result().certified
    assert not len(Study.load(tmp_path / "study.db").ask(1))


def test_being_exhausted_is_remembered(tmp_path):
    class Done:
        def propose(self, view, n, rng):
            return []

    grouped_study(tmp_path / "study.db", sampler=Done()).ask()
    assert Study.load(tmp_path / "study.db").result().stop_reason == "exhausted"


@pytest.mark.parametrize(
    "ids", [["007", "1E5", "NA", "'; DROP TABLE tickets; --"], [7, "7", (1, "a"), 2.5], [9, 3, 2**40, -1]]
)
def test_ids_keep_their_type(ids, tmp_path):
    path = tmp_path / "a ?#%20 é.db"
    Study(Graph.edgeless(4, ids=ids), "maximize", noise=0, storage=path).tell(ids, [1, 2, 4, 3])
    study = Study.load(path)
    assert study.tickets().arm.tolist() == ids
    assert study.result().best == ids[2]
    assert list(tmp_path.iterdir()) == [path]


def test_a_study_in_memory_can_move_to_a_file_with_its_candidates(tmp_path):
    study = endless_study()
    batch = study.ask(400)
    study.tell(batch[:200], np.arange(200))
    columns = {"name": [f"n{row}" for row in range(1000)], "=odd\n": [None, 1.5] * 500}
    study.save(tmp_path / "study.db", candidates=columns, notes={"plate": [1, "a"]})
    study.tell(batch[200:], np.arange(200))
    loaded = Study.load(tmp_path / "study.db")
    assert (contents(loaded), loaded.id, loaded.note("plate")) == (contents(study), study.id, [1, "a"])
    assert loaded.file.candidates([999, 0, 999]) == {
        "name": ["n999", "n0", "n999"],
        "=odd\n": ["1.5", "", "1.5"],
    }


def test_the_stamp_rises_with_changes_and_not_with_notes(tmp_path):
    study = endless_study(tmp_path / "study.db")
    batch, other = study.ask(2), Study.load(tmp_path / "study.db")
    stamp = other.stamp
    study.set_note("seen", True)
    assert other.note("seen") and other.stamp == stamp
    study.tell(batch, [1, 2])
    study.tell(batch, [1, 2])
    assert other.stamp == study.stamp == stamp + 2


def test_an_own_sampler_must_be_passed_again_to_ask(tmp_path):
    grouped_study(tmp_path / "study.db", sampler=AtRandom())
    without = Study.load(tmp_path / "study.db")
    without.tell([1], [0.5])
    with pytest.raises(InputError, match="AtRandom"):
        without.ask()
    assert len(Study.load(tmp_path / "study.db", sampler=AtRandom()).ask(3)) == 3


def test_loading_finds_no_groups_again(tmp_path, monkeypatch):
    KINDS["edges"]().save(tmp_path / "study.db")
    monkeypatch.setattr("bestarm.graph.edges.EdgeStructure._build_cover", None)
    assert len(Study.load(tmp_path / "study.db").ask(5)) == 5


def test_a_large_graph_lies_beside_the_study_and_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_EMBEDDED", 0)
    (tmp_path / "old").mkdir()
    KINDS["edges"]().save(tmp_path / "old/study.db")
    path = (tmp_path / "old").rename(tmp_path / "new") / "study.db"
    assert len(Study.load(path).ask(5)) == 5
    [beside] = set(path.parent.iterdir()) - {path}
    moved = beside.rename(tmp_path / "moved.graph")
    with pytest.raises(StorageError, match="graph="):
        Study.load(path)
    assert len(Study.load(path, Graph.read(moved)).pending) == 5
    other = Graph.from_scipy(LABELS[:, None] != LABELS)
    with pytest.raises(InputError, match="not the graph"):
        Study.load(path, other)
    other.save(beside)
    with pytest.raises(StorageError, match="not the graph"):
        Study.load(path)


@pytest.mark.parametrize("content", [b"x", b"id,value\n" * 500, None])
def test_an_existing_file_is_never_overwritten(content, tmp_path):
    path = tmp_path / "study.db"
    path.write_bytes(content) if content else grouped_study(path).ask(3)
    before = path.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        grouped_study(path)
    assert path.read_bytes() == before


def test_a_failed_creation_leaves_no_file(tmp_path):
    with pytest.raises(InputError, match="60 cells"):
        grouped_study().save(tmp_path / "study.db", candidates={"name": ["one"]})
    with pytest.raises(InputError, match="noise"):
        grouped_study(tmp_path / "study.db", noise=-1)
    with pytest.raises(InputError, match="path"):
        grouped_study("sqlite:///study.db")
    with pytest.raises(StorageError, match="could not be created"):
        grouped_study(tmp_path / "no folder/study.db")
    with pytest.raises(StorageError, match="no study at"):
        Study.load(tmp_path / "study.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade bestarm"),
        ("PRAGMA application_id = 0", "not a study"),
        ("UPDATE tickets SET data = zeroblob(length(data))", "checksum"),
        ("DELETE FROM tickets WHERE block = 1", "250 of its 400"),
        ("DELETE FROM entries WHERE name = 'head'", "damaged"),
        ("DROP TABLE entries", "damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(statement, message, tmp_path):
    endless_study(tmp_path / "study.db").ask(400)
    with closing(sqlite3.connect(tmp_path / "study.db", isolation_level=None)) as connection:
        connection.execute(statement)
    with pytest.raises(StorageError, match=message):
        Study.load(tmp_path / "study.db")


def test_a_file_that_is_replaced_or_deleted_while_open_takes_no_results(tmp_path):
    path = tmp_path / "study.db"
    study = endless_study(path)
    older = path.read_bytes()
    batch = study.ask(2)
    path.write_bytes(older)
    with pytest.raises(StorageError, match="older copy"):
        study.tell(batch, [1, 2])
    study = Study.load(path)
    path.unlink()
    with pytest.raises(StorageError):
        study.tell([1], [1])


def test_only_a_study_in_memory_can_be_copied(tmp_path):
    study = grouped_study()
    study.ask(3)
    assert copy.deepcopy(study).ask(9).arms.tolist() == study.ask(9).arms.tolist()
    with pytest.raises(InputError, match="path"):
        pickle.dumps(grouped_study(tmp_path / "study.db"))


def test_a_file_of_format_version_1_opens_and_goes_on(tmp_path):
    study = Study.load(shutil.copy(Path(__file__).with_name("version-1.db"), tmp_path))
    table = study.tickets()
    assert table.state.tolist() == [
        *("told", "told", "retracted", "failed", "abandoned", "cancelled", "interrupted", "pending"),
        *("told", "hint", "told", "pending"),
    ]
    assert table.value[[0, 1, 8, 9, 10]].tolist() == [0.5, -1.25, 2.0, 0.75, 0.25]
    assert table.arm[8:11].tolist() == ["007", "1E5", "NA"]
    assert table.count[10] == 4
    assert (study.settings.smoothness, study.settings.budget, study.graph.n_edges) == ((0.5, None), 200, 6)
    assert (study.excluded.tolist(), study.note("plate")) == (["f"], {"wells": 96})
    assert study.file.candidates([1]) == {"smiles": ["CC"]}
    study.add_history(["1E5"], [0.75], source="march.csv")
    assert study.n_tickets == 12
    # Ticket 11 belongs to a run that was killed, and ticket 7 to a plate.
    assert study.optimize(lambda arm: 0.0, 30).pulls > 20
    assert study.tickets([7, 11]).state.tolist() == ["pending", "interrupted"]


@pytest.mark.parametrize("further_calls", [0, 3])
def test_a_copy_that_went_its_own_way_is_not_mixed_into_an_open_study(further_calls, tmp_path):
    study = endless_study(tmp_path / "study.db")
    with Study.load(shutil.copy(tmp_path / "study.db", tmp_path / "laptop.db")) as laptop:
        study.tell([1], [1.0])
        for _ in range(1 + further_calls):
            laptop.tell([2], [2.0])
    shutil.copy(tmp_path / "laptop.db", tmp_path / "study.db")
    with pytest.raises(StorageError, match="was replaced"):
        study.tell([3], [3.0])
    assert contents(Study.load(tmp_path / "study.db")) == contents(laptop)


def test_a_copy_that_only_went_further_can_come_back_to_an_open_study(tmp_path):
    study = endless_study(tmp_path / "study.db")
    study.tell([1], [1.0])
    with Study.load(shutil.copy(tmp_path / "study.db", tmp_path / "laptop.db")) as laptop:
        laptop.tell([2], [2.0])
    shutil.copy(tmp_path / "laptop.db", tmp_path / "study.db")
    assert study.tickets().arm.tolist() == [1, 2]


def test_a_closed_study_does_not_take_a_new_one_at_its_path_for_itself(tmp_path):
    grouped_study(path := tmp_path / "study.db")
    with Study.load(path) as old:
        path.unlink()
    new = Study(Graph.from_groups(LABELS[::-1] % 2), "minimize", storage=path)
    with pytest.raises(StorageError, match="was replaced"):
        old.tell([1], [1.0])
    with pytest.raises(StorageError, match="was replaced"):
        _ = old.graph.n_edges
    assert new.n_tickets == 0


def test_a_result_told_by_another_thread_during_save_reaches_the_file(tmp_path, monkeypatch):
    def then_tell(state, *arguments):
        outcome = atomically(state, *arguments)
        if thread.ident is None:
            thread.start()
            thread.join(0.1)
        return outcome

    study, atomically = endless_study(), State.atomically
    thread = threading.Thread(target=study.tell, args=([1], [1.0]))
    monkeypatch.setattr(State, "atomically", then_tell)
    study.save(tmp_path / "study.db")
    thread.join()
    assert Study.load(tmp_path / "study.db").status().pulls == 1


def test_the_graph_of_a_loaded_study_can_go_to_another_process(tmp_path):
    KINDS["edges"]().save(tmp_path / "study.db")
    graph = Study.load(tmp_path / "study.db").graph
    assert (pickle.loads(pickle.dumps(graph)).adjacency != cliques().adjacency).nnz == 0


READ_ONLY = """
import sys, pytest
from bestarm import Study
from bestarm.errors import StorageError

study = Study.load(sys.argv[1])
assert study.result().pulls == 1
for change in (lambda: study.tell([2], [2.0]), study.ask, lambda: study.optimize(sys.exit, 5)):
    with pytest.raises(StorageError, match="writable"):
        change()
assert (study.n_tickets, study.settings.budget) == (1, None)
"""


def test_a_study_in_a_read_only_folder_can_be_read_and_not_changed(tmp_path):
    endless_study(tmp_path / "study.db").tell([1], [1.0])
    setup = f"mount --bind {tmp_path} {tmp_path} && mount -o remount,bind,ro {tmp_path}"
    in_namespace("--mount", setup, sys.executable, "-c", READ_ONLY, tmp_path / "study.db")
