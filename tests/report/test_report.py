import base64
import json
import re
import shutil
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from campaigns import LABELS, MEANS, contents, grouped_study, values_for, with_only_loopback

from bestarm import Graph, Grub, Study, report
from bestarm.errors import InputError
from bestarm.graph import communities
from bestarm.report import layout
from bestarm.report.subject import Subject
from bestarm.rules import pooled

Figure = pytest.importorskip("matplotlib.figure").Figure

HOSTILE = [
    "<script>document.title='broken'</script>",
    '"><img src=x onerror="document.title=\'broken\'">',
    "</text></svg></td></table><!--",
    "$\\notacommand{$",
    "&amp; ]]> {0} %s",
    "\x00\x1b[31m\u202egnp.exe\n",
    "分子 🧪",
    "x" * 5000,
]


def played(study, rounds):
    for _ in range(rounds):
        batch = study.ask(20)
        study.tell(batch, values_for(batch))
    return study


def drawn_texts(page):
    images = [base64.b64decode(data) for data in re.findall(r'base64,([^"]*)"', page)]
    return [text for image in images for text in ElementTree.fromstring(image).itertext()]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    study = Study(Graph.from_groups(HOSTILE, ids=HOSTILE), "minimize", noise=0)
    study.save(folder / "study.db", candidates={HOSTILE[0]: HOSTILE[::-1]})
    study.tell(HOSTILE, range(len(HOSTILE)))
    report.write(study, folder / "report.html", title=HOSTILE[1])
    return study, folder / "report.html"


def test_history_is_what_the_study_said_at_the_time():
    study, said = grouped_study(), {}
    while len(batch := study.ask(1)):
        study.tell(batch, values_for(batch))
        result = study.result()
        said[result.pulls] = result.in_play, result.gap, np.nanmax(study.tickets().value)
    history = report.history(study)
    assert 20 < len(history.pulls) <= 48 and history.pulls[-1] == result.pulls and history.in_play[0] > 50
    replayed = np.c_[history.in_play, history.gap, history.best_value]
    np.testing.assert_allclose(replayed, [said[pulls] for pulls in history.pulls])


@pytest.mark.parametrize("false", [{"max_step": 0.01, "noise": 0.3}, {"max_step": None, "noise": 0.01}])
def test_history_claims_nothing_that_rested_on_a_statement_since_refuted(false):
    study, arms = grouped_study(**false), np.arange(0, 60, 10) if false["max_step"] else np.arange(60)
    study.tell(arms, arms / 10)
    assert np.isfinite(study.result().gap)
    study.tell([1] * 4, [9.0, 9.2, 9.4, 9.6])
    assert "refuted" in [check.status for check in study.result().checks]
    history = report.history(study)
    assert np.isinf(history.gap).all() and history.in_play.min() > 50


def test_the_map_marks_what_was_pulled_and_ruled_out():
    study = grouped_study()
    study.exclude([0])
    played(study, 100)
    drawn, table = Subject(study).map, study.tickets()
    assert study.result().certified
    assert (np.count_nonzero(~drawn.ruled_out), drawn.excluded.sum()) == (1, 1)
    assert drawn.pulled.sum() == len(set(table.arm))
    assert not Subject(played(grouped_study(noise=None), 2)).map.ruled_out.any()


def test_with_exact_values_no_chosen_or_pending_arm_is_marked_as_ruled_out():
    study = Study(Graph.from_groups(LABELS), "maximize", noise=0, top_k=15)
    study.tell(range(20), range(20))
    study.ask(10)
    assert Subject(study).map.ruled_out.sum() == 5


