"""One self-contained page for a study, with its tables and figures beside it as files."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from latent_ood.core.errors import LatentOODError
from latent_ood.reporting import figures, tables
from latent_ood.reporting.study import Study
from latent_ood.reporting.table import Table
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def write(study: Study, folder: Path) -> None:
    if folder.suffix == ".html":
        raise LatentOODError(f"output {str(folder)!r} must be a folder: the page comes with tables and figures.")
    with Output(folder, kinds.REPORT).claimed() as output, output.replacing() as staged:
        for name, content in _files(study):
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_bytes(content)


@dataclass
class _Section:
    """What the page shows of one task."""

    tables: list[Table]
    best: str
    about: dict[str, Any]
    charts: dict[tuple[str, str], list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    """By heading and note: each one's title, and its picture in Base64."""


def _files(study: Study) -> Iterator[tuple[str, bytes]]:
    taken: Counter[str] = Counter()

    def path(folder: str, *words: str) -> str:
        name = f"{folder}/" + re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-")[:100]
        taken[name] += 1
        return name if taken[name] == 1 else f"{name}-{taken[name]}"

    def table_files(table: Table, task: str = "") -> dict[str, bytes]:
        name = path("tables", table.name, task)
        return {f"{name}.md": table.markdown().encode(), f"{name}.tex": table.latex().encode()}

    leading, sections = tables.leading(study), {}
    for table in leading:
        yield from table_files(table).items()
    for task, variants in study.by_task.items():
        section = sections[task] = _Section(
            tables.of_task(study, variants), study.label(variants[0]), variants[0].runs[0].about
        )
        in_names = task if len(study.by_task) > 1 else ""
        for table in section.tables:
            yield from table_files(table, in_names).items()
        for chart in figures.charts(study, variants):
            name, files = path("figures", in_names, chart.section, chart.title), chart.rendered("svg", "pdf")
            yield from ((f"{name}.{kind}", content) for kind, content in files.items())
            section.charts[chart.section, chart.note].append((chart.title, base64.b64encode(files["svg"]).decode()))
    page = _PAGES.get_template("report.html.jinja").render(
        runs=len(study.runs),
        corpora=dict.fromkeys(run["in_dist"] for run in study.runs),
        backbones=study.backbones,
        leading=leading,
        failed=study.failed,
        sections=sections,
    )
    yield "report.html", page.encode()
