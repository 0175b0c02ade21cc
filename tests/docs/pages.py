"""The pages of the manual, and the snippets in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.S | re.M)


def pages_with(language):
    """The tutorial is left out: it is followed from start to end, by a test of its own."""
    return [page for page in PAGES if page != "tutorial.md" and snippets(page, language)]


def shell_lines(snippet):
    """Without comments, and with continued lines joined."""
    lines = snippet.replace("\\\n", " ").splitlines()
    return [" ".join(line.partition(" #")[0].split()) for line in lines]