@pytest.mark.parametrize("kind", ["edges", "many groups", "index", "labels", "numbers", "sequences", "bits"])
def test_the_layout_keeps_similar_arms_together(kind, monkeypatch):
    monkeypatch.setattr(layout, "_MOST_NODES", 10)
    monkeypatch.setattr(layout, "_MOST_NEIGHBOURS", 10)
    monkeypatch.setattr(layout, "_MOST_DISCS", 5 if kind == "many groups" else 150)
    if kind == "index":
        monkeypatch.setattr(communities, "MAX_LOUVAIN_ARMS", 10)
    rng = np.random.default_rng(0)
    if kind == "bits":
        pytest.importorskip("rdkit")
    cores = ["c1ccccc1", "C1CCOCC1", "N#CC(F)(F)", "O=S(=O)(N)", "Brc1ccsc1", "OP(=O)(O)O"]
    graph = {
        "labels": lambda: Graph.from_groups(LABELS),
        "numbers": lambda: Graph.from_features(np.eye(6)[LABELS] + rng.normal(0, 0.01, (60, 6))),
        "sequences": lambda: Graph.from_sequences(
            ["ACDEFG"[a // 10] * 4 + "HIKLMNPQRS"[a % 10] for a in range(60)]
        ),
        "bits": lambda: Graph.from_smiles([cores[a // 10] + "C" * (1 + a % 10) for a in range(60)]),
    }.get(kind, lambda: Graph.from_scipy(LABELS[:, None] == LABELS))()
    points = layout.lay_out(graph, np.arange(60), rng).points
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(60)
    assert distances.min() > 0.4
    assert np.mean(LABELS[distances.argmin(axis=1)] == LABELS) > 0.6


@pytest.mark.parametrize(
    "make",
    [
        lambda: grouped_study(),
        lambda: Study(Graph.edgeless(1), "maximize"),
        lambda: played(grouped_study(noise=0.01), 6),
        lambda: played(grouped_study(max_step=None, top_fraction=0.3), 3),
        lambda: played(Study(Graph.from_features(np.c_[LABELS, MEANS]), "minimize", top_k=3), 1),
        lambda: played(Study(Graph.from_groups(LABELS), "maximize", noise=1, smoothness=1, rule=Grub()), 3),
    ],
    ids=["empty", "one arm", "refuted", "drawn", "search", "grub"],
)
def test_every_kind_of_study_has_a_page_that_changes_nothing(make):
    study = make()
    before, page = contents(study), report.html(study)
    assert study.result().guarantee in unescape(page)
    assert all(check.detail in unescape(page) for check in study.result().checks)
    assert ("<h2>Certified" in page) == study.result().certified
    assert ("pulls" in drawn_texts(page)) == (study.result().pulls > 0) and contents(study) == before


def test_the_plots_come_from_python_too():
    study = played(grouped_study(), 10)
    first, second, third, fourth, fifth = Figure().subplots(5)
    labels = report.plot_leaders(study, 3, ax=first).get_yticklabels()
    assert [label.get_text() for label in labels] == [str(row.id) for row in study.result().top(3)]
    assert report.plot_in_play(study, ax=second).lines[0].get_ydata()[-1] == study.result().in_play
    assert report.plot_gap(study, ax=third).lines[0].get_ydata()[-1] == study.result().gap
    assert report.plot_best(study, ax=fourth).lines[0].get_ydata()[-1] == study.tickets().value.max()
    assert sum(len(dots.get_offsets()) for dots in report.plot_map(study, ax=fifth).collections[2:]) == 60


def test_ids_stay_text_in_plots_and_notebooks(hostile):
    study, path = hostile
    assert set(drawn_texts(path.read_text())) >= {HOSTILE[3], HOSTILE[6]}
    assert "<script" not in study._repr_html_() and HOSTILE[0] in unescape(study._repr_html_())


def test_a_report_never_replaces_the_study(hostile):
    with pytest.raises(InputError, match=r"\.html"):
        report.write(hostile[0], hostile[0].file.path)


# It loads the page into a frame, with its content policy taken out, and writes down what the browser made.
PROBE = """<iframe src="page.html" width="1000" onload="
const page = this.contentDocument, all = (what) => [...page.querySelectorAll(what)];
document.body.textContent = JSON.stringify({
  title: page.title, scripts: all('script, [onerror]').length, sections: all('section').map(s => s.id),
  images: all('img').map(i => i.naturalWidth > 0 && i.src.startsWith('data:')),
  ids: all('#leaders tbody td:first-child').map(c => c.textContent),
  overflows: page.documentElement.scrollWidth > 1000})"></iframe>"""


def test_the_page_in_chromium(hostile, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    page, removed = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", hostile[1].read_text())
    (tmp_path / "page.html").write_text(page)
    (tmp_path / "probe.html").write_text(PROBE)
    quiet = "gpu quic background-networking component-update sync"
    # The namespace makes any user root, and Chromium's sandbox refuses root.
    dom = with_only_loopback(
        *(chromium, "--headless", "--no-sandbox", "--no-first-run", "--allow-file-access-from-files"),
        *(f"--disable-{feature}" for feature in quiet.split()),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", (tmp_path / "probe.html").as_uri()),
    )
    seen = json.loads(unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert removed == 1
    assert seen.pop("ids") == [*HOSTILE[:5], "\\x00\\x1b[31m\\u202egnp.exe\\n", HOSTILE[6], "x" * 199 + "…"]
    assert seen == {
        "title": HOSTILE[1],
        "scripts": 0,
        "sections": ["guarantee", "leaders", "progress", "map", "checks", "record"],
        "images": [True] * 5,
        "overflows": False,
    }


def test_the_map_does_not_list_more_arms_in_play_than_the_limit(monkeypatch):
    monkeypatch.setattr(pooled, "MAX_LISTED", 100)
    study = Study(Graph.edgeless(500), "maximize", noise=1.0, goal="certify")
    study.tell([0, 1], [1.0, 0.0])
    assert "Too many arms are in play" in report.html(study)
