"""Rewrites the tables of settings in docs/ from the code."""

import re
from pathlib import Path

from diplo_gen import HParams
from diplo_gen.config.learner import LearnerSettings

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGES = {DOCS / "hparams.md": HParams, DOCS / "training.md": LearnerSettings}


def with_fresh_table(page: Path) -> str:
    rows = ["| name | default | meaning |", "|---|---|---|"]
    for name, field in PAGES[page].model_fields.items():
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        shown = "" if default in (None, "") else f"`{default}`"
        rows.append(f"| `{name}` | {shown} | {field.description} |")
    table = r"^\| name \| default .*?\n(?=\n)"
    text, count = re.subn(table, "\n".join(rows) + "\n", page.read_text(), flags=re.M | re.S)
    assert count == 1, f"{page} should have one table of settings"
    return text


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_table(page))
