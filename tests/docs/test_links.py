import re

from docs.pages import PAGES, text_of


def anchors(path):
    titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_between_pages_lead_somewhere():
    for page, path in PAGES.items():
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.S)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = path.parent / file if file else path
            assert target.exists(), (page, file)
            assert not anchor or anchor in anchors(target), (page, file, anchor)


def test_the_readme_lists_every_page():
    readme = text_of("README.md")
    assert [page for page in PAGES if f"(docs/{page})" not in readme] == ["README.md"]


def test_every_snippet_is_of_a_kind_that_a_test_runs():
    for page in PAGES:
        kinds = re.findall(r"^```(.*)\n(?s:.*?)^```", text_of(page), re.M)
        assert set(kinds) <= {"python", "sh", "cpp", "cmake", "toml", "text"}, page
