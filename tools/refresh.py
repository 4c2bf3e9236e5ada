"""Run notebooks and save their outputs: ``python tools/refresh.py [NOTEBOOK ...]``.

With no argument, every notebook runs. Figures are reduced to 256 colours, which makes them a
third of the size and looks the same.
"""

import base64
import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fastcore.nbio import read_nb, write_nb
from nbdev.clean import clean_nb
from nbdev.test import test_nb
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]


def shrink(png: str) -> str:
    """Return a base64 PNG with a palette in place of full colour."""
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    buffer = io.BytesIO()
    palette = flat.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    palette.save(buffer, "PNG", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def refresh(path: Path) -> bool:
    """Run one notebook in this process; save it only if every cell passes."""
    os.environ.pop("MPLBACKEND", None)
    with tempfile.TemporaryDirectory() as empty:
        # A notebook runs in the folder that holds it, and a how-to writes files there.
        copy = Path(shutil.copy(path, empty)) if path.parent.name == "how_to" else path
        passed, seconds = test_nb(copy, basepath=ROOT, save=True)
        notebook = read_nb(copy)
    if passed:
        for cell in notebook.cells:
            if "outputs" in cell:  # an object that displays nothing leaves an empty output
                cell.outputs = [each for each in cell.outputs if each.get("data") != {}]
            for output in cell.get("outputs", []):
                if "image/png" in output.get("data", {}):
                    output["data"]["image/png"] = shrink("".join(output["data"]["image/png"]))
        clean_nb(notebook)
        write_nb(notebook, path)
    print(f"{'ok' if passed else 'FAILED'} {seconds:5.1f} s  {path.relative_to(ROOT)}")
    return passed


def main(names: list[str]) -> int:
    """Refresh the named notebooks, each in a process of its own."""
    if len(names) == 1:
        return 0 if refresh(Path(names[0]).resolve()) else 1
    paths = names or sorted(str(path) for path in (ROOT / "nbs").glob("**/[!.]*.ipynb"))
    paths = [path for path in paths if ".ipynb_checkpoints" not in path]
    return max(subprocess.run([sys.executable, __file__, path]).returncode for path in paths)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
