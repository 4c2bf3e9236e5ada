"""Open every page of the built site in Chromium: ``python tools/check_site.py _docs``.

It fails on a dead link or anchor, a missing image or alt text, raw TeX, a console error, a
request that leaves the site, a page wider than a phone, a list that clips its numbers, code that
would be copied with its prompts, or two sidebar entries of one name. On a phone, a long page must
show its contents, and no sentence may be squeezed into a narrow column or run off the side. Each
of `SEARCHES` must find its page first, and the site must hold just the pages of its sidebar.
"""

import functools
import os
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import Page, sync_playwright

PHONE = {"width": 390, "height": 800}
# What a reader types, and the page that must come first.
SEARCHES = {
    "labels_needed": "reference/2_conformal.html",
    "class conditional": "how_to/which_method.html",
    "install": "install.html",
    "compare two exports": "how_to/your_export.html",
}
INSPECT = """() => {
    const main = document.querySelector("main").cloneNode(true);
    main.querySelectorAll("pre, code, math, script, style, .cpopda").forEach(x => x.remove());
    const all = selector => [...document.querySelectorAll(selector)];
    return {
        links: all("a[href]").map(a => a.href),
        ids: all("[id]").map(x => x.id),
        missing: all("img").filter(x => !x.naturalWidth).map(x => x.getAttribute("src")),
        unnamed: all("main img").filter(x => !x.alt.trim()).map(x => x.getAttribute("src")),
        tex: main.textContent.match(/.{0,9}(\\$[^$\\n]+\\$|\\$\\$|\\\\[a-zA-Z]{2,}).{0,20}/g) || [],
        leaks: main.textContent.match(/.{0,20}(>>> |:::|^-{4,}$).{0,20}/gm) || [],
        directives: document.querySelector("main").textContent.match(/^#\\| .*/gm) || [],
        prompts: all("div.sourceCode pre").some(x => x.textContent.startsWith(">>> ")),
        clipped: all("main li").filter(x => getComputedStyle(x).overflowX != "visible").length,
        sidebar: all("#quarto-sidebar .menu-text").map(x => x.textContent.trim().toLowerCase()),
        contents: all("main h2").length < 5 || all("#TOC-body").some(x => x.offsetHeight),
        squeezed: all("main td").filter(x => x.offsetWidth && x.offsetWidth < 130)
            .map(x => x.innerText).filter(x => x.split(" ").length > 9),
        overflowing: all(".wraps pre").some(x => x.scrollWidth > x.clientWidth + 1),
        accents: all("mover > mo").some(x => /[\\u0302\\u0303]/.test(x.textContent)),
        nested: all("#quarto-sidebar a.term, #quarto-sidebar a.name").length,
        width: document.documentElement.scrollWidth,
    };
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/favicon.ico":  # the browser's own request, which no page makes
            self.send_response(204)
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *arguments: object) -> None:
        pass


def page_faults(found: dict) -> Iterator[str]:
    """Describe what is wrong within one page."""
    yield from (f"missing image {source}" for source in found["missing"])
    yield from (f"no alt text for {source}" for source in found["unnamed"])
    yield from (f"raw TeX: {text!r}" for text in found["tex"])
    yield from (f"raw markup: {text!r}" for text in found["leaks"] + found["directives"])
    if found["prompts"]:
        yield "the copy button would copy >>>"
    if found["clipped"]:
        yield "a list item clips its own number"
    yield from (f"a narrow column holds {text!r}" for text in found["squeezed"][:1])
    if not found["contents"]:
        yield "no list of contents on a phone"
    if found["overflowing"]:
        yield "a printed sentence runs off the side"
    if found["accents"]:
        yield "a hat or a tilde is a combining character"
    if found["nested"]:
        yield "the sidebar links to the glossary"
    if found["width"] > PHONE["width"]:
        yield f"{found['width']} pixels wide on a phone"


def file_of(link: str) -> str:
    """Return the file within the site that a link opens."""
    path = unquote(urlsplit(link).path)
    return (path + "index.html" * path.endswith("/")).lstrip("/")


def link_faults(site: Path, origin: str, pages: dict[str, dict]) -> Iterator[str]:
    """Describe each link into the site that leads nowhere."""
    for name, found in pages.items():
        for link in sorted({link for link in found["links"] if link.startswith(origin)}):
            target, anchor = file_of(link), unquote(urlsplit(link).fragment)
            if not (site / target).is_file():
                yield f"{name}: dead link to {target}"
            elif anchor and target in pages and anchor not in pages[target]["ids"]:
                yield f"{name}: dead anchor {target}#{anchor}"


def search_faults(page: Page, origin: str) -> Iterator[str]:
    """Search as a reader would."""
    for words, wanted in SEARCHES.items():
        page.goto(f"{origin}/index.html")
        page.click("#quarto-search button")
        page.fill(".aa-Input", words)
        page.wait_for_selector(".search-result-link, .quarto-search-no-results")
        page.wait_for_load_state("networkidle")
        found = page.locator(".search-result-link").evaluate_all("links => links.map(a => a.href)")
        first = urlsplit(found[0]).path.lstrip("/") if found else "nothing"
        if first != wanted:
            yield f"search: {words!r} finds {first}, and not {wanted}"


def main(site: Path) -> int:
    """Check the site, print each fault, and return the exit status."""
    if not (site / "index.html").is_file():
        sys.exit(f"There is no site in {site}. Build it with `make docs`.")
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chrome")
    if not chromium:
        sys.exit("This needs Chromium on PATH, or its path in CHROMIUM.")
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    origin, faults, pages = f"http://127.0.0.1:{server.server_port}", [], {}
    names = sorted(path.relative_to(site).as_posix() for path in site.rglob("*.html"))
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(
            viewport=PHONE
        )

        def fault(text: object) -> None:
            faults.append(f"{page.url.removeprefix(origin + '/')}: {text}")

        def refuse(route) -> None:
            fault(f"needs the network for {route.request.url}")
            route.abort()

        page.route(lambda url: not url.startswith(origin), refuse)
        page.on("console", lambda message: message.type == "error" and fault(message.text))
        page.on("pageerror", fault)
        for name in names:
            page.goto(f"{origin}/{name}")
            pages[name] = page.evaluate(INSPECT)
            faults += [f"{name}: {text}" for text in page_faults(pages[name])]
        in_sidebar = set(map(file_of, pages["index.html"]["links"]))
        faults += [f"{name}: not in the sidebar" for name in {*names} - in_sidebar - {"index.html"}]
        entries = Counter(pages["index.html"]["sidebar"])
        faults += [
            f"{n} sidebar entries are called {text!r}" for text, n in entries.items() if n > 1
        ]
        faults += [*link_faults(site, origin, pages), *search_faults(page, origin)]
    print(*faults, f"Opened {len(pages)} pages, and found {len(faults)} faults.", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
