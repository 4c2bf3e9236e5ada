"""Write README.md, and its figure, from the saved cells of nbs/index.ipynb."""

import base64
import json
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIGURE = "index_files/figure.png"


def blocks(cell: dict, files: dict[str, bytes]) -> Iterator[str]:
    """Yield one cell as Markdown, and add its figure to `files`."""
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown":
        # Links are relative to nbs/ on the site, and to the top of the repository here.
        yield re.sub(r"\]\((?!https?:|#)", "](nbs/", source)
        return
    if "#| hide" in source:
        return
    if "#| echo: false" not in source:
        yield "```python\n" + re.sub(r"^#\|.*\n", "", source, flags=re.MULTILINE) + "\n```"
    for output in cell["outputs"]:
        data = output.get("data", {})
        if "image/png" in data:
            files[FIGURE] = base64.b64decode("".join(data["image/png"]))
            alt = re.search(r'fig-alt: "(.*)"', source)[1]
            yield f"![{alt}]({FIGURE})"
        elif "text/markdown" in data:
            yield "".join(data["text/markdown"])
        else:
            yield "```text\n" + "".join(output.get("text") or data["text/plain"]).rstrip() + "\n```"


def render() -> dict[str, bytes]:
    """Return the contents of each file, by its path."""
    cells = json.loads((ROOT / "nbs" / "index.ipynb").read_text(encoding="utf-8"))["cells"]
    files: dict[str, bytes] = {}
    text = "\n\n".join(block for cell in cells for block in blocks(cell, files))
    notice = "<!-- Written by `make readme` from nbs/index.ipynb. Edit that. -->"
    return files | {"README.md": f"{notice}\n{text}\n".encode()}


if __name__ == "__main__":
    for name, contents in render().items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_bytes(contents)
