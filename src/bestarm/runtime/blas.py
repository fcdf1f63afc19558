"""NumPy's and SciPy's wheels each bring a BLAS with its own threads, which spin while they wait for work.

Code that turns from one to the other many times runs several times slower than on one thread. So the model
holds SciPy's to one thread while it works, and leaves the large products to NumPy's.
"""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import scipy.linalg
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


@cache
def scipy_blas() -> Any:
    """It selects nothing where SciPy shares its BLAS with NumPy."""
    loaded, home = ThreadpoolController(), str(Path(scipy.__file__).resolve().parent)
    return loaded.select(
        filepath=[each["filepath"] for each in loaded.info() if each["filepath"].startswith(home)]
    )


def with_one_scipy_thread(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> R:
        with scipy_blas().limit(limits=1):
            return function(*args, **kwargs)

    return limited
