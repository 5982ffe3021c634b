"""Rewrites the table in docs/hparams.md from the code."""

import re
from pathlib import Path

from diplo_gen import HParams

PAGE = Path(__file__).resolve().parent.parent / "docs/hparams.md"


def with_fresh_table(page: str) -> str:
    rows = ["| name | default | meaning |", "|---|---|---|"]
    for name, field in HParams.model_fields.items():
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        shown = "" if default in (None, "") else f"`{default}`"
        rows.append(f"| `{name}` | {shown} | {field.description} |")
    return re.sub(r"^\| name .*?\n(?=\n)", "\n".join(rows) + "\n", page, count=1, flags=re.M | re.S)


if __name__ == "__main__":
    PAGE.write_text(with_fresh_table(PAGE.read_text()))
