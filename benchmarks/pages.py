"""The results as Markdown, and their places in the manual."""

import datetime
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.costs import Result, format_row

ROOT = Path(__file__).parent.parent
PAGE, README = ROOT / "docs/benchmarks.md", ROOT / "README.md"
HEADER = """\
| | phases a CPU-second | MILA loops | against another row | memory, MB |
|---|--:|--:|---|--:|"""

_BEGIN, _END = "<!-- begin: python -m benchmarks --write -->\n", "<!-- end -->\n"


def describe_conditions() -> str:
    commit = _git("rev-parse", "--short", "HEAD")
    if _git("status", "--porcelain", "--", "diplo_gen", "benchmarks"):
        commit += " with uncommitted changes"
    return (
        f"Measured on {datetime.date.today()}, at commit {commit}, on {psutil.cpu_count()} cores"
        f" of {_name_processor()}, with Python {platform.python_version()}."
    )


def describe_machine(results: Sequence[Result], others_share: float) -> str:
    rates = [result.mila_rate for result in results]
    return (
        f"The MILA loop played {min(rates):.0f} to {max(rates):.0f} phases a CPU-second, and other"
        f" programs used {others_share:.0%} of the machine meanwhile."
    )


def format_rows(results: Sequence[Result]) -> str:
    lines, title_above = [], ""
    for result in results:
        row, comparison = result.row, ""
        if row.peer:
            peer = "the row above" if row.peer == title_above else f"({row.peer})"
            comparison = f"{result.against_peer:.2f} times {peer}"
            comparison += ", by the clock" * row.by_the_clock
        rate = f"{float(f'{result.rate:.3g}'):,.0f}"
        memory = f"{result.memory / 1e6:,.0f}" if result.memory else ""
        lines.append(format_row(row.title, rate, _format_multiple(result), comparison, memory))
        title_above = row.title
    return "\n".join(lines)


def require_markers() -> None:
    """Before minutes are spent on a table that has no place."""
    for path in (PAGE, README):
        _split(path)


def write(conditions: str, results: Sequence[Result]) -> None:
    table = f"{conditions}\n\n{HEADER}\n{format_rows(results)}"
    headlines = [
        format_row(result.row.title, _format_multiple(result))
        for result in results
        if result.row.is_headline
    ]
    summary = "\n".join(["| | MILA loops |", "|---|--:|", *headlines])
    for path, text in ((PAGE, table), (README, summary)):
        before, after = _split(path)
        path.write_text(f"{before}{_BEGIN}\n{text}\n\n{_END}{after}", encoding="utf-8")


def _split(path: Path) -> tuple[str, str]:
    """The text before the markers, and after them."""
    before, _, rest = path.read_text(encoding="utf-8").partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not end:
        raise SystemExit(f"{path} needs the lines {_BEGIN.strip()} and {_END.strip()}")
    return before, after


def _format_multiple(result: Result) -> str:
    multiple = result.rate / result.mila_rate
    return f"{multiple:,.0f}" if multiple >= 10 else f"{multiple:.1f}"


def _git(*words: str) -> str:
    return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()


def _name_processor() -> str:
    """A virtual machine may give only the brand, and then the family tells the generation."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", text, re.MULTILINE))
    if len(fields) < 2:
        return platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']})"
