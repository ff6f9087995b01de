"""Reads the manual's pages. A test that takes `page` runs once for each."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass
class Block:
    language: str
    text: str
    file: str | None
    """Where the sentence before it says to put it."""
    heading: str


@dataclass
class Page:
    path: Path

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    @cached_property
    def blocks(self):
        found, before, heading = [], "", ""
        for token, after in pairwise([*self.tokens, None]):
            if token.type == "heading_open":
                heading = after.content
            if token.type == "fence":
                file = re.search(r"(?:Save this as|[Aa]dd this to)\s`([^`]+)`:$", before)
                found.append(Block(token.info, token.content, file and file[1], heading))
            if token.type in ("fence", "inline"):
                before = token.content
        return found

    def spans(self, *kinds):
        return [s for token in self.tokens for s in token.children or () if s.type in kinds]


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


def pytest_generate_tests(metafunc):
    examples = [p for p in PAGES if any(block.language in ("", "python") for block in p.blocks)]
    for name, chosen in (("page", PAGES), ("page_with_examples", examples)):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, chosen, ids=lambda page: page.path.stem)


@pytest.fixture
def pages():
    return {page.path: page for page in PAGES}


@pytest.fixture
def root():
    return ROOT
