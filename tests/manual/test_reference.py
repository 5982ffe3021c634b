"""Each public name is in the reference, and says what it takes, returns and raises."""

import ast
import re
import textwrap
from pathlib import Path

import griffe
import numpy as np
import pytest

import diplo_gen
from tests.commands import ROOT

MODULES = ("diplo_gen", "diplo_gen.env", "diplo_gen.jax", "diplo_gen.pytorch")
ARRAY_TYPE = re.compile(r"(NDArray\[np\.\w+]|ArrayLike|Floats|Tensor|Array)( \| None)?")
SHAPE = re.compile(r"\[[\dA-Z][^]]*]")


@pytest.fixture(scope="module")
def package():
    search_path = Path(diplo_gen.__file__).parents[1]
    return griffe.load("diplo_gen", search_paths=[search_path], allow_inspection=False)


@pytest.fixture(scope="module")
def public(package):
    """The exported functions, classes and constants, by the path that users import."""
    modules = [package.modules_collection[path] for path in MODULES]
    names = [diplo_gen.__all__, *(module.exports for module in modules[1:])]
    return {
        f"{module.path}.{name}": final(module[str(name)])
        for module, exported in zip(modules, names, strict=True)
        for name in exported
    }


def final(member):
    return member.final_target if member.is_alias else member


def is_message(member):
    return member.module.name.endswith("_pb2")


def members_of(member):
    return [final(part) for name, part in member.members.items() if not name.startswith("_")]


def sections_of(member):
    parsed = member.docstring.parse("google", returns_multiple_items=False, warnings=False)
    return {section.kind.value: section.value for section in parsed}


def described(sections, kind):
    return {entry.name.lstrip("*"): entry.description for entry in sections.get(kind, ())}


def raised_in(function):
    """The errors in its own `raise` statements. What it calls may raise more."""
    for node in ast.walk(ast.parse(textwrap.dedent(function.source))):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            name = ast.unparse(node.exc.func)
            yield "InputError" if name.islower() else name  # Our functions make only those.


def gaps_in_call(function, documented):
    """A constructor is `documented` by its class."""
    sections = sections_of(documented)
    arguments = described(sections, "parameters")
    for parameter in function.parameters:
        description = arguments.pop(parameter.name, None)
        if parameter.name != "self" and not description:
            yield f"does not describe the argument {parameter.name}"
        elif ARRAY_TYPE.fullmatch(str(parameter.annotation)) and not SHAPE.search(description):
            yield f"does not give the shape of {parameter.name}"
    yield from (f"describes an argument {name} that it does not take" for name in arguments)

    results = sections.get("returns") or sections.get("yields")
    summary = documented.docstring.value
    result = results[0].description if results else summary * summary.startswith("Returns ")
    if str(function.returns) != "None" and not result:
        yield "does not say what it returns"
    elif ARRAY_TYPE.fullmatch(str(function.returns)) and not SHAPE.search(result):
        yield "does not give the shape of its result"

    errors = {str(entry.annotation) for entry in sections.get("raises", ())}
    yield from (f"does not say that it raises {name}" for name in {*raised_in(function)} - errors)


def gaps_in_class(cls):
    constructor = cls.members.get("__init__")
    if constructor and constructor.lineno:
        yield from gaps_in_call(constructor, cls)
    elif "dataclass" in cls.labels or "NamedTuple" in map(str, cls.bases):
        fields = {part.name for part in members_of(cls) if part.is_attribute and not part.docstring}
        for name in fields - described(sections_of(cls), "attributes").keys():
            yield f"does not describe the field {name}"


def gaps_in(member):
    if not member.docstring:
        yield f"{member.path} has no docstring"
    elif member.is_function:
        yield from (f"{member.path} {gap}" for gap in gaps_in_call(member, member))
    elif member.is_class:
        yield from (f"{member.path} {gap}" for gap in gaps_in_class(member))
        for part in members_of(member):
            if part.is_function or "property" in part.labels:
                yield from gaps_in(part)


def test_each_docstring_gives_its_arguments_shapes_result_and_errors(public):
    ours = [member for member in public.values() if not is_message(member)]
    assert [gap for member in ours for gap in gaps_in(member)] == []


def test_each_kind_of_gap_is_noticed():
    source = '''
        def scale(values: ArrayLike, factor: float) -> Floats:
            """Multiplies.

            Args:
                values: Numbers.
                offset: Is added.
            """
            raise InputError("too large")
    '''
    with griffe.temporary_visited_module(textwrap.dedent(source)) as module:
        assert [gap.split(" ", 1)[1] for gap in gaps_in(module["scale"])] == [
            "does not give the shape of values",
            "does not describe the argument factor",
            "describes an argument offset that it does not take",
            "does not say what it returns",
            "does not say that it raises InputError",
        ]


def test_the_classes_that_public_calls_return_or_raise_are_public(package, public):
    def classes_in(module):
        yield from (part for part in members_of_file(module) if part.is_class)
        for inner in members_of_file(module):
            if inner.is_module and inner.name != "mila":
                yield from classes_in(inner)

    def members_of_file(module):
        return [part for part in module.members.values() if not part.is_alias]

    exported = {member.name for member in public.values()}
    hidden = {cls.name for cls in classes_in(package) if not is_message(cls)} - exported
    ours = [member for member in public.values() if not is_message(member)]
    parts = [part for member in ours if member.is_class for part in members_of(member)]
    for function in (member for member in ours + parts if member.is_function):
        errors = [entry.annotation for entry in sections_of(function).get("raises", ())]
        named = re.findall(r"\w+", " ".join(map(str, [function.returns, *errors])))
        assert not hidden.intersection(named), function.path


def test_the_reference_lists_each_public_name(public):
    page = (ROOT / "docs/reference/README.md").read_text()
    assert set(re.findall(r"(?:::: |`)(diplo_gen\.[\w.]+)", page)) == {*public, "diplo_gen.mila"}


def test_a_batch_has_the_types_and_shapes_that_its_docstring_gives():
    docstring = griffe.Docstring(diplo_gen.Batch.__doc__)
    (fields,) = (part.value for part in docstring.parse("google", warnings=False)[1:])
    arrays = diplo_gen.make_batch(diplo_gen.read_games(ROOT / "tests/fixtures/format-1/run"))
    assert [field.name for field in fields] == list(arrays.as_dict())
    sizes = {}
    for field in fields:
        dtype, shape = re.match(r"(\w+) \[(.*?)]", field.description).groups()
        array = getattr(arrays, field.name)
        assert array.dtype.type is np.dtype(dtype).type, field.name
        for axis, size in zip(shape.split(", "), array.shape, strict=True):
            assert size == (int(axis) if axis.isdecimal() else sizes.setdefault(axis, size))
