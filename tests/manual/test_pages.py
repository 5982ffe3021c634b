"""The manual's snippets run, its commands parse, and its links and tables hold."""

import re
import runpy
import shlex
import subprocess
import sys

import pytest

from diplo_gen import as_hparams
from diplo_gen.cli import main
from diplo_gen.cli.arguments import Parser, given_hparams
from diplo_gen.config.learner import LearnerSettings
from tests.commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["python", "engine", "models", "starts", "moving", "environments", "search"]
)
def test_the_snippets_run(name, tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{name}.md").read_text(), re.S)
    assert snippets
    subprocess.run([sys.executable, "-c", "\n".join(snippets)], cwd=tmp_path, check=True)


def commands_in_the_docs():
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", ""), re.S):
            yield from re.findall(r"(?:^|bin/)diplo-gen ([^#\n]*)", block, re.M)


class Parsed(Exception):  # noqa: N818
    pass


@pytest.mark.parametrize("command", list(commands_in_the_docs()))
def test_the_commands_have_only_flags_and_hparams_that_exist(command, monkeypatch):
    parse = Parser.parse

    def parse_and_stop(parser, words):
        arguments = parse(parser, words)
        if hasattr(arguments, "hparams"):
            given = given_hparams(arguments)
            if command.startswith("train"):  # Its file has the learner's settings too.
                given = {key: given[key] for key in given.keys() - LearnerSettings.model_fields}
            as_hparams(given)
        raise Parsed

    monkeypatch.setattr(Parser, "parse", parse_and_stop)
    with pytest.raises(Parsed):
        main._dispatch(shlex.split(command))


def test_the_tables_of_settings_are_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/generate_hparams_doc.py"))
    for page in script["PAGES"]:
        assert script["with_fresh_table"](page) == page.read_text(), "run that script"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(([^)#]*)", PAGES[0].read_text()))
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= linked
