"""`exclude`, `include` and `history`: what is known of arms apart from the study's own pulls."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bestarm.cli.options import FileOptions, StudyFile, ValueColumn, column, flag
from bestarm.cli.output import Reply, counted

_Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="The arms' ids.")]
_Table = Annotated[Path | None, Option("--file", metavar="FILE", help="A table of the arms.")]


def _excluded(number: int, before: int) -> Reply:
    return Reply({"excluded": number}, [f"Excluded now: {counted(number, 'arm')} ({before:,} before)."])


def exclude(study: StudyFile, files: FileOptions, ids: _Ids = None, file: _Table = None) -> Reply:
    """Leave arms out of all asks, and of the answer.

    \b
    Examples:
      bestarm exclude screen.db Z104 Z377
      bestarm exclude screen.db --file toxic.csv
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.naming import chosen_arms

    with opened(study) as campaign, campaign.study.transaction():
        before = len(campaign.study.excluded)
        campaign.study.exclude(campaign.ids(chosen_arms(campaign, ids, file, files.dialect())))
        return _excluded(len(campaign.study.excluded), before)


def include(
    study: StudyFile,
    files: FileOptions,
    ids: _Ids = None,
    file: _Table = None,
    everything: Annotated[bool, flag("--all", "Every excluded arm.")] = False,
) -> Reply:
    """Let excluded arms back.

    \b
    Examples:
      bestarm include screen.db Z104
      bestarm include screen.db --all
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.naming import chosen_arms

    with opened(study) as campaign, campaign.study.transaction():
        excluded = campaign.study.excluded
        arms = excluded if everything else campaign.ids(chosen_arms(campaign, ids, file, files.dialect()))
        campaign.study.include(arms)
        return _excluded(len(campaign.study.excluded), len(excluded))


def history(
    study: StudyFile,
    file: Annotated[Path, Argument(metavar="FILE", help="A table of arms and values.")],
    files: FileOptions,
    value: ValueColumn = "value",
    counts: Annotated[str | None, column("How many pulls each value is the mean of.")] = None,
    complete: Annotated[
        bool, flag("--complete", "No result was left out because of its value, so a proof may use them.")
    ] = False,
    source: Annotated[
        str | None, Option(metavar="NAME", help="A name counts once. By default, the file's.")
    ] = None,
) -> Reply:
    """Add past results, which cost no budget.

    \b
    Examples:
      bestarm history screen.db hits-2025.csv --value score
      bestarm history shop.db march.csv --value mean --counts visits --complete
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.naming import open_for
    from bestarm.cli.past_results import import_history

    with opened(study) as campaign, campaign.study.transaction():
        table = open_for(campaign, file, files.dialect(), value)
        added = import_history(campaign, table, value, counts, complete, source)
    use = "for the model and the proof" if complete else "for the model only, since --complete was not given"
    said = (
        f"Added {counted(added, 'past result')}, {use}." if added else "The study already has these results."
    )
    return Reply({"added": added, "complete": complete}, [said])
