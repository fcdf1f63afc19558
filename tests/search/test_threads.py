"""The model holds SciPy's BLAS to one thread, and gives the setting back."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bestarm import Graph, Study
from bestarm.model import model
from bestarm.runtime.blas import scipy_blas


def threads():
    return sorted(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


@pytest.mark.skipif(not scipy_blas().info(), reason="SciPy has no BLAS of its own")
def test_only_scipy_is_held_and_only_during_the_work(monkeypatch):
    during, fit = [], model.fit_kernel
    monkeypatch.setattr(model, "fit_kernel", lambda *given: during.append(threads()) or fit(*given))
    study = Study(Graph.from_features(np.arange(40.0)[:, None]), "maximize")
    study.tell([0, 10, 20], [1.0, 3.0, 2.0])
    with threadpool_limits(2, "blas"):
        before = threads()
        study.ask(2)
        assert during == [[1, *before[1:]]] and threads() == before == [2] * len(before)
