import copy
import functools
import gzip
import io
import json
import math
import os
from pathlib import Path

import pytest
from diplomacy.utils.export import from_saved_game_format

from diplo_gen import InputError, make_batch, proto_to_bytes, proto_to_zlib, read_games
from diplo_gen.data.game_files import json_values
from diplo_gen.data.game_files.exporting import export_games, game_to_json
from diplo_gen.data.game_files.importing import import_games
from diplo_gen.protos.framing import length_prefix
from tests.commands import diplo_gen
from tests.games import (
    dipnet_games,
    lists,
    play,
    position_of,
    read_json,
    state_bytes,
    state_dict,
    tidy,
)
from tests.in_process import in_process


@pytest.fixture(scope="module")
def games():
    hparams = {"max_nb_years": 6, "record": "compact"}
    return [play("dumbbot", hparams=hparams, game_number=number) for number in range(3)]


@pytest.fixture(scope="module")
def values(games):
    return [game_to_json(game) for game in games]


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def read(tmp_path, data):
    (tmp_path / "games").write_bytes(data.encode() if isinstance(data, str) else data)
    return list(read_games(tmp_path / "games"))


def story(game):
    return game.done_reason, [
        (
            position_of(state_dict(p.state)),
            tidy(lists(p.state.retreats)),
            tidy(lists(p.orders)),
            lists(p.results),
        )
        for p in game.phases
    ]


def without_retreats(values):
    values = json.loads(json.dumps(values))
    for phase in (phase for value in values for phase in value["phases"]):
        del phase["state"]["retreats"]
    return values


FORMS = {
    "byte-order mark": lambda values: as_lines(values).encode("utf-8-sig"),
    "utf-16": lambda values: as_lines(values).encode("utf-16"),
    "crlf and blank lines": lambda values: "\r\n" + as_lines(values).replace("\n", "\r\n\r\n"),
    "pretty": lambda values: "\n".join(json.dumps(value, indent=2) for value in values),
    "one array": json.dumps,
    "pretty array": lambda values: json.dumps(values, indent="\t"),
    "lower case": lambda values: as_lines(values).lower().replace("limit reached", "Limit reached"),
    "other dashes": lambda values: as_lines(values).replace(" - ", "\N{EN DASH}"),
    "gzip": lambda values: gzip.compress(as_lines(values).encode()),
    "double encoded": lambda values: as_lines(map(json.dumps, values)),
    "no retreat options": lambda values: as_lines(without_retreats(values)),
}


@pytest.mark.parametrize("form", FORMS)
def test_json_as_people_save_it_gives_the_same_games(tmp_path, monkeypatch, games, values, form):
    clean = read(tmp_path, as_lines(values))
    assert list(map(story, clean)) == list(map(story, games))
    assert any(phase.state.retreats for game in games for phase in game.phases)
    monkeypatch.setattr(json_values, "_READ_SIZE", 777)
    assert read(tmp_path, FORMS[form](values)) == clean


@pytest.mark.parametrize("encode", [proto_to_bytes, proto_to_zlib])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_single_and_framed_records_are_read_and_a_cut_is_an_error(tmp_path, games, encode, pack):
    framed = b"".join(length_prefix(len(data)) + data for data in map(encode, games))
    assert read(tmp_path, pack(encode(games[0]))) == games[:1]
    assert read(tmp_path, pack(framed)) == games
    for cut in (pack(framed)[:-20], pack(framed[:-20]), pack(encode(games[0]))[:1000]):
        with pytest.raises(InputError, match=r"cut off|damaged"):
            read(tmp_path, cut)


