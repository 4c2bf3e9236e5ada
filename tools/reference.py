"""Write the site's reference pages, in nbs/reference/, from the docstrings and ``--help``."""

import argparse
import doctest
import functools
import inspect
import json
import os
import re
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cpopda
from cpopda.base.results import Result
from cpopda.cli.main import build_parser

OUTPUT = Path(__file__).resolve().parents[1] / "nbs" / "reference"
# Each page's title, and the parts of the package whose public names it lists.
PAGES = {
    "1_tuning": ("Tuning API", ("tuning", "io")),
    "2_conformal": ("Conformal prediction API", ("conformal",)),
    "3_selection": ("scikit-learn and Optuna API", ("selection",)),
    "4_bands": ("Bands and warnings API", ("bands", "base")),
    "5_datasets": ("Data sets API", ("datasets",)),
}
GUARANTEES = OUTPUT.parent / "guarantees.qmd"
LISTS = ("Parameters", "Attributes", "Returns", "Raises", "Warns", "See Also")


@functools.cache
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


def page_of(item: Any) -> str:
    """Return the page that documents a public function or class."""
    return next(
        page for page, (_, parts) in PAGES.items() if item.__module__.split(".")[1] in parts
    )


def documented(cls: Any) -> dict[str, Any]:
    """Return the members with an entry of their own. The rest are among the class's attributes."""
    found = members(cls) if inspect.isclass(cls) else {}
    return {n: x for n, x in found.items() if inspect.getdoc(x) and x is not vars(Result).get(n)}


def addresses() -> dict[str, str]:
    """Return where each name, method and command is documented, by the ways that pages write it."""
    found, methods = {}, defaultdict(list)
    for name, item in public().items():
        page = f"reference/{page_of(item)}.html"
        found[name] = found[item.__name__] = f"{page}#{item.__name__}"
        for member in documented(item):
            found[f"{name}.{member}"] = f"{page}#{name}.{member}"
            methods[member].append(found[f"{name}.{member}"])
    for member in members(Result):
        methods[member] = [f"reference/index.html#Result.{member}"]
    for member, (address, *others) in methods.items():
        if not others:  # a method's bare name is enough if only one class has it
            found = dict.fromkeys([f".{member}", *[member] * ("_" in member)], address) | found
    for parser in commands(build_parser()):
        found[parser.prog] = f"reference/6_command_line.html#{parser.prog.replace(' ', '-')}"
    return found


def link(name: str) -> str:
    """Return a name as code, linked to its entry if it has one."""
    name = name.strip("` ").removeprefix("cpopda.")
    if (item := public().get(name.partition(".")[0]) or public().get(name)) is None:
        return f"`{name}`"
    anchor = name if name.partition(".")[2] in documented(item) else item.__name__
    return f"[`{name}`]({page_of(item)}.qmd#{anchor})"


def runnable(session: re.Match[str]) -> str:
    """Turn an interactive example into code that can be pasted, with its output in comments."""
    examples = doctest.DocTestParser().get_examples(session[0])
    code = "".join(x.source + textwrap.indent(x.want, "# ") for x in examples)
    return f"```python\n{code.replace(' <BLANKLINE>', '')}```"


def section(title: str, body: str) -> str:
    """Turn one section of a NumPy-style docstring into Markdown."""
    if title == "References":
        return re.sub(r"^\.\. \[\w+\] ", "- ", body, flags=re.MULTILINE)
    if title not in LISTS:
        return re.sub(r"^>>> .*(\n.+)*(\n\n>>> .*(\n.+)*)*", runnable, body, flags=re.MULTILINE)
    entries = []
    for head, text in re.findall(r"^(\S.*)\n?((?:(?: .*)?\n)*)", body + "\n", flags=re.MULTILINE):
        name, _, kind = head.partition(" : ")
        if title == "See Also":
            names = ", ".join(map(link, name.split(",")))
            entries.append(
                f"- {names}{': ' * bool(kind + text.strip())}{' '.join((kind + text).split())}"
            )
            continue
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


def guarantees_of(name: str) -> Iterator[str]:
    """Yield a link to each section of the page of guarantees that links to `name`."""
    text = GUARANTEES.read_text(encoding="utf-8")
    for title, anchor, body in re.findall(
        r"^### (.*) \{#(.*)\}\n((?:(?!#).*\n)*)", text, re.MULTILINE
    ):
        if f".qmd#{name})" in body:
            yield f"[Guarantee: {title}](../guarantees.qmd#{anchor})"


