"""A reader who meets a class's name twice can count on its being the same class."""

import ast
from collections import defaultdict
from pathlib import Path

import diplo_gen

PACKAGE = Path(diplo_gen.__file__).parent
# MILA's programs fix these names, which our engine has for the same things.
MILAS_NAMES = {"mila/game.py": "Game", "mila/map.py": "Map", "mila/power.py": "Power"}


def test_no_two_classes_have_the_same_name():
    files_by_name = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        file = path.relative_to(PACKAGE).as_posix()
        for node in () if "_pb2" in file else ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef) and node.name != MILAS_NAMES.get(file):
                files_by_name[node.name.lstrip("_")].append(file)
    assert "GameStream" in files_by_name
    assert {name: files for name, files in files_by_name.items() if len(files) > 1} == {}
