import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SOURCE_FILES = [
    path for name in ("tocsin", "jobs", "udfs") for path in sorted(ROOT.glob(f"{name}/**/*.py"))
]
DOCTEST_MODULES = [
    "tocsin." + ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("tocsin.")
    for path in SOURCE_FILES
    if re.search(r"(?m)^ *>>> (?!.*\+SKIP)", path.read_text(encoding="utf-8"))
]


def read_prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def list_relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", read_prose(page)))
    return [target for target in targets if not re.match(r"\w+:", target)]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.+)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page):
    for link in list_relative_links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            yield link


def test_a_link_to_a_missing_page_or_heading_is_broken(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `[x]` key\n[a](#the-x-key) [b](a.md#key) [c](b.md) [d](https://e.f)")
    assert list(find_broken_links(page)) == ["a.md#key", "b.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_broken(page):
    assert list(find_broken_links(page)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_source_file_that_a_page_names_exists(page):
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", read_prose(page))
    assert [path for path in paths if not is_repository_path(path)] == []


def is_repository_path(path):
    return (ROOT / "tocsin" / path).exists() or (ROOT / path).exists()


def test_the_architecture_page_names_every_package_and_no_missing_one():
    named = set(re.findall(r"`([\w/]+/)`", read_prose(ROOT / "docs/architecture.md")))
    assert {f"{path.parent.name}/" for path in ROOT.glob("tocsin/*/__init__.py")} <= named
    home_directories = {"outbox/", "warehouse/_locks/"}
    assert {path for path in named if not is_repository_path(path)} == home_directories


@pytest.mark.parametrize("module", DOCTEST_MODULES)
def test_doctests_pass(module):
    results = doctest.testmod(import_module(module))
    assert results.attempted > results.failed == 0
