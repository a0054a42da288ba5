"""A table of text, for the terminal, Markdown and LaTeX."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TextIO

import rich.box
import rich.console
import rich.table
from anyascii import anyascii
from rich.text import Text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
_LATEX |= {"±": r"$\pm$", "α": r"$\alpha$", "†": r"$^\dagger$", "|": "$|$", **{mark: f"\\{mark}" for mark in "&%$#_{}"}}
# What pdfLaTeX sets with no package.
_PLAIN_LATEX = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ±α†]")


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    bold: Collection[tuple[int, int]] = ()
    """The row and the column of each cell to set in bold."""
    blocks: Mapping[int, str] = field(default_factory=dict)
    """The headings that stand above some rows."""

    def markdown(self) -> str:
        def escaped(cell: str) -> str:
            return re.sub(r"([\\|*`<\[\]$&]|\b_|_\b)", r"\\\1", " ".join(cell.split()))

        lines = [list(map(escaped, self.header)), ["---", *["---:"] * (len(self.header) - 1)]]
        for at, row in enumerate(self.rows):
            if at in self.blocks:
                lines.append([f"*{escaped(self.blocks[at])}*", *[""] * (len(row) - 1)])
            lines.append([f"**{cell}**" if (at, x) in self.bold else cell for x, cell in enumerate(map(escaped, row))])
        note = "\n" + self.note.replace("*", r"\*") + "\n" if self.note else ""
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + note

    def latex(self) -> str:
        """A `tabular` for the booktabs package."""

        def line(cells: Sequence[str], at: int) -> str:
            cells = [rf"\textbf{{{cell}}}" if (at, x) in self.bold else cell for x, cell in enumerate(map(_tex, cells))]
            # The empty group keeps a leading [ or * from being read as an argument of the \\ before it.
            return "{}" + " & ".join(cells) + r" \\"

        # A heading's words stand one above another, so that many tasks fit across a page.
        stacked = (
            r"\\{}".join(map(_tex, heading.split())) if "=" in heading else _tex(heading) for heading in self.header
        )
        header = " & ".join(rf"\shortstack[r]{{{cell}}}" if r"\\{}" in cell else cell for cell in stacked)
        body = [r"\toprule", "{}" + header + r" \\"]
        for at, row in enumerate(self.rows):
            body += [r"\midrule"] * (at == 0 or at in self.blocks)
            if at in self.blocks:
                body.append(rf"\multicolumn{{{len(row)}}}{{l}}{{\emph{{{_tex(self.blocks[at])}}}}} \\")
            body.append(line(row, at))
        columns = "l" + "r" * (len(self.header) - 1)
        caption = f"% For the caption: {_tex(f'{self.title}. {self.note}')}"
        return "\n".join([caption, rf"\begin{{tabular}}{{{columns}}}", *body, r"\bottomrule", r"\end{tabular}", ""])

    def show(self, file: TextIO | None = None) -> None:
        file = file or sys.stdout
        drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for at, heading in enumerate(self.header):
            drawn.add_column(Text(heading), justify="right" if at else "left", overflow="fold")
        for at, row in enumerate(self.rows):
            if at in self.blocks:
                drawn.add_row(Text(f"{self.blocks[at]}:", "italic"))
            drawn.add_row(*(Text(cell, "bold" * ((at, x) in self.bold)) for x, cell in enumerate(row)))
        console = rich.console.Console(file=file, width=None if file.isatty() else 240, highlight=False, markup=False)
        for part in filter(None, ("\n" + self.title, drawn, self.note)):
            console.print(part)


def _tex(cell: str) -> str:
    plain = "".join(mark if _PLAIN_LATEX.match(mark) else anyascii(mark) for mark in " ".join(cell.split()))
    return plain.translate(str.maketrans(_LATEX))
