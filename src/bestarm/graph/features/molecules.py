"""Arms given as SMILES."""

from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from bestarm.graph.edges import EdgeStructure
from bestarm.graph.features.joining import FeatureStructure
from bestarm.graph.features.neighbours import neighbour_count
from bestarm.graph.features.record import Features, find_repeats, refuse_rows, row_keys, text_rows
from bestarm.graph.features.vectors import FINGERPRINT_BITS, packed_counts
from bestarm.graph.ids import Ids
from bestarm.runtime.arrays import Array, Bools, Floats, Ints
from bestarm.runtime.optional import require
from bestarm.runtime.parallel import map_blocks
from bestarm.runtime.progress import progress_bar

MAX_ATOMS = 1000
# Few enough that the molecules stay in the processor's cache from one pass to the next.
_AT_ONCE = 100
_N_FINGERPRINTS = 2
_DESCRIPTORS = (
    "CalcNumHeavyAtoms",
    "CalcNumHeteroatoms",
    "CalcNumRings",
    "CalcNumAromaticRings",
    "CalcNumRotatableBonds",
    "CalcNumLipinskiHBD",
    "CalcNumLipinskiHBA",
    "CalcFractionCSP3",
    "CalcTPSA",
    "CalcExactMolWt",
)
# RDKit stores a sparse count vector as a header and then these entries. They read far faster than its dict.
_HEADER_BYTES, _ENTRY = 24, np.dtype([("key", "<u8"), ("count", "<i4")])


class _Described(NamedTuple):
    """Which texts (m,) are molecules, and for those r the fingerprints (f, r, w) and descriptors (r, d)."""

    is_molecule: Bools
    bits: Array
    numbers: Floats


def _parsed(chem: Any, text: str) -> Any:
    # RDKit would take what follows a space for a name, and drop strange letters at either end.
    plain = text.partition(" |")[0]
    if not text.isascii() or len(plain.split()) > 1 or len(plain) > 20 * MAX_ATOMS:
        return None
    molecule = chem.MolFromSmiles(text)
    return molecule if molecule is not None and molecule.GetNumAtoms() <= MAX_ATOMS else None


def _fingerprints(generator: Any, molecules: list[Any]) -> Array:
    # Of RDKit's calls here, only this one releases the GIL.
    stored = [vector.ToBinary()[_HEADER_BYTES:] for vector in generator.GetSparseCountFingerprints(molecules)]
    entries = np.frombuffer(b"".join(stored), _ENTRY)
    rows = np.repeat(np.arange(len(stored)), [len(each) // _ENTRY.itemsize for each in stored])
    return packed_counts(len(stored), rows, entries["key"], entries["count"])


def _describe(texts: list[str]) -> _Described:
    chem, makers = require("rdkit.Chem"), require("rdkit.Chem.rdFingerprintGenerator")
    descriptors = [getattr(require("rdkit.Chem.rdMolDescriptors"), name) for name in _DESCRIPTORS]
    generators = makers.GetMorganGenerator(radius=2), makers.GetAtomPairGenerator(countSimulation=False)
    with require("rdkit.rdBase").BlockLogs():
        parsed = [_parsed(chem, text) for text in texts]
    molecules = [molecule for molecule in parsed if molecule is not None]
    return _Described(
        is_molecule=np.array([molecule is not None for molecule in parsed]),
        bits=np.stack([_fingerprints(generator, molecules) for generator in generators]),
        numbers=np.array([list(map(describe, molecules)) for describe in descriptors], np.float32).T,
    )


def _identities(texts: list[str], fingerprints: Array) -> Ints:
    """Equal for equal molecules. Canonical SMILES are slow, so only equal fingerprints get them."""
    chem = require("rdkit.Chem")
    _, kind, sizes = np.unique(row_keys(fingerprints), return_inverse=True, return_counts=True)
    identities = np.arange(len(texts))
    firsts: dict[str, int] = {}
    for row in np.flatnonzero(sizes[kind] > 1).tolist():
        identities[row] = firsts.setdefault(chem.CanonSmiles(texts[row]), row)
    return identities


def from_smiles(
    strings: Any, *, ids: Ids | None = None, neighbours: int | None = None, executor: Executor | None = None
) -> tuple[EdgeStructure, Features]:
    texts, names = text_rows(strings, ids)
    count = neighbour_count(neighbours, len(texts))
    is_molecule = np.empty(len(texts), bool)
    bits = np.empty((_N_FINGERPRINTS, len(texts), FINGERPRINT_BITS // 64), np.uint64)
    numbers = np.empty((len(texts), len(_DESCRIPTORS)), np.float32)
    parts = [slice(start, start + _AT_ONCE) for start in range(0, len(texts), _AT_ONCE)]
    # RDKit's log is global. Without this outer block, threads would restore each other's settings.
    with require("rdkit.rdBase").BlockLogs(), progress_bar("Reading molecules", len(texts)) as bar:
        blocks = map_blocks(_describe, (texts[part] for part in parts), executor)
        for part, block in zip(parts, blocks, strict=True):
            is_molecule[part] = block.is_molecule
            if block.is_molecule.all():
                bits[:, part], numbers[part] = block.bits, block.numbers
            bar.advance(len(block.is_molecule))
        refuse_rows(
            np.flatnonzero(~is_molecule),
            names,
            f"The text is not the SMILES of a molecule of at most {MAX_ATOMS:,} atoms",
            texts,
            "Correct or remove those rows.",
        )
        repeats = find_repeats(_identities(texts, bits[0]), names)
    features = Features(numbers=numbers, bits=bits, neighbours=np.array([count]), repeats=repeats)
    return FeatureStructure(len(texts), features), features
