"""The search on a budget: batches that weigh the model's promise against its doubt."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from bestarm.graph.communities import community_of
from bestarm.model import Model, Posterior
from bestarm.model.candidates import apart, best_places
from bestarm.runtime.arrays import Floats, Ints, merged, occurrence
from bestarm.runtime.blas import with_one_scipy_thread
from bestarm.samplers.search_scores import Scores
from bestarm.samplers.view import View

# Picks that allow for each other through the covariance. The rest of a batch allows only for repeats.
_MOST_JOINT = 1000
# Before any results differ, up to this many picks are spread with care over a sample of this size.
_MOST_COVERING, _COVERED = 300, 1000
_SHORTLIST = 1500
# Pairs of arms that the model may compare, for each place on the short list.
_EFFORT_PER_CANDIDATE = 20_000
# The pulls that are left are taken to be shared by this many arms for each place in the answer.
_CONTENDERS = 2
# With top_k and no budget, the search is paced as if it had this many pulls for each place in the answer.
_USUAL_PULLS_PER_HIT = 5
# By the last batch, this share more arms than top_k count as hits.
_LATE_WIDENING = 1.5
# The rest of a very large batch is chosen in this many steps.
_WAVES = 40
# Rows of the covariance that are computed together.
_ROWS_AHEAD = 48
_NONE: Ints = np.empty(0, np.int64)


class _Room:
    """Which candidates a batch may still take, under the cap per group and the rule on repeats."""

    def __init__(self, view: View, pool: Ints, taken: Ints, repeats: bool) -> None:
        self._repeats, self._group = repeats, None
        self.open = ~np.isin(pool, view.barred)
        if view.among is not None:
            self.open &= np.isin(pool, view.among)
        if not repeats:
            self.open &= ~np.isin(pool, np.concatenate([view.pending, taken]))
        if (cap := view.settings.group_cap) is not None:
            names = community_of(view.graphs[0], np.concatenate([pool, taken]))
            group = np.unique(names, return_inverse=True)[1]
            self._group = group[: len(pool)]
            self._left = cap - np.bincount(group[len(pool) :], minlength=len(group))
            self.open &= self._left[self._group] > 0

    def take(self, places: Ints) -> Ints:
        """Those of the open `places` that fit, which then count as taken."""
        if self._group is not None:
            groups = self._group[places]
            places = places[occurrence(groups) < self._left[groups]]
            np.subtract.at(self._left, self._group[places], 1)
            self.open &= self._left[self._group] > 0
        if not self._repeats:
            self.open[places] = False
        return places


class _Conditioning:
    """Lowers the variances as pulls are planned: one step of a Cholesky factorisation for each."""

    def __init__(self, rows: Callable[[Ints], Floats], scores: Scores, n_steps: int) -> None:
        self._rows, self._scores = rows, scores
        self._fetched: dict[int, Floats] = {}
        self._factor, self._done = np.empty((n_steps, len(scores.mean)), np.float32), 0

    def add(self, place: int, priority: Floats, pulls: int = 1) -> None:
        """`priority` says which rows may be wanted next. Several cost little more than one."""
        if place not in self._fetched:
            priority[list(self._fetched)] = -np.inf
            ahead = min(_ROWS_AHEAD, len(self._factor) - self._done, len(priority))
            places = merged(np.argpartition(priority, -ahead)[-ahead:], np.array([place]))
            self._fetched.update(zip(places.tolist(), self._rows(places), strict=True))
        scores, earlier = self._scores, self._factor[: self._done]
        row = self._fetched[place] - earlier[:, place] @ earlier
        row /= np.sqrt(max(scores.variance[place], row[place], 1e-6) + scores.noise / pulls)
        self._factor[self._done] = row
        self._done += 1
        own = scores.variance[place] * scores.noise / (scores.noise + pulls * scores.variance[place] + 1e-30)
        scores.variance -= row**2
        scores.variance[place] = own
        scores.note(place)


class Search:
    """A sampler. Its picks depend only on the view and the generator."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def batch_size(self, view: View) -> int:
        """A tenth of the pulls so far, which keeps the number of fits small at little cost in finds."""
        return max(1, view.spent // 10, (view.settings.budget or 0) // 100)

    @with_one_scipy_thread
    def propose(self, view: View, n: int, rng: np.random.Generator) -> Ints:
        posterior = self._model.fit(view.arms, view.counts, view.means, view.squares)
        if not len(view.arms) or not (posterior.pull_noise or np.ptp(view.means)):
            return _covering(view, posterior, n, rng)
        if posterior.independent and n > _WAVES:
            return _in_waves(view, posterior, n, _NONE, rng)
        picks = _promising(view, posterior, min(n, _MOST_JOINT), n, rng)
        if n > len(picks) == _MOST_JOINT:
            picks = np.concatenate([picks, _in_waves(view, posterior, n - len(picks), picks, rng)])
        return picks


def _closed(view: View, taken: Ints = _NONE) -> Ints:
    return merged(view.arms, view.pending, view.barred, taken)


def _varied(view: View, posterior: Posterior, size: int, closed: Ints, rng: np.random.Generator) -> Ints:
    if view.settings.group_cap is not None:
        # A small group must have a candidate too.
        wide = _sample(view, posterior, 20 * size, closed, rng)
        return wide[np.argsort(occurrence(community_of(view.graphs[0], wide)), kind="stable")[:size]]
    return _sample(view, posterior, size, closed, rng)


def _sample(view: View, posterior: Posterior, size: int, closed: Ints, rng: np.random.Generator) -> Ints:
    if view.among is None:
        return posterior.varied(size, closed, rng)
    return rng.permutation(apart(view.among, closed))[:size]


def _covering(view: View, posterior: Posterior, n: int, rng: np.random.Generator) -> Ints:
    """The batch while no results differ: arms from all over, and with noise repeats once those run out."""
    pending = apart(view.pending, posterior.arms)[:_MOST_COVERING]
    pool = np.concatenate([pending, _varied(view, posterior, max(_COVERED, 2 * n), _closed(view), rng)])
    room, picks = _Room(view, pool, _NONE, repeats=False), _NONE
    if len(pool) and not posterior.independent:
        sample = pool[: _COVERED + len(pending)]
        picks = _most_telling(posterior, sample, len(pending), room, min(n, _MOST_COVERING))
    arms: Ints = pool[np.concatenate([picks, room.take(np.flatnonzero(room.open))])][:n]
    if posterior.pull_noise and len(arms) < n:
        pool = rng.permutation(merged(pool, view.pending))
        room = _Room(view, pool, arms, repeats=True)
        again = np.resize(np.flatnonzero(room.open), n - len(arms)) if room.open.any() else _NONE
        arms = np.concatenate([arms, pool[room.take(again)]])
    return arms


def _most_telling(posterior: Posterior, sample: Ints, n_pending: int, room: _Room, n: int) -> Ints:
    """Places in `sample`, each the one that removes the most variance from it. Its first are pending."""
    covariance = posterior.joint(sample)[1](np.arange(len(sample)))
    for place in range(n_pending):
        covariance = _given(covariance, place)
    picks: list[int] = []
    while len(picks) < n and (is_open := room.open[: len(sample)]).any():
        gains = covariance.diagonal()
        # A small group is as likely as a large one to be the best, so groups are not weighed by size.
        if posterior.covers is None:
            gains = np.einsum("ij,ij->i", covariance, covariance) / np.maximum(gains, 1e-9)
        picks += room.take(np.array([np.where(is_open, gains, -np.inf).argmax()])).tolist()
        covariance = _given(covariance, picks[-1])
    return np.array(picks, np.int64)


def _given(covariance: Floats, place: int) -> Floats:
    """The covariance once the mean at `place` is known. It overwrites its argument."""
    row = covariance[place] / np.sqrt(max(covariance[place, place], 1e-6))
    return np.asarray(blas.sger(-1, row, row, a=covariance.T, overwrite_a=True).T)


def _candidates(view: View, posterior: Posterior, size: int, taken: Ints, rng: np.random.Generator) -> Ints:
    """The arms with the highest means, some from anywhere, those under way, and any that may be repeated."""
    closed = _closed(view, taken)
    if view.among is None:
        fresh = posterior.promising(size, closed, rng, effort=_EFFORT_PER_CANDIDATE * size)
    else:
        fresh = apart(view.among, closed)
        fresh = fresh[best_places(posterior.mean(fresh), size, rng)]
    parts = [fresh, _varied(view, posterior, size // 4, closed, rng)]
    under_way = np.concatenate([view.pending[-_MOST_JOINT:], taken])
    if not posterior.pull_noise:
        return rng.permutation(merged(*parts, apart(under_way, posterior.arms)))
    hope = posterior.pulled_means + 2 * np.sqrt(np.minimum(posterior.noise, 1))
    allowed = np.flatnonzero(
        ~np.isin(posterior.arms, view.barred) & (view.among is None or np.isin(posterior.arms, view.among))
    )
    parts += [under_way, posterior.arms[allowed[best_places(hope[allowed], size, rng)]]]
    return rng.permutation(merged(*parts))


def _scores(view: View, posterior: Posterior, pool: Ints, variance: Floats, n: int) -> Scores:
    later = view.spent + n if view.remaining is None else view.remaining
    top_k, noise = view.settings.top_k, posterior.leader_noise
    horizon, wanted = 1 + later / (_CONTENDERS * top_k), float(top_k)
    if top_k > 1 and not noise:
        # A high bar favours long shots. It sinks as the budget goes, towards arms that are surely good.
        whole = _USUAL_PULLS_PER_HIT * top_k if view.remaining is None else view.spent + view.remaining - n
        wanted *= 1 + _LATE_WIDENING * min(view.spent / max(whole, 1), 1)
    return Scores(posterior, pool, variance, wanted=wanted, noise=noise, horizon=horizon)


def _under_way(pool: Ints, arms: Ints) -> Ints:
    """How often each of the distinct `pool` is in `arms`."""
    ordered = np.sort(arms)
    return np.searchsorted(ordered, pool, side="right") - np.searchsorted(ordered, pool)


def _promising(view: View, posterior: Posterior, n: int, batch: int, rng: np.random.Generator) -> Ints:
    pool = _candidates(view, posterior, max(_SHORTLIST, 3 * n), _NONE, rng)
    if not len(pool):
        return _NONE
    variance, rows = posterior.joint(pool)
    scores = _scores(view, posterior, pool, variance, batch)
    room = _Room(view, pool, _NONE, repeats=posterior.pull_noise > 0)
    pending = _under_way(pool, view.pending)
    waiting = np.flatnonzero(pending)[:_MOST_JOINT]
    conditioning = _Conditioning(rows, scores, len(waiting) + n)
    for place in waiting.tolist():
        conditioning.add(place, np.where(np.arange(len(pool)) >= place, pending > 0, 0.0), pending[place])
    # Hits count one by one, so a batch that nothing follows gains nothing from variety.
    is_last = view.remaining is not None and view.remaining <= batch
    if is_last and view.settings.top_k > 1 and not scores.noise:
        order = np.argsort(-scores(), kind="stable")
        return pool[room.take(order[room.open[order]])[:n]]
    picks: list[int] = []
    while len(picks) < n and room.open.any():
        priority = np.where(room.open, scores(), -np.inf)
        picks += room.take(np.array([priority.argmax()])).tolist()
        if len(picks) < n:
            conditioning.add(picks[-1], priority)
    return pool[np.array(picks, np.int64)]


def _in_waves(view: View, posterior: Posterior, n: int, taken: Ints, rng: np.random.Generator) -> Ints:
    """The rest of a very large batch, many picks at a time."""
    pool = _candidates(view, posterior, _SHORTLIST + n, taken, rng)
    scores = _scores(view, posterior, pool, posterior.variance(pool), n)
    room, picks = _Room(view, pool, taken, posterior.pull_noise > 0), [_NONE]
    pulls = _under_way(pool, np.concatenate([view.pending, taken]))
    width = -(-n // _WAVES)
    while n and room.open.any():
        if scores.noise:
            scores.variance = 1 / (1 / np.maximum(scores.variance, 1e-30) + pulls / scores.noise)
            scores.measured |= pulls > 0
        priority = np.where(room.open, scores(), -np.inf)
        places = best_places(priority, min(width, n, int(room.open.sum())), rng)
        if scores.noise:
            # Pulls go by worth, so that a few open questions can take a whole wave.
            worth = np.cumsum(np.exp(priority[places] - priority[places[0]]))
            marks = (np.arange(min(width, n)) + 0.5) / min(width, n)
            places = places[np.searchsorted(worth, marks * worth[-1])]
        picks.append(room.take(places))
        pulls, n = np.bincount(picks[-1], minlength=len(pool)), n - len(picks[-1])
    return np.asarray(pool[np.concatenate(picks)])
