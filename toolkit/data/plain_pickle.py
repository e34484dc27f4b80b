"""An unpickler that admits NumPy arrays and plain containers, and nothing that runs code."""

from __future__ import annotations

import codecs
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import FewsightError

# NumPy 2 renamed the private module that its pickles name.
NUMPY_BUILDERS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    **{
        (f"numpy.{core}.{module}", name): reduced[0]
        for core in ("core", "_core")
        for module, name, reduced in (
            ("multiarray", "_reconstruct", np.empty(0).__reduce__()),
            ("multiarray", "scalar", np.float64(0).__reduce__()),
            ("numeric", "_frombuffer", np.empty(1).__reduce_ex__(5)),
        )
    },
}
_ADMITTED = NUMPY_BUILDERS | {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],  # bytes in protocol 2
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ADMITTED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return _ADMITTED[module, name]


def load_plain(path: Path) -> object:
    with path.open("rb") as file:
        try:
            # The benchmarks were pickled by Python 2.
            return _PlainUnpickler(file, encoding="latin-1").load()
        except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError) as error:
            raise FewsightError(
                f"{path} is not loaded: {error}. Only arrays and plain containers are admitted."
            ) from error
