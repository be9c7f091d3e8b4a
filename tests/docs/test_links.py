"""Whatever points into the manual, or out of it, finds its target."""

import re
from pathlib import Path

import pytest

from tests.support.process import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE_FOLDERS = ("agent", "api", "base", "bench", "cli", "deploy", "extender", "ledger", "report", "scoring", "scripts")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as its file and its anchor or ''."""
    targets = (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not resolves(*link)] == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/**/*.md")) - {path for path, _ in links(ROOT / "README.md")} == set()


def test_pages_that_the_chart_and_the_code_name_exist():
    files = [ROOT / "Makefile", *(path for folder in CODE_FOLDERS for path in (ROOT / folder).rglob("*"))]
    named = {
        (str(file.relative_to(ROOT)), page)
        for file in filter(Path.is_file, files)
        if "__pycache__" not in file.parts
        for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.\w+", file.read_text(errors="replace"))
    }
    assert named
    assert [(file, page) for file, page in sorted(named) if not (ROOT / page).is_file()] == []


def test_files_that_the_contributors_page_names_exist():
    text = prose(ROOT / "docs/internals/contributing.md")
    paths = re.findall(rf"`((?:{'|'.join(CODE_FOLDERS)}|tests)/[\w/.-]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
