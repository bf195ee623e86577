import re
from pathlib import Path

from tests.manual.pages import PAGES, commands_on, files_on


def anchors_of(path):
    text = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_page_with_an_example_has_a_reader():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    tried = {name.replace("_", "-") for name in re.findall(r"def test_(\w+)\(reader\b", tests)}
    # The benchmarks' commands need the peers, and take hours.
    assert {page for page in PAGES if commands_on(page) or files_on(page)} - {"benchmarks"} == tried


def test_no_command_hides_in_a_block_that_no_reader_types():
    assert [name for name, page in PAGES.items() if "\n\n```\ncounterfoil " in page.read_text()] == [
        "reference"
    ]


def test_each_link_within_the_manual_leads_somewhere():
    broken = []
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = PAGES["README"].read_text()
    assert [name for name in PAGES if name != "README" and f"(docs/{name}.md" not in readme] == []