@pytest.mark.slow
def test_a_broken_game_is_named_with_its_line_and_the_rest_is_kept(tmp_path, values):
    lines = as_lines(values).splitlines()
    broken = [
        lines[0],
        lines[1][:500],
        json.dumps(values[1] | {"map": "ancmed"}),
        lines[1].replace('"A PAR"', '"F PAR"'),
        '{"phases": 3}',
        lines[2],
        lines[0],
        lines[1][:900],
    ]
    (tmp_path / "games.jsonl").write_text("\n".join(broken))
    result = diplo_gen("import", tmp_path / "games.jsonl", "--out", tmp_path / "run")
    assert (result.returncode, len(list(read_games(tmp_path / "run")))) == (0, 2)
    assert "imported 2 games" in result.stdout
    assert "1 already there; 5 skipped" in result.stdout
    reasons = [
        "2: it is not valid JSON",
        "3: the map 'ancmed'",
        "4: phase S1901M: 'F PAR'",
        "5: ",
        "8: it is cut",
    ]
    for line, reason in zip(result.stderr.splitlines(), reasons, strict=True):
        assert f"games.jsonl, line {reason}" in line


def test_a_cut_anywhere_in_a_line_costs_only_that_game(values):
    short = [value | {"phases": value["phases"][:1]} for value in values]
    first, second, third = as_lines(short).splitlines(keepends=True)
    for cut in range(1, len(second) - 1, 7):
        found = list(
            json_values.read_json_values(io.BytesIO(f"{first}{second[:cut]}\n{third}".encode()))
        )
        assert [(line, value) for line, value, _ in found] == [
            (1, short[0]),
            (2, None),
            (3, short[2]),
        ]


def test_a_mistake_in_an_indented_game_is_named_with_its_own_line(tmp_path, values):
    lines = json.dumps(values[0], indent=1).splitlines()
    with pytest.raises(InputError, match="in line 501"):
        read(tmp_path, "\n".join([*lines[:500], "// a note", *lines[500:]]))


def test_an_array_cut_between_games_is_an_error(tmp_path, values):
    with pytest.raises(InputError, match="not closed"):
        read(tmp_path, json.dumps(values)[:-1])


def test_a_draw_is_completed_in_mila_and_comes_back_the_same(tmp_path):
    start = state_bytes("S1950M", {"FRANCE": ["A PAR"]}, {"FRANCE": ["PAR"]})
    game = play(hparams={"auto_draw": True, "max_nb_years": 99}, initial_state_bytes=start)
    assert from_saved_game_format(game_to_json(game)).is_game_done
    assert story(read(tmp_path, json.dumps(game_to_json(game)))[0]) == story(game)


