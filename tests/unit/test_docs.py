"""The manual's links lead somewhere, and its commands are ones that kongtui has."""

import re
import shlex
from pathlib import Path

import click
import pytest

from kongtui.cli import kongtui

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
every_page = pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def command_lines(page):
    """The words after `kongtui`, of inline code and of lines in shell blocks."""
    found = re.findall(r"`kongtui ([^`]+)`", prose(page))
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        prompt = r"\$ " if kind == "console" else ""
        found += re.findall(rf"^ *{prompt}kongtui (.*)", block, re.MULTILINE)
    return [shlex.split(line.partition(" | ")[0], comments=True) for line in found]


def test_the_readme_links_every_page():
    assert set(PAGES) - {path for path, _ in links(README)} == set()


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"


@every_page
def test_commands_and_their_options_exist(page):
    for words in command_lines(page):
        named = words and words[0][0].islower()
        command = kongtui.commands[words[0]] if named else kongtui
        options = command.get_params(click.Context(command))
        known = {name for option in options for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-zA-Z][\w-]*", word)} <= known, words
