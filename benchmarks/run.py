"""Rerun the benchmarks and rewrite their tables in nbs/benchmarks/.

``python benchmarks/run.py [TOPIC ...]`` runs every topic, or those named, such as ``bands``.
"""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGES = HERE.parent / "nbs" / "benchmarks"
PACKAGES = ["numpy", "scipy", "pandas", "scikit-learn", "opda", "mapie", "crepes"]


def machine() -> str:
    """Describe the hardware and the software."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"Measured on {model[1] if model else platform.machine()} ({os.cpu_count()} cores, one "
        f"used), with Python {platform.python_version()}, {packages}."
    )


def page_of(topic: str) -> Path:
    """Return the page that holds the topic's two markers."""
    for page in sorted(PAGES.glob("*.qmd")):
        if f"<!-- {topic} -->" in page.read_text(encoding="utf-8"):
            return page
    sys.exit(f"No page in {PAGES} has the markers <!-- {topic} --> and <!-- /{topic} -->.")


def main(topics: list[str]) -> None:
    """Run each topic in a process of its own, and put its table between its markers."""
    topics = topics or sorted(path.stem[6:] for path in HERE.glob("bench_*.py"))
    for topic, page in [(topic, page_of(topic)) for topic in topics]:
        table = subprocess.check_output([sys.executable, HERE / f"bench_{topic}.py"], text=True)
        print(f"{topic}\n{table}", flush=True)
        before, _, after = re.split(rf"<!-- /?{topic} -->", page.read_text(encoding="utf-8"))
        text = f"{table.strip()}\n\n[{machine()}]{{.machine}}"
        page.write_text(f"{before}<!-- {topic} -->\n\n{text}\n\n<!-- /{topic} -->{after}", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
