"""docs/troubleshooting.md quotes a part of each warning and each sentence of /status."""

import ast
import re
from pathlib import Path

import pytest

import diplo_gen
from tests.commands import ROOT

PACKAGE = Path(diplo_gen.__file__).parent
BLANK = "…"  # in the place of a value
# Each text in these files is a sentence of /status, or a part of one.
STATUS_FILES = ("server/status.py", "watch/analysis/throughput.py")
# Some warnings are only a value. By the file that logs one, these have the texts.
MADE_ELSEWHERE = {
    "client/game_stream.py": ("server/stream_service.py", "_find_rival"),
    "server/stream_service.py": ("server/stream_service.py", "_find_rival"),
    "server/serve.py": ("server/status.py", "waiting_for"),
    "play/players/model_versions.py": ("models/inference/pins.py", "__str__"),
    "models/embedded_server/versions.py": (
        "models/embedded_server/versions.py",
        "find aspire _try_loading",
    ),
}
# These add figures to a sentence, or are the advice that follows one, or report progress.
NO_SENTENCE = re.compile(r" … of the| Play also|…\. |…, (and none|though)|Raise |Lower |serving v")


def texts_in(node):
    """The strings of code, without its docstrings."""
    if isinstance(node, ast.JoinedStr):
        parts = (part.value if isinstance(part, ast.Constant) else BLANK for part in node.values)
        yield "".join(parts)
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, str):
            yield re.sub(r"%[.\d]*[a-z]", BLANK, node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def logged_in(tree, levels):
    """The format of each call of the logger, even if it is handed to a timer with its arguments."""
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        words = [call.func, *call.args]
        for place, word in enumerate(words):
            is_logger = isinstance(word, ast.Attribute) and ast.unparse(word.value) == "log"
            if is_logger and word.attr in levels:
                message = words[place + (2 if word.attr == "log" else 1)]  # after any level
                yield next(texts_in(message), BLANK)


def sentences_in(node):
    return [text for text in texts_in(node) if len(re.findall(r"[a-z]{2,}(?: |$)", text)) > 1]


@pytest.fixture(scope="module")
def trees():
    sources = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    return {file: ast.parse(path.read_text()) for file, path in sources.items()}


@pytest.fixture(scope="module")
def sentences(trees):
    found = {text for file in STATUS_FILES for text in sentences_in(trees[file])}
    for file, tree in trees.items():
        for text in logged_in(tree, ("warning", "error", "exception", "critical", "log")):
            if re.search("[a-z]", text.partition("[")[0]):
                found.add(text)
                continue
            source, names = MADE_ELSEWHERE[file]
            for node in ast.walk(trees[source]):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    found.update(sentences_in(node) if node.name in names.split() else ())
    return {text for text in found if not NO_SENTENCE.match(text)}


@pytest.fixture(scope="module")
def quotes():
    rows = re.findall(r"^\| (`.*?) \| ", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    return {quote for row in rows for quote in re.findall(r"`(.*?)`", row)}


def is_quoted(text, quote):
    return re.search(".*".join(map(re.escape, quote.split(BLANK))), text, re.I)


def test_each_warning_and_status_sentence_is_in_the_table(sentences, quotes):
    missing = {text for text in sentences if not any(is_quoted(text, quote) for quote in quotes)}
    assert len(sentences) > 50
    assert missing == set()


def test_the_table_quotes_nothing_that_is_no_longer_said(trees, sentences, quotes):
    said = sentences.union(*(logged_in(tree, ("info",)) for tree in trees.values()))
    assert {quote for quote in quotes if not any(is_quoted(text, quote) for text in said)} == set()
