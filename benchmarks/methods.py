"""CPU seconds for each setting and call of a study, at one size and at ten times that size."""

import argparse
import time

import numpy as np

from bestarm import Graph, Study

GROUP = 100


class Setting:
    """Arms in labelled groups of 100, with means from 0 to 0.8 and a best group at 0.9."""

    def __init__(self, n):
        self.n, self.rng = n, np.random.default_rng(0)
        self.labels = self.rng.permutation(n) // GROUP
        self.graph = Graph.from_groups(self.labels)
        self.means = np.append(0.9, self.rng.uniform(0, 0.8, n // GROUP - 1))[self.labels]
        self.some = self.rng.permutation(n)[: n // 10]

    def evaluate(self, arms):
        return (self.rng.random(len(arms)) < self.means[arms]).astype(float)

    def study(self, graph=None, **settings):
        stated = {"noise": 0.5, "max_step": 0.01, "tolerance": 0.05, "goal": "certify"} | settings
        return Study(graph or self.graph, "maximize", **stated)

    def run(self, graph=None, **settings):
        """As many pulls as a tenth of the arms, or a proof."""
        study = self.study(graph, **settings)
        study.optimize(self.evaluate, self.n // 10, vectorized=True, progress=False)
        return study

    def with_pending(self):
        study = self.run()
        study.update(budget=self.n)
        return study, study.ask(self.n // 10)


def proof(**settings):
    return lambda s: lambda: s.run(**settings)


def two_graphs(s):
    other = Graph.from_groups(np.arange(s.n) % 7)
    return lambda: s.run([s.graph, other], max_step=[0.01, 1.0])


def on_study(call):
    def prepare(s):
        study = s.run()
        study.update(budget=s.n)
        return lambda: (call(s, study), study.result())

    return prepare


def on_batch(call):
    def prepare(s):
        study, batch = s.with_pending()
        return lambda: (call(s, study, batch), study.result())

    return prepare


def one_at_a_time(s, study):
    for _ in range(1000):
        batch = study.ask(1)
        study.tell(batch, s.evaluate(batch.arms))


WORK = {
    "`optimize`, `max_step`": proof(),
    "`optimize`, `smoothness`": proof(max_step=None, smoothness=0.1),
    '`optimize`, `smoothness="auto"`': proof(max_step=None, smoothness="auto"),
    "`optimize`, no statement": proof(max_step=None),
    "`optimize`, `value_range`": proof(noise=None, value_range=(0, 1)),
    "`optimize`, `top_k` of 1% of the arms": lambda s: lambda: s.run(top_k=s.n // 100),
    "`optimize`, `top_fraction=0.001`": proof(max_step=None, top_fraction=0.001),
    "`optimize`, `group_cap=2`": proof(group_cap=2),
    "`optimize`, two graphs": two_graphs,
    '`optimize`, `goal="search"`': proof(goal="search"),
    "`ask`": on_study(lambda s, study: study.ask(s.n // 10)),
    "`ask(96, among=)`": on_study(lambda s, study: study.ask(96, among=s.some)),
    "1,000 of `ask(1)` and `tell`": on_study(one_at_a_time),
    "`add_history`": on_study(lambda s, study: study.add_history(s.some, s.means[s.some], complete=True)),
    "`exclude`": on_study(lambda s, study: study.exclude(s.some)),
    "`plan()`": on_study(lambda s, study: study.plan()),
    "`plan(means=)`": on_study(lambda s, study: study.plan(means=s.means)),
    "`checks`": on_study(lambda s, study: study.result().checks),
    "`groups()`": on_study(lambda s, study: study.result().groups()),
    "`to_frame()`": on_study(lambda s, study: study.result().to_frame()),
    "`tell` by ticket": on_batch(lambda s, study, batch: study.tell(batch, s.evaluate(batch.arms))),
    "`tell` by arm": on_batch(lambda s, study, batch: study.tell(batch.arms, s.evaluate(batch.arms))),
    "`fail`": on_batch(lambda s, study, batch: study.fail(batch.tickets)),
    "`retract`": on_study(lambda s, study: study.retract(np.arange(0, study.result().pulls, 2))),
}


def seconds(prepare, setting):
    work = prepare(setting)
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=200_000, help="the smaller size")
    parser.add_argument("--only", default="", help="part of a row's name")
    options = parser.parse_args()
    warm_up, *settings = (Setting(n) for n in (20_000, options.arms, 10 * options.arms))
    print(f"| work | {' | '.join(f'{each.n:,} arms' for each in settings)} |\n|---|---|---|")
    for name, prepare in WORK.items():
        if options.only in name:
            seconds(prepare, warm_up)
            print(
                f"| {name} | {' | '.join(f'{seconds(prepare, each):.2f}' for each in settings)} |", flush=True
            )


if __name__ == "__main__":
    main()
