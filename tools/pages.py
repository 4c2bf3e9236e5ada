"""Choose and arrange the site's pages: ``python tools/pages.py``.

No list of pages is kept by hand. The overviews link to the how-tos and the studies, and name the
folders of the derivations, so the sidebar is read off them. This writes nbs/sidebar.yml for
Quarto, and nbs/reference/links.json for the filter in nbs/site.lua.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import reference

NBS = Path(__file__).resolve().parents[1] / "nbs"
PLUMBING = ("base", "cli", "compat", "io", "plots")  # whole folders
HALVES = {
    "How-to: tuning": "how_to/00_which_call.ipynb",
    "How-to: prediction sets": "how_to/09_which_method.ipynb",
}


def prose(page: str) -> list[str]:
    """Return the Markdown of a page, cell by cell."""
    text = (NBS / page).read_text(encoding="utf-8")
    if page.endswith(".qmd"):
        return [text]
    return ["".join(x["source"]) for x in json.loads(text)["cells"] if x["cell_type"] == "markdown"]


def sources() -> list[str]:
    """Return every notebook and text page that is written by hand."""
    paths = (path.relative_to(NBS) for end in ("ipynb", "qmd") for path in NBS.rglob(f"*.{end}"))
    kept = (p for p in paths if not any(x[0] == "." or x == "reference" for x in p.parts))
    return sorted(path.as_posix() for path in kept)


def is_plumbing(page: str) -> bool:
    """Say whether a notebook is only source, by its folder or by a line in its title cell."""
    return page.split("/")[0] in PLUMBING or "- plumbing: true" in prose(page)[0].splitlines()


def written() -> list[str]:
    """Return the hand-written pages that are on the site."""
    return [page for page in sources() if not is_plumbing(page)]


def links(page: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield the path and the anchor of each link in `text` that stays within the site."""
    for target, anchor in re.findall(r"\]\(([\w./-]+\.(?:ipynb|qmd))(?:#([^)]+))?\)", text):
        yield ((NBS / page).parent / target).resolve().relative_to(NBS).as_posix(), anchor


def linked(page: str, text: str) -> list[str]:
    """Return the pages of `page`'s own folder to which `text` links, in the order of the links."""
    found = (path for path, _ in links(page, text) if Path(path).parent == Path(page).parent)
    return list(dict.fromkeys(found))


def studies() -> Iterator[dict]:
    """Yield a section for each heading of the studies' overview."""
    for part in prose("studies/index.qmd")[0].split("\n## ")[1:]:
        yield {"section": part.partition("\n")[0], "contents": linked("studies/index.qmd", part)}


def derivations(pages: list[str]) -> Iterator[dict]:
    """Yield a section for each heading that names a folder. A page joins the nearest of them."""
    headings = re.findall(r'^#+ (.*) \{.*folder="(.*)"', prose("derivations.qmd")[0], re.MULTILINE)

    def home(page: str) -> str:
        return max((x for _, x in headings if page.startswith(f"{x}/")), key=len, default="")

    for title, folder in headings:
        yield {"section": title, "contents": [page for page in pages if home(page) == folder]}


def sidebar() -> list:
    """Return the contents of the sidebar, in Quarto's form."""
    pages = written()
    halves = [
        {"section": title, "contents": [page, *linked(page, "\n".join(prose(page)))]}
        for title, page in HALVES.items()
    ]
    benchmarks = [page for page in pages if page.startswith("benchmarks/")]
    return [
        {"text": "Start here", "href": "index.ipynb"},
        "install.qmd",
        {"section": "Lessons", "contents": [x for x in pages if x.startswith("lessons/")]},
        *halves,
        {"section": "Case studies", "contents": ["studies/index.qmd", *studies()]},
        "guarantees.qmd",
        "glossary.qmd",
        {"section": "Benchmarks", "contents": sorted(benchmarks, key=lambda x: "index" not in x)},
        {"section": "API reference", "contents": [f"reference/{x}.qmd" for x in reference.pages()]},
        {"section": "Derivations", "contents": ["derivations.qmd", *derivations(pages)]},
    ]


def listed(entries: list) -> Iterator[str]:
    """Yield each page in a sidebar."""
    for entry in entries:
        if isinstance(entry, str):
            yield entry
        else:
            yield from listed(entry.get("contents") or [entry["href"]])


def terms() -> dict[str, str]:
    """Return each phrase that is linked to the glossary, and its anchor there."""
    entries = re.findall(r'\]\{#(\S+) phrases="(.*)"\}', prose("glossary.qmd")[0])
    return {phrase: anchor for anchor, phrases in entries for phrase in phrases.split("|")}


if __name__ == "__main__":
    contents = sidebar()
    settings = {
        "project": {"render": [f"/{page}" for page in listed(contents)]},
        "website": {"sidebar": {"contents": contents}},
    }
    (NBS / "sidebar.yml").write_text(json.dumps(settings, indent=1), "utf-8")  # JSON is YAML
    targets = {
        "terms": terms(),
        "names": reference.addresses(),
        "plumbing": dict.fromkeys(filter(is_plumbing, sources()), True),
    }
    (reference.OUTPUT / "links.json").write_text(json.dumps(targets, indent=1), "utf-8")