def entry(name: str, item: Any) -> Iterator[str]:
    """Yield the blocks that document one public name."""
    yield from (f"## `{name}` {{#{name.split('.')[-1]}}}", call(f"cpopda.{name}", item))
    yield markdown(item)
    source = Path(inspect.getfile(item)).read_text(encoding="utf-8")
    notebook = re.search(r"File to edit: \S*nbs/(\S+\.ipynb)", source)
    links = [*guarantees_of(name), f"[Its notebook](../{notebook[1]})"]
    if inspect.isclass(item) and issubclass(item, Result):
        links.append("[Tables and other conversions](index.qmd#conversions)")
    yield " · ".join(links)
    for member, value in documented(item).items():
        yield f"### `{name}.{member}` {{#{name}.{member} .unlisted}}"
        yield from (call(member, value), markdown(value))


def commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yield the parser of each command that can be run."""
    groups = [a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    for child in groups[0].values() if groups else ():
        yield from commands(child)
    if not groups:
        yield parser


def first_line(item: Any) -> str:
    """Return the sentence that opens a docstring."""
    return re.split(r"(?<=\.) |\n", item.__doc__)[0]


def doubt_codes() -> str:
    """Return the tables of codes, from the notebook that defines a doubt."""
    cells = json.loads((OUTPUT.parent / "base" / "09_doubts.ipynb").read_text("utf-8"))["cells"]
    (text,) = ("".join(x["source"]) for x in cells if x["source"][:1] == ["## The codes\n"])
    return text[text.index("\n|") :]


def pages() -> dict[str, str]:
    """Return the text of each page."""
    blocks = {"index": ["---\ntitle: Index of names\norder: 0\n---"]}
    for page, (title, parts) in PAGES.items():
        names = {n: x for n, x in public().items() if x.__module__.split(".")[1] in parts}
        ordered = sorted(names, key=lambda name: (inspect.isclass(names[name]), name))
        rows = [f"| {link(name)} | {first_line(names[name])} |" for name in ordered]
        blocks["index"] += [f"## {title}", "\n".join(["| Name | Purpose |", "|---|---|", *rows])]
        blocks[page] = [f"---\ntitle: {title}\n---"]
        blocks[page] += [block for name in ordered for block in entry(name, names[name])]
    blocks["index"] += [
        "## What every result can do {#conversions}",
        "Every result prints as a summary, draws itself with `.plot(ax=None)`, and can be pickled. "
        "Its `.doubts` are sentences that say why the input may break an assumption of the "
        "guarantee. There are usually none, and every conversion below shows any that there are.",
    ]
    for member, value in members(Result).items():
        blocks["index"] += [
            f"### `{member}` {{#Result.{member} .unlisted}}",
            call(member, value),
            markdown(value),
        ]
    blocks["index"] += [
        "## Doubt codes {#doubt-codes}",
        "Each of a result's `.doubts` is a sentence with a short `.code`. The sentence may be "
        "reworded in a later release, so a program should test the code, as in "
        '`"drift" in [doubt.code for doubt in result.doubts]`. The `GuaranteeWarning` that '
        "announces a doubt lists it in `.codes`, and `to_dict` and `--json` in `doubt_codes`.",
        doubt_codes(),
    ]
    os.environ |= {"COLUMNS": "90", "NO_COLOR": "1"}
    blocks["6_command_line"] = [
        "---\ntitle: Commands and flags\n---",
        "Bad input gives one line on stderr and exit status 2, and writes no file. An alarm from "
        "`monitor` gives status 1. `--json` prints "
        "what the result's `to_dict()` holds, with `null` for an infinite end.",
        *(
            f"## `{p.prog}` {{#{p.prog.replace(' ', '-')}}}\n\n```text\n{p.format_help()}```"
            for p in commands(build_parser())
        ),
    ]
    return {page: "\n\n".join(filter(None, parts)) + "\n" for page, parts in blocks.items()}


if __name__ == "__main__":
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    for page, text in pages().items():
        (OUTPUT / f"{page}.qmd").write_text(text, encoding="utf-8")
