"""Retracting and importing again change what they name, and nothing else."""

import numpy as np
import pytest
from campaigns import grouped_study, values_for

from bestarm import Study
from bestarm.errors import BestarmWarning


def refuted(study):
    return [check.name for check in study.result().checks if check.status == "refuted"]


@pytest.mark.parametrize("what", ["nothing", "a hint", "the same again"])
def test_a_retraction_that_withdraws_no_evidence_leaves_a_refutation_standing(what, tmp_path):
    study = grouped_study(tmp_path / "study.db", goal="certify", random_losses=True)
    study.add_history([5], [1.0])
    study.tell([6], [0.0])
    study.retract([1])
    study.tell([0] * 20 + [1] * 20, [2.0] * 20 + [-2.0] * 20)
    study.ask()
    # Later results hide the evidence.
    study.tell([0] * 2000 + [1] * 2000, np.zeros(4000))
    assert refuted(study) == ["max_step=0.01"]
    study.retract({"nothing": [], "a hint": [0], "the same again": [1]}[what])
    assert refuted(study) == refuted(Study.load(tmp_path / "study.db")) == ["max_step=0.01"]


def test_a_retracted_hint_can_be_corrected_and_stays_a_hint():
    study = grouped_study()
    study.add_history([5], [1.0])
    study.retract([0])
    study.retract([0])
    study.tell(tickets=[0], values=[2.0])
    assert (study.tickets().state[0], study.tickets().value[0], study.status().spent) == ("hint", 2.0, 0)


def test_a_source_that_has_new_results_is_not_ignored_in_silence():
    study = grouped_study()
    study.add_history([5], [1.0], source="results.csv")
    with pytest.warns(BestarmWarning, match="1 of its 2"):
        study.add_history([5, 6], [1.0, 2.0], source="results.csv")
    assert study.n_tickets == 1


@pytest.mark.filterwarnings("error")
def test_a_call_that_changes_nothing_leaves_the_next_asks_alone(tmp_path):
    study = grouped_study(tmp_path / "study.db")
    study.add_history([5], [1.0], source="march.csv")
    study.tell(batch := study.ask(2), values_for(batch))
    study.ask(1)
    stamp = study.stamp
    study.add_history([5], [1.0], source="march.csv")
    study.fail([])
    assert study.stamp == stamp
