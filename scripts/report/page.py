"""A comparison as one HTML file that needs no other file, no script and no network."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...agents.comparison.folder import StudyFolder, derived_file
from ...agents.comparison.records import WorldRecord
from ...agents.comparison.results import Results
from ...agents.comparison.specs import Spec
from ...models.io.files import write_text
from . import cells, mistake_cells
from .figures import write_figures
from .templates import render

_PAGE_COLUMNS = (*cells.MAIN_COLUMNS, *cells.FURTHER_COLUMNS)
"""The columns of a world's table on the page."""


def write_report(folder: StudyFolder, results: Results) -> Path:
    """Write `report.html` and `figures/` in a study's folder.

    Args:
        folder: the study's folder.
        results: what to report. A file that cannot be replaced is left as it was, and named in
            `results.unwritten`.

    Returns:
        The page's path.
    """
    title = folder.path.resolve().name
    page = render(
        "report.html.jinja",
        title=title,
        worlds=list(_worlds(results, title)),
        overall=results.overall.to_dict("records"),
        across=cells.across_worlds(results.overall),
        score_scale=cells.score_scale(results),
        interval=cells.interval,
        differences=results.differences.to_dict("records"),
        figures=write_figures(results, folder.path / "figures"),
        columns=_PAGE_COLUMNS,
        mistake_columns=(*mistake_cells.WORD_COLUMNS, *mistake_cells.NUMBER_COLUMNS),
        settings=list(_settings(results)),
        versions=_versions(results),
    )
    with derived_file(path := folder.path / "report.html", results.unwritten):
        write_text(path, page)
    return path


def _worlds(results: Results, folder: str) -> Iterator[dict[str, Any]]:
    """What the template shows of each world of the `results`, kept in the `folder` of this name."""
    for label, rows in results.table.groupby("world", sort=False):
        world = results.worlds[str(label)]
        done = rows[rows.seeds > 0]
        columns = cells.filled_columns(_PAGE_COLUMNS, done)
        first_runs = [results.records[world.label, agent][0] for agent in done.agent]
        yield {
            "label": world.label,
            "sampling": cells.sampling(world.settings),
            "references": cells.references(rows.iloc[0].to_dict()),
            "columns": [column for column, _ in columns],
            "rows": list(zip(done.agent, *(texts for _, texts in columns), strict=True)),
            "remarks": list(cells.remarks(results, rows)),
            "episodes": [run for run in first_runs if len(run.episode)],
            "mistakes": _mistakes(results, world, folder),
        }


def _mistakes(results: Results, world: WorldRecord, folder: str) -> dict[str, Any] | None:
    """What the template shows of the agents' mistakes on one world, or None if there are none."""
    agents = list(mistake_cells.costliest_mistakes(results, world))
    rows = [row for each in agents for row in each["mistakes"]]
    if not rows:
        return None
    first = next(each for each in agents if each["mistakes"])
    arguments = [folder, "--world", world.label, "--agent", first["agent"]]
    return {
        "agents": agents,
        "words": [each for each in mistake_cells.WORD_COLUMNS if any(map(each.cell, rows))],
        "numbers": mistake_cells.NUMBER_COLUMNS,
        "arguments": f"{shlex.join(arguments)} --seed {first['seed']}",
        "episode": rows[0]["episode"],
    }


def _versions(results: Results) -> list[str]:
    """The library versions that the runs used, which on a cluster need not be this machine's."""
    used = (run.versions for runs in results.records.values() for run in runs if run.versions)
    return sorted({", ".join(map(" ".join, versions.items())) for versions in used})


def _settings(results: Results) -> Iterator[tuple[str, ...]]:
    """What each pair of labels stands for, with the seeds and episodes behind its row."""
    for (world, agent), runs in results.records.items():
        if done := [run for run in runs if run.status == "done"]:
            both = results.worlds[world].settings, done[0].settings
            specs = [str(Spec(each["name"], each["options"])) for each in both]
            names = [
                label if label == spec else f"{label} = {spec}"
                for label, spec in zip((world, agent), specs, strict=True)
            ]
            yield *names, ", ".join(str(run.seed) for run in done), f"{len(done[0].returns):,}"
