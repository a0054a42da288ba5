"""One self-contained page for a study, with its tables and figures beside it as files."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import jinja2

from latent_ood.core.errors import LatentOODError
from latent_ood.reporting import figures, tables
from latent_ood.reporting.runs import Study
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


def _files(study: Study) -> Iterator[tuple[str, bytes]]:
    shown = tables.of_study(study)
    for table in shown:
        yield f"tables/{table.name}.md", table.markdown().encode()
        yield f"tables/{table.name}.tex", table.latex().encode()
    sections = defaultdict(list)
    names: set[str] = set()
    for chart in figures.charts(study):
        name = chart.name if chart.name not in names else f"{chart.name}-{len(names)}"
        names.add(name)
        files = chart.rendered("svg", "pdf")
        yield from ((f"figures/{name}.{kind}", content) for kind, content in files.items())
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
    yield "report.html", page.encode()
