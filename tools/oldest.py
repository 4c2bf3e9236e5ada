"""Print pip constraints that pin each run-time dependency and extra to its stated minimum."""

from configparser import ConfigParser
from pathlib import Path

settings = ConfigParser()
settings.read(Path(__file__).resolve().parents[1] / "settings.ini", encoding="utf-8")
stated = {item for text in settings["extras"].values() for item in text.split() if ">=" in item}
print("\n".join(sorted(item.replace(">=", "==") for item in stated)))