@pytest.mark.slow
def test_nothing_to_import_is_a_mistake_that_leaves_no_folder(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for name in ("notes.txt", "missing.json"):
        result = diplo_gen("import", tmp_path / name, "--out", tmp_path / "run")
        assert (result.returncode, name in result.stderr) == (2, True)
        assert not (tmp_path / "run").exists()


def test_a_name_that_the_disk_cannot_hold_gets_one_line(tmp_path):
    status, _, errors = in_process("import", "x" * 300, "--out", tmp_path / "run")
    assert (status > 0, errors.count("\n"), "too long" in errors) == (True, 1, True)


def test_folders_merge_and_two_games_with_one_id_are_both_kept(tmp_path, values):
    for name, own in (("a", values[:2]), ("b", [values[1], values[2] | {"id": values[0]["id"]}])):
        (tmp_path / f"{name}.json").write_text(as_lines(own))
        import_games([tmp_path / f"{name}.json"], tmp_path / name, pytest.fail)
    for nb_new in (3, 0):
        report = import_games([tmp_path / "a", tmp_path / "b"], tmp_path / "both", pytest.fail)
        assert (report.nb_imported, report.nb_already_there) == (nb_new, 4 - nb_new)
    assert len({game.id for game in read_games(tmp_path / "both")}) == 3


def test_any_text_may_be_a_done_reason(tmp_path, values):
    reasons = ["Austria_Fell", "cut in mid-emoji \ud83d", "PHASE_LIMIT"]
    found = read(tmp_path, as_lines(values[0] | {"done_reason": own} for own in reasons))
    assert [it.done_reason for it in found] == ["Austria_Fell", "cut in mid-emoji ?", "phase_limit"]


@pytest.mark.parametrize("number", [math.nan, -math.inf])
def test_a_number_that_is_not_finite_is_never_stored(tmp_path, games, number):
    broken = [copy.deepcopy(games[0]) for _ in range(3)]
    broken[0].returns["ITALY"].value[1] = number
    broken[1].phases[1].state_value["ITALY"] = number
    broken[2].previous_movement.CopyFrom(games[0].phases[0])
    broken[2].previous_movement.policy["ITALY"].draw_prob = number
    records = map(proto_to_zlib, [*broken, games[1]])
    (tmp_path / "games").write_bytes(b"".join(length_prefix(len(it)) + it for it in records))
    problems = []
    import_games([tmp_path / "games"], tmp_path / "run", problems.append)
    assert ["not finite" in str(problem) for problem in problems] == [True] * 3
    assert list(read_games(tmp_path / "run")) == games[1:2]


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_an_out_is_a_local_folder_for_one_export_at_a_time(tmp_path, values, form, monkeypatch):
    export = export_games
    if form == "parquet":
        pytest.importorskip("pyarrow")
        from diplo_gen.data.game_files.tables import export_tables as export
    monkeypatch.chdir(tmp_path)
    Path("games").write_text(as_lines(values))
    for out in ("run:7", f"file:{tmp_path}/elsewhere", os.fsdecode(b"caf\xe9")):
        second = functools.partial(in_process, "export", "games", "--format", form, "--out", out)
        answers = []
        export(Path("games"), Path(out), lambda: answers.append(second()))  # noqa: B023
        assert [(status, "in use" in errors) for status, _, errors in answers] == [(2, True)] * 3
        assert second()[0] == 0
        assert len(list(Path(out).iterdir())) == 3
    Path("cut").write_text(as_lines(values)[:99])
    for source, out in (("cut", "new"), ("games", "cut"), ("games", "x" * 300)):
        assert in_process("export", source, "--format", form, "--out", out)[0] == 2
    assert (Path("new").exists(), Path("elsewhere").exists()) == (False, False)


def test_an_export_replaces_no_file_that_says_more_and_never_reads_its_own(tmp_path, values):
    source, out = tmp_path / "all", tmp_path / "all/json"
    out.mkdir(parents=True)
    (source / "games").write_text(as_lines(value | {"id": n} for n, value in enumerate(values)))
    theirs = {"0.json": "my notes", "1.json": json.dumps(values[0] | {"id": "1"})}
    for name, text in theirs.items():
        (out / name).write_text(text)
    assert [export_games(source, out), export_games(source, out)] == [3, 3]
    assert {name: (out / name).read_text() for name in theirs} == theirs
    assert len(list(out.iterdir())) == 5
    with pytest.raises(InputError, match="choose another"):
        export_games(out, out)


def test_an_id_stays_text_in_a_file_name(tmp_path, values):
    ids = ["../../escape", "..\\..\\escape", "ESCAPE", "escape", "\0"]
    (tmp_path / "games.json").write_text(as_lines(values[0] | {"id": own} for own in ids))
    assert export_games(tmp_path / "games.json", tmp_path / "a/b") == 5
    assert len({path.name.lower() for path in (tmp_path / "a/b").iterdir()}) == 5
    assert sorted(game.id for game in read_games(tmp_path / "a/b")) == sorted(ids)


@pytest.mark.parametrize("record", ["full", "compact"])
@pytest.mark.slow
def test_mila_opens_an_export_with_its_outcome(tmp_path, record):
    flags = ["--players", "dumbbot,random", "--seed", 1, "--max-nb-years", 11, "--record", record]
    diplo_gen("run", "--out", tmp_path / "run", "--num-games", 5, *flags)
    assert "exported 5" in diplo_gen("export", tmp_path / "run", "--out", tmp_path / "json").stdout
    games = list(read_games(tmp_path / "run"))
    assert {game.done_reason for game in games} == {"game_engine", "phase_limit"}
    for game in games:
        theirs = from_saved_game_format(read_json(tmp_path / f"json/{game.id}.json"))
        last = game.phases[-1].state
        assert position_of(theirs.get_state()) == position_of(state_dict(last))
        assert (theirs.is_game_done, theirs.note) == (game.done_reason == "game_engine", last.note)
        history = [tidy(phase.orders) for phase in theirs.get_phase_history()]
        assert history == [tidy(lists(phase.orders)) for phase in game.phases[:-1]]


@pytest.mark.slow
def test_every_reference_file_is_imported_and_exports_for_mila(tmp_path, reference_data):
    patterns = [
        "human/games.jsonl.gz",
        "human/dialects/*",
        "dipnet/*/*.pb.zlib",
        "dipnet/framing/*",
    ]
    paths, problems = [p for own in patterns for p in sorted(reference_data.glob(own))], []
    report = import_games(paths, tmp_path / "run", problems.append)
    assert ["ancmed" in str(problem) for problem in problems] == [True]
    assert (report.nb_imported, report.nb_already_there) == (29 + 4 + 9, 1 + 3)
    stored = {game.id: game for game in read_games(tmp_path / "run")}
    assert all(stored[game.id] == game for game in dipnet_games(reference_data).values())
    assert [game.map for game in stored.values()].count("standard_france_austria") == 1
    for source in read_json(reference_data / "human/games.jsonl.gz"):
        for ours, theirs in zip(stored[source["id"]].phases, source["phases"], strict=True):
            assert position_of(state_dict(ours.state)) == position_of(theirs["state"])
            assert tidy(lists(ours.orders)) == tidy(theirs["orders"])
    export_games(tmp_path / "run", tmp_path / "json")
    for path in (tmp_path / "json").iterdir():
        theirs = from_saved_game_format(read_json(path))
        assert tidy(theirs.get_centers()) == tidy(
            lists(stored[theirs.game_id].phases[-1].state.centers)
        )


def test_json_keeps_who_played_and_whose_orders_are_the_learners(tmp_path):
    units = {"FRANCE": ["A PAR"], "AUSTRIA": ["A VIE"]}
    start = state_bytes("S1901M", units, {"FRANCE": ["PAR"], "AUSTRIA": ["VIE"]})
    hparams = {"power": "FRANCE", "seed": 2**64 - 1}
    game = play(["dumbbot", "random"], hparams=hparams, initial_state_bytes=start)
    game.models.add(powers=["FRANCE"], version=3, digest="abc", gamma=0.96)
    (back,) = read(tmp_path, json.dumps(game_to_json(game)))
    for name in ("map", "players", "assigned_powers", "learner_powers", "models", "seed"):
        assert getattr(back, name) == getattr(game, name)
    assert make_batch([back]).mask.tolist() == make_batch([game]).mask.tolist()
    for origin in ({"learner_powers": ["Gaul"]}, {"seed": -1}, {"players": ["\ud83d"]}, []):
        with pytest.raises(InputError, match="line 1"):
            read(tmp_path, json.dumps(game_to_json(game) | {"diplo_gen": origin}))


def test_what_an_earlier_release_imported_is_already_there(tmp_path, values):
    (tmp_path / "games.json").write_text(as_lines(it | {"id": "one"} for it in values))
    for number, game in enumerate(read_games(tmp_path / "games.json")):
        game.ClearField("meaning")
        (tmp_path / f"{number}.pb").write_bytes(proto_to_bytes(game))
    import_games(sorted(tmp_path.glob("*.pb")), tmp_path / "run", pytest.fail)
    report = import_games([tmp_path / "games.json"], tmp_path / "run", pytest.fail)
    assert (report.nb_imported, report.nb_already_there) == (0, 3)
