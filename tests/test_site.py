"""The site stays small, has a place for every page, and links to what exists.

These tests read the sources. `make check-site` opens the built pages, and tries the search.
"""

import re
from collections import Counter

import pages
import pytest
import reference
from fastcore.nbio import mk_cell, new_nb
from nbdev.processors import FilterDefaults

from cpopda.conformal.beyond.online import DOUBTS

LISTED = list(pages.listed(pages.sidebar()))


def test_the_site_is_small():
    assert len(LISTED) <= 135, "merge pages, or mark plumbing with `- plumbing: true`"


def test_every_page_has_one_place_in_the_sidebar():
    written = {page for page in LISTED if not page.startswith("reference/")}
    assert written == set(pages.written()), "link to it from its overview, or name its folder there"
    assert [page for page, times in Counter(LISTED).items() if times > 1] == []


def test_plumbing_is_source_with_no_place_on_the_site():
    plumbing = set(filter(pages.is_plumbing, pages.sources()))
    assert {"base/01_checks.ipynb", "tuning/02_arguments.ipynb"} <= plumbing
    assert not plumbing & set(LISTED)
    for page in plumbing:
        assert "#| default_exp" in (pages.NBS / page).read_text(encoding="utf-8"), page


def test_every_link_leads_to_a_file_and_to_its_entry():
    entries = {f"reference/{name}.qmd": text for name, text in reference.pages().items()}
    entries["glossary.qmd"] = pages.prose("glossary.qmd")[0]
    dead = []
    for page in pages.sources():
        for path, anchor in pages.links(page, "\n".join(pages.prose(page))):
            if path in entries:
                found = not anchor or re.search(rf"\{{#{anchor}[ }}]", entries[path])
            else:
                found = (pages.NBS / path).is_file()
            dead += [] if found else [f"{page} -> {path}#{anchor}"]
    assert not dead


def test_every_term_and_method_has_an_anchor():
    terms = re.findall(r"^(.*)\n: ", pages.prose("glossary.qmd")[0], re.MULTILINE)
    anchors = [re.fullmatch(r"\[.+\]\{#([\w-]+).*\}", term)[1] for term in terms]
    assert len(set(anchors)) == len(terms) > 50 and pages.terms()["the reach"] == "reach"
    text, addresses = reference.pages(), reference.addresses()
    assert addresses["Calibration.predict_set"].endswith("#Calibration.predict_set")
    assert ".predict_set" not in addresses  # several classes have one
    assert addresses["labels_needed"].endswith("#labels_needed")  # a method shares this name
    for address in addresses.values():
        page, anchor = re.fullmatch(r"reference/(\w+)\.html#(.+)", address).groups()
        assert re.search(rf"\{{#{anchor}[ }}]", text[page]), address


def test_the_reference_lists_every_doubt_code():
    source = "".join(x.read_text("utf-8") for x in (pages.NBS.parent / "cpopda").rglob("*.py"))
    # The first argument is a code, or a choice between two.
    calls = re.findall(r'\bDoubt\(\s*"(\w+)"(?: if \w+ else "(\w+)")?', source)
    raised = {code for call in calls for code in call if code} | set(DOUBTS)
    listed = re.findall(r"^\| `(\w+)` \|", reference.doubt_codes(), re.MULTILINE)
    assert sorted(listed) == sorted(raised), "list each code in nbs/base/09_doubts.ipynb"


@pytest.mark.parametrize("page", ["how_to/00_which_call.ipynb", "how_to/09_which_method.ipynb"])
def test_an_overview_leads_to_each_call_of_its_half(page):
    half = "tuning" if "which_call" in page else "conformal"
    calls = {
        name
        for name, item in reference.public().items()
        if item.__module__.split(".")[1] == half and reference.parameters(item) and name.islower()
    }
    text = "\n".join(pages.prose(page))
    assert {name for name in calls if f"`{name}`" not in text} == set()


@pytest.mark.parametrize("folder", ["studies", "how_to"])
def test_only_a_study_folds_its_own_code(folder):
    shown = {"outputs": [{"output_type": "stream", "name": "stdout", "text": "8\n"}]}
    cells = [
        mk_cell("A question.", "markdown"),
        mk_cell("import cpopda"),
        mk_cell("#| fig-alt: A line.\nsimulate()", **shown),
        mk_cell("cpopda.reach(48)", **shown),
    ]
    notebook = new_nb(cells)
    notebook["path_"] = str(pages.NBS / folder / "page.ipynb")
    FilterDefaults()(notebook)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    folded = "#| fig-alt: A line.\n#| code-fold: true\nimport cpopda\n\nsimulate()"
    assert (code[0] == folded, code[-1]) == (folder == "studies", "cpopda.reach(48)")


def test_there_is_one_configuration():
    assert (pages.NBS / "_quarto.yml").read_bytes() == (
        pages.NBS.parent / "_quarto.yml"
    ).read_bytes()
