"""Write the site's reference pages, in nbs/reference/, from the docstrings and ``--help``."""

import argparse
import inspect
import os
import re
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cpopda
from cpopda.cli.main import build_parser

OUTPUT = Path(__file__).resolve().parents[1] / "nbs" / "reference"
# Each page's title, and the parts of the package whose public names it lists.
PAGES = {
    "1_tuning": ("Tuning curves", ("tuning", "io")),
    "2_conformal": ("Conformal prediction", ("conformal",)),
    "3_selection": ("Tuning for small sets", ("selection",)),
    "4_bands": ("Bands and warnings", ("bands", "base")),
    "5_datasets": ("Data sets", ("datasets",)),
}
LISTS = ("Parameters", "Attributes", "Returns", "Raises", "Warns")


def public() -> dict[str, Any]:
    """Return every public function and class, by the name that a user writes after ``cpopda.``."""
    found = {name: getattr(cpopda, name) for name in dir(cpopda) if not name.startswith("_")}
    found |= {
        f"datasets.{name}": getattr(cpopda.datasets, name) for name in cpopda.datasets.__all__
    }
    return {
        name: item
        for name, item in found.items()
        if callable(item) and getattr(item, "__module__", "").startswith("cpopda.")
    }


def members(cls: type) -> dict[str, Any]:
    """Return the public methods and properties that cpopda gives a class."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("cpopda.")]
    return {
        name: item
        for base in ours
        for name, item in vars(base).items()
        if not name.startswith("_")
        and (isinstance(item, property) or inspect.isfunction(item))
        and not name.endswith("_request")  # scikit-learn's own, added when the class is made
    }


def parameters(item: Any) -> inspect.Signature | None:
    """Return how to call `item`, without annotations; None if users never call it."""
    if isinstance(item, property) or (inspect.isclass(item) and issubclass(item, Warning)):
        return None
    given = [p for p in inspect.signature(item).parameters.values() if p.name != "self"]
    is_result = hasattr(item, "to_dict") and "Parameters\n" not in (item.__doc__ or "")
    if is_result:
        return None
    return inspect.Signature([p.replace(annotation=p.empty) for p in given])


def section(title: str, body: str) -> str:
    """Turn one section of a NumPy-style docstring into Markdown."""
    if title not in LISTS:
        code = r"^>>> .*(\n.+)*(\n\n>>> .*(\n.+)*)*"
        return re.sub(code, lambda found: f"```python\n{found[0]}\n```", body, flags=re.MULTILINE)
    entries = []
    for head, text in re.findall(r"^(\S.*)\n?((?:(?: .*)?\n)*)", body + "\n", flags=re.MULTILINE):
        name, _, kind = head.partition(" : ")
        term = f"`{name}`" + (f" [{kind}]{{.text-muted}}" if kind else "")
        entries.append(f"{term}\n: {' '.join(text.split())}" if text.strip() else term)
    return "\n\n".join(entries)


def markdown(item: Any) -> str:
    """Turn a docstring into Markdown."""
    lead, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(item) or "", flags=re.MULTILINE)
    sections = zip(rest[::2], rest[1::2], strict=True)
    return "\n\n".join(
        [lead, *(f"**{title}**\n\n{section(title, body)}" for title, body in sections)]
    )


def call(name: str, item: Any) -> str:
    """Show a signature as a block of code."""
    if (signature := parameters(item)) is None:
        return ""
    lines = textwrap.wrap(f"{name}{signature}", 76, subsequent_indent="    ")
    return "```python\n" + "\n".join(lines) + "\n```"


def entry(name: str, item: Any) -> Iterator[str]:
    """Yield the blocks that document one public name."""
    yield from (f"## `{name}` {{#{name.split('.')[-1]}}}", call(f"cpopda.{name}", item))
    yield markdown(item)
    source = Path(inspect.getfile(item)).read_text(encoding="utf-8")
    notebook = re.search(r"File to edit: \S*nbs/(\S+\.ipynb)", source)
    yield f"[Derivation and source](../{notebook[1]})"
    for member, value in members(item).items() if inspect.isclass(item) else ():
        if text := markdown(value):  # the others are among the class's attributes
            yield from (f"#### `{name}.{member}`", call(member, value), text)


def commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yield the parser of each command that can be run."""
    groups = [a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    for child in groups[0].values() if groups else ():
        yield from commands(child)
    if not groups:
        yield parser


def pages() -> dict[str, str]:
    """Return the text of each page."""
    blocks: dict[str, list[str]] = {}
    for page, (title, parts) in PAGES.items():
        names = {n: x for n, x in public().items() if x.__module__.split(".")[1] in parts}
        ordered = sorted(names, key=lambda name: (inspect.isclass(names[name]), name))
        blocks[page] = [f"---\ntitle: {title}\n---"]
        blocks[page] += [block for name in ordered for block in entry(name, names[name])]
    os.environ |= {"COLUMNS": "90", "NO_COLOR": "1"}
    blocks["6_command_line"] = [
        "---\ntitle: Command line\n---",
        "Bad input gives one line on stderr and exit status 2, and writes no file. `--json` prints "
        "what the result's `to_dict()` holds, with `null` for an infinite end.",
        *(f"## `{p.prog}`\n\n```text\n{p.format_help()}```" for p in commands(build_parser())),
    ]
    return {page: "\n\n".join(filter(None, parts)) + "\n" for page, parts in blocks.items()}


if __name__ == "__main__":
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    for page, text in pages().items():
        (OUTPUT / f"{page}.qmd").write_text(text, encoding="utf-8")
