"""Hand the dependencies and commands in settings.ini to setuptools."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

settings = ConfigParser()
settings.read_string(Path(__file__).with_name("settings.ini").read_text(encoding="utf-8"))


def listed(key: str) -> list[str]:
    return settings["DEFAULT"][key].split()


setup(
    install_requires=listed("requirements"),
    extras_require={
        "pretrained": listed("pretrained_requirements"),
        "test": listed("pretrained_requirements") + listed("test_requirements"),
        "dev": listed("pretrained_requirements") + listed("test_requirements") + listed("dev_requirements"),
    },
    entry_points={"console_scripts": listed("console_scripts"), "nbdev": ["compgen=compgen._modidx:d"]},
)
