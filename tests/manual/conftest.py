"""Reads the manual's pages. A test that takes `page` runs once for each."""

import re
from dataclasses import dataclass
from functools import cached_property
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
        found, before = [], ""
        for token in self.tokens:
            if token.type == "fence":
                file = re.search(r"(?:Save this as|[Aa]dd this to)\s`([^`]+)`:$", before)
                found.append(Block(token.info, token.content, file and file[1]))
            if token.type in ("fence", "inline"):
                before = token.content
        return found

    def spans(self, *kinds):
        return [s for token in self.tokens for s in token.children or () if s.type in kinds]


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


def pytest_generate_tests(metafunc):
    if "page" in metafunc.fixturenames:
        metafunc.parametrize("page", PAGES, ids=lambda page: page.path.stem)


@pytest.fixture
def pages():
    return {page.path: page for page in PAGES}


@pytest.fixture
def root():
    return ROOT
