"""Steps that nbdev applies to each cell before Quarto sees it."""

import re
from pathlib import Path
from typing import Any

from nbdev.process import Processor


def fold_source(cell: Any) -> None:
    """Fold the library's own code, so that a page reads as its derivation and its plain method."""
    if cell.cell_type == "code" and "exports" in cell.directives_:
        names = re.findall(r"^(?:def|class) (\w+)", cell.source, flags=re.MULTILINE)
        listed = ", ".join(f"`{name}`" for name in [n for n in names if n[0] != "_"] or names)
        summary = f"The library's code: {listed}" if listed else "The library's code"
        cell.source = f'#| code-fold: true\n#| code-summary: "{summary}"\n{cell.source}'


class FoldStudies(Processor):
    """Fold a study's code, so that it reads as its findings. A brief library call stays in view."""

    def end(self) -> None:
        if Path(self.nb.path_).parent.name != "studies":
            return
        waiting = []  # code that shows nothing joins the next cell, under one fold
        cells = [cell for cell in self.nb.cells if cell.source]
        for cell, after in zip(cells, [*cells[1:], None], strict=True):
            if not is_shown_code(cell):
                continue
            lines = cell.source.splitlines()
            options = [x for x in lines if x.startswith("#|") and "code-fold" not in x]
            code = "\n\n".join([*waiting, "\n".join(x for x in lines if not x.startswith("#|"))])
            if not cell.get("outputs") and after and is_shown_code(after):
                waiting, cell.source = [code], None
                continue
            brief = cell.get("outputs") and "cpopda." in code and code.count("\n") < 5
            fold = [] if brief else ["#| code-fold: true"]
            waiting, cell.source = [], "\n".join([*options, *fold, code])


def is_shown_code(cell: Any) -> bool:
    """Say whether the site shows this cell's code."""
    return cell.cell_type == "code" and not re.search(
        r"^#\| (echo|include): false", cell.source, re.M
    )


def static_html(cell: Any) -> None:
    """Pass HTML outputs on as raw blocks. Otherwise Quarto loads widget scripts from a CDN."""
    for output in cell.get("outputs", []):
        if html := output.get("data", {}).pop("text/html", None):
            output["data"]["text/markdown"] = "```{=html}\n" + "".join(html) + "\n```"
