"""One self-contained page for a study, with its tables and figures beside it as files."""

import base64
from collections import defaultdict
from pathlib import Path

import jinja2

from latent_ood.reporting import figures, tables
from latent_ood.reporting.runs import Study
from latent_ood.storage import atomic, write_text

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def write(study: Study, folder: Path) -> None:
    shown = tables.of_study(study)
    for table in shown:
        write_text(folder / "tables" / f"{table.name}.md", table.markdown())
        write_text(folder / "tables" / f"{table.name}.tex", table.latex())
    sections = defaultdict(list)
    names: set[str] = set()
    for chart in figures.charts(study):
        name = chart.name if chart.name not in names else f"{chart.name}-{len(names)}"
        names.add(name)
        files = chart.rendered("svg", "pdf")
        for kind, content in files.items():
            with atomic(folder / "figures" / f"{name}.{kind}") as scratch:
                scratch.write_bytes(content)
        sections[chart.section].append((chart.title, base64.b64encode(files["svg"]).decode()))
    label, (best, *_) = next(iter(study.variants.items()))
    page = _PAGES.get_template("report.html.jinja").render(
        runs=len(study.runs),
        corpora=dict.fromkeys(run["in_dist"] for run in study.runs),
        models=dict.fromkeys(run["model"] for run in study.runs),
        tables=shown,
        sections=sections,
        best=label,
        about=best.about,
    )
    write_text(folder / "report.html", page)
