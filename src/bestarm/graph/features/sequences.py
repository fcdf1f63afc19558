"""Arms given as variants of a protein or of DNA."""

from typing import Any

import numpy as np

from bestarm.graph.edges import EdgeStructure
from bestarm.graph.features.joining import FeatureStructure
from bestarm.graph.features.record import Features, find_repeats, refuse_rows, row_keys, text_rows
from bestarm.graph.ids import Ids
from bestarm.runtime.arrays import Ints

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_LETTERS = AMINO_ACIDS + "BJOUXZ-*._"
_SYMBOLS = _LETTERS + "0123456789"
# Nucleotides, with their codes for doubt, use none of these.
_ONLY_IN_PROTEINS = [AMINO_ACIDS.index(letter) for letter in "EFILPQ"]


def _encoded(texts: list[str], names: Ids) -> Ints:
    lengths = np.array([len(text) for text in texts])
    usual = int(np.bincount(lengths).argmax())
    refuse_rows(
        np.flatnonzero(lengths != usual),
        names,
        f"The sequence is not of the usual length, {usual:,},",
        texts,
        'Align the sequences, with "-" for a gap.',
    )
    code_of = np.full(256, len(_SYMBOLS), np.uint8)
    code_of[list(_SYMBOLS.encode())] = np.arange(len(_SYMBOLS))
    octets = "".join(texts).encode("ascii", "replace").upper().translate(code_of.tobytes())
    codes = np.frombuffer(octets, np.uint8).reshape(len(texts), usual)
    # Digits are symbols in their own right only where most rows have them.
    highest = codes.max(axis=1)
    allowed = len(_SYMBOLS if np.mean(highest >= len(_LETTERS)) > 0.5 else _LETTERS)
    refuse_rows(
        np.flatnonzero(highest >= allowed),
        names,
        "The sequence has a sign that is no residue",
        texts,
        'Use one letter for each site, "-" for a gap and "*" for a stop.',
    )
    return codes


def from_sequences(strings: Any, *, ids: Ids | None = None) -> tuple[EdgeStructure, Features]:
    texts, names = text_rows(strings, ids)
    codes = _encoded(texts, names)
    is_protein = any(code in codes for code in _ONLY_IN_PROTEINS)
    varies = (codes != codes[0]).any(axis=0)
    codes = codes.compress(varies, axis=1) if varies.any() else codes[:, :1].copy()
    residues = np.full(codes.shape[1], is_protein)
    features = Features(codes=codes, residues=residues, repeats=find_repeats(row_keys(codes), names))
    return FeatureStructure(len(codes), features), features
