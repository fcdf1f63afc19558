"""Options that several commands share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from typer import Argument, Option

from bestarm.cli.output import listed
from bestarm.errors import InputError

if TYPE_CHECKING:
    from bestarm.tables import Dialect

WAYS_TO_JOIN = "--smiles, --sequence, --features, --groups, --graph or --no-graph"


def column(meaning: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=meaning)


def number(meaning: str) -> Any:
    return Option(metavar="NUMBER", help=meaning)


def word(meaning: str) -> Any:
    return Option(metavar="WORD", help=meaning)


def flag(name: str, meaning: str) -> Any:
    return Option(name, help=meaning, show_default=False)


StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study's file.")]
Noise = Annotated[
    float | None, number("The noise's sub-Gaussian scale (if normal, its standard deviation); 0 if exact.")
]
Tolerance = Annotated[float | None, number("An arm within this of the best is good enough (0).")]
Budget = Annotated[int | None, number("The most pulls in all.")]
Goal = Annotated[str | None, word("certify, search or auto (the default).")]
GroupCap = Annotated[int | None, number("The most pulls of one group in a batch.")]
RandomLosses = Annotated[bool | None, Option(help="Whether failures have nothing to do with the value.")]
CheckAssumptions = Annotated[bool | None, Option(help="Whether to test what was stated (the default).")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .xlsx file. By default, standard output."),
]
Force = Annotated[bool, flag("--force", "Replace the output file if it exists.")]
ValueColumn = Annotated[str, column("Holds the values.")]


def without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _bound(option: str, text: str) -> Any:
    if text == "auto":
        return text
    try:
        # A slash, since 0,5 is how many people write a half.
        numbers = [float(part) for part in text.split("/")]
    except ValueError:
        raise InputError(f"{option} must be a number such as 0.5, not {text!r}.") from None
    return numbers if len(numbers) > 1 else numbers[0]


def _bounds(option: str, texts: Sequence[str] | None, graphs: Sequence[str]) -> Any:
    """One graph's bound or, from texts such as brand=0.5, a list with an entry for each graph."""
    bounds: dict[int, Any] = {}
    for text in texts or ():
        name, _, bound = text.rpartition("=")
        meant = [place for place, graph in enumerate(graphs) if name in ("", graph)]
        if len(meant) != 1:
            raise InputError(
                f"{option} {text!r} must name one of the graphs, which are {listed(map(repr, graphs))}. "
                f"For example, write {option} {f'{graphs[0]}={bound}'!r}."
            )
        if meant[0] in bounds:
            raise InputError(f"{option} is given twice for the graph {graphs[meant[0]]!r}.")
        bounds[meant[0]] = _bound(option, bound)
    return [bounds.get(place) for place in range(len(graphs))] if bounds and graphs[1:] else bounds.get(0)


@dataclass(frozen=True)
class StudyOptions:
    heading: ClassVar = "What to find, and what you vouch for"

    maximize: Annotated[bool, flag("--maximize", "Higher values are better.")] = False
    minimize: Annotated[bool, flag("--minimize", "Lower values are better.")] = False
    direction: Annotated[str | None, Option(hidden=True)] = None
    budget: Budget = None
    top_k: Annotated[int | None, number("How many arms the answer has (1).")] = None
    top_fraction: Annotated[float | None, number("The answer need only be in this best fraction.")] = None
    tolerance: Tolerance = None
    confidence: Annotated[float | None, number("The least chance that a certificate is right (0.95).")] = None
    noise: Noise = None
    value_range: Annotated[
        tuple[float, float] | None, Option(metavar="LO HI", help="Every value lies within these.")
    ] = None
    max_step: Annotated[
        list[str] | None,
        number(
            "The most that the mean changes along an edge. For nested groups write 0.5/0.1, and with several "
            "graphs name one: brand=0.5."
        ),
    ] = None
    smoothness: Annotated[
        list[str] | None, number("A bound on the means' Laplacian norm, or auto. May also name a graph.")
    ] = None
    random_losses: RandomLosses = None
    check_assumptions: CheckAssumptions = None
    goal: Goal = None
    group_cap: GroupCap = None
    seed: Annotated[int | None, number("Fixes every random choice (0).")] = None

    def settings(self, graphs: Sequence[str], default_direction: str | None = None) -> dict[str, Any]:
        """Checked arguments for a `Study` of the graphs with these names."""
        from bestarm.settings import Settings

        given = asdict(self)
        directions = {name for name in ("maximize", "minimize") if given.pop(name)} | {self.direction}
        directions = directions - {None} or {default_direction}
        if len(directions) > 1 or None in directions:
            raise InputError("Say which values are better, with either --maximize or --minimize.")
        given |= {
            "direction": directions.pop(),
            "smoothness": _bounds("--smoothness", self.smoothness, graphs),
            "max_step": _bounds("--max-step", self.max_step, graphs),
        }
        Settings(**without_none(given), n_graphs=len(graphs))
        return without_none(given)


