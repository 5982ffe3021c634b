import re
import runpy
import subprocess
import sys

import pytest

from tests.commands import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", ["python", "engine", "models", "dashboard"])
def test_the_snippets_run(name, tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{name}.md").read_text(), re.S)
    assert snippets
    subprocess.run([sys.executable, "-c", "\n".join(snippets)], cwd=tmp_path, check=True)


def test_the_table_of_hparams_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/generate_hparams_doc.py"))
    page = script["PAGE"].read_text()
    assert "`max_nb_years`" in page
    assert script["with_fresh_table"](page) == page, "run scripts/generate_hparams_doc.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
