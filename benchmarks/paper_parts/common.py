"""One way to run each method, and one style for tables and figures."""

import io
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from bestarm import Study
from bestarm.samplers.paper_run import run_grub
from bestarm.settings import POLICIES, Settings

METHODS = [*POLICIES, "graph-free UCB", "default"]
STYLES = {
    "cyclic": {"color": "#0072B2", "marker": "o"},
    "mvm": {"color": "#009E73", "marker": "s"},
    "jvm-n": {"color": "#E69F00", "marker": "^"},
    "jvm-o": {"color": "#CC79A7", "marker": "v"},
    "graph-free UCB": {"color": "#555555", "marker": "x", "linestyle": "--"},
    "default": {"color": "#D55E00", "marker": "D"},
}


class Outcome(NamedTuple):
    pulls: int
    unpulled: int
    certified: bool
    wrong: bool


def grub(problem, method, rho=None):
    policy, rho = ("cyclic", 0) if method == "graph-free UCB" else (method, rho)
    settings = Settings(**problem.settings, seed=problem.seed, budget=10**8)
    return run_grub(problem.graph, settings, problem.replace().evaluate, rho=rho, policy=policy)


def solve(problem, method, rho=None):
    if method != "default":
        run = grub(problem, method, rho)
        pulls, certified, best = run.pulls, run.state.stopped, run.state.best
        unpulled = int((run.state.counts == 0).sum())
    else:
        fresh, pulled = problem.replace(), np.zeros(problem.graph.n_arms, bool)

        def evaluate(arms):
            pulled[arms] = True
            return fresh.evaluate(arms)

        result = Study(problem.graph, **problem.settings, seed=problem.seed).optimize(
            evaluate, vectorized=True
        )
        pulls, certified, best, unpulled = result.pulls, result.certified, result.best, int((~pulled).sum())
    return Outcome(pulls, unpulled, certified, certified and not problem.is_correct(best))


def solve_all(problems, method, rho=None):
    """Outcomes for a grid (settings, seeds) of problems, as arrays of that shape. Mishaps are printed."""
    outcomes = np.array([[solve(problem, method, rho) for problem in row] for row in problems])
    found = Outcome(*np.moveaxis(outcomes, -1, 0))
    if found.wrong.any() or not found.certified.all():
        print(f"{method}: {found.wrong.sum()} wrong, {(1 - found.certified).sum()} not certified\n")
    return found


def table(heads, rows):
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    for row in rows:
        cells = (cell if isinstance(cell, str) else f"{cell:,.0f}" for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def panels(rows, columns, **options):
    figure = Figure(figsize=(max(4.2 * columns, 6), 3.1 * rows + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def band(axes, x, values, label, **style):
    """The median of `values` (x, seeds), with a band over the middle 80% of the seeds."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=1)
    style = {"markersize": 4, "linewidth": 1.3, **STYLES.get(label, {}), **style}
    axes.plot(x, middle, label=label, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.13, linewidth=0)


def save(figure, options, name):
    lines = {}
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        lines.update({label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)})
    columns = len(lines) if len(lines) <= 6 else 4
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=100)
    # A palette makes the file a third of the size.
    small = (
        Image.open(drawn).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    )
    small.save(options.images / f"paper-{name}.png", optimize=True)
