"""Steps that nbdev applies to each cell before Quarto sees it."""

from typing import Any


def static_html(cell: Any) -> None:
    """Pass HTML outputs on as raw blocks. Otherwise Quarto loads widget scripts from a CDN."""
    for output in cell.get("outputs", []):
        if html := output.get("data", {}).pop("text/html", None):
            output["data"]["text/markdown"] = "```{=html}\n" + "".join(html) + "\n```"
