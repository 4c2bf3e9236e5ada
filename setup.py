"""Hand the version and the requirements in settings.ini to setuptools."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

settings = ConfigParser()
settings.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
defaults = settings.defaults()


def groups(section: str) -> dict[str, list[str]]:
    """Return the requirement lists of one section."""
    return {key: text.split() for key, text in settings[section].items() if key not in defaults}


extras = groups("extras")
extras["all"] = [item for name, items in extras.items() if name != "lessons" for item in items]

setup(
    version=defaults["version"],
    install_requires=defaults["requirements"].split(),
    extras_require=extras | groups("tools"),
)