@dataclass(frozen=True)
class MethodOptions:
    heading: ClassVar = "The paper's method"

    rule: Annotated[str, word("pooled, or grub for the paper's stopping rule.")] = "pooled"
    rho: Annotated[float | None, number("GRUB's weight of the graph. By default it is chosen for you.")] = (
        None
    )
    sampler: Annotated[str | None, word("cyclic, mvm, jvm-n or jvm-o, under either rule.")] = None

    def method(self) -> dict[str, Any]:
        """Arguments for `Study`."""
        from bestarm.rules.grub import Grub

        if self.rule not in ("pooled", "grub"):
            raise InputError(f"--rule must be pooled or grub, not {self.rule!r}.")
        if self.rho is not None and self.rule != "grub":
            raise InputError("--rho goes with --rule grub.")
        return {"rule": Grub(self.rho) if self.rule == "grub" else None, "sampler": self.sampler}


class Join(NamedTuple):
    """One graph of a study. `name` is what the user gave the option: columns, or the path of a file."""

    option: Literal["groups", "graph", "smiles", "sequence", "features"]
    name: str


@dataclass(frozen=True)
class ArmOptions:
    heading: ClassVar = "What makes a table's candidates alike (each one given adds a graph)"

    groups: Annotated[
        list[str] | None, column("Join rows with one label. To nest labels: category,subcategory.")
    ] = None
    graph: Annotated[list[str] | None, Option(metavar="FILE", help="Join rows by this graph's edges.")] = None
    smiles: Annotated[str | None, column("Join molecules with similar SMILES.")] = None
    sequence: Annotated[str | None, column("Join protein or DNA variants.")] = None
    features: Annotated[list[str] | None, column("Join rows that are alike in these columns: a,b,c.")] = None
    no_graph: Annotated[bool, flag("--no-graph", "Join nothing.")] = False
    neighbours: Annotated[int | None, number("How many neighbours each molecule gets.")] = None
    id: Annotated[
        str | None, column("Names the candidates: by default `id`, or else row numbers.", "--id")
    ] = None

    @property
    def joins(self) -> list[Join]:
        """Labels come first, since the first graph gives the groups that --group-cap counts."""
        joins = [
            *(Join("groups", name) for name in self.groups or ()),
            *(Join("graph", name) for name in self.graph or ()),
            Join("smiles", self.smiles or ""),
            Join("sequence", self.sequence or ""),
            Join("features", ",".join(self.features or ())),
        ]
        return [join for join in joins if join.name]

    def graph_names(self, file: Path) -> list[str]:
        return [join.name for join in self.joins] or [str(file)]


@dataclass(frozen=True)
class EdgeOptions:
    heading: ClassVar = "Edge lists (only where the file leaves doubt)"

    source: Annotated[str | None, column("One end of each edge.")] = None
    target: Annotated[str | None, column("The other end.")] = None
    weight: Annotated[str | None, column("The edges' weights.")] = None
    unweighted: Annotated[bool, flag("--unweighted", "Ignore the edges' weights.")] = False
    header: Annotated[bool | None, Option(help="Whether the first row is a header.")] = None
    comments: Annotated[bool | None, Option(help="Whether # and % start comments.")] = None


@dataclass(frozen=True)
class FileOptions:
    heading: ClassVar = "How a file was saved (only where it leaves doubt)"

    separator: Annotated[str | None, Option(metavar="CHAR", help="Between cells: , ; | tab or space.")] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: . or ,")] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8"
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None

    def dialect(self) -> "Dialect":
        from bestarm.tables import Dialect

        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        return Dialect(separator=separator, decimal=self.decimal, encoding=self.encoding, sheet=self.sheet)
