"""The same programs on MILA's engine and on diplo_gen.mila."""

import copy
import itertools
import json
import pickle
import random
import re
import types

import diplomacy
import diplomacy.utils.export
import pytest

from diplo_gen import InputError, mila, read_games

THEIRS = types.SimpleNamespace(**vars(diplomacy) | vars(diplomacy.utils.export))
MAPS = ["standard", "standard_france_austria", "standard_germany_italy"]


def plain(value, key=None):
    """Without hashes and times. MILA's order of retreat options and of influence is not kept."""
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if hasattr(value, "items"):
        left_out = ("timestamp", "zobrist_hash", "game_id", "map", "rules")
        return {
            str(own): plain(it, key if key in ("retreats", "influence") else own)
            for own, it in value.items()
            if own not in left_out
        }
    if isinstance(value, list | tuple):
        items = [plain(it) for it in value]
        if items == ["void", "disband"]:  # MILA says so of a unit that stays on the board.
            return ["void"]
        return sorted(items) if key in ("retreats", "influence") else items
    return value if value is None or isinstance(value, int) else str(value)


def as_lines(value):
    return json.dumps(plain(value), indent=0, sort_keys=True)


def assert_same(program):
    for theirs, ours in itertools.zip_longest(program(THEIRS), program(mila)):
        assert as_lines(ours) == as_lines(theirs)


def is_ruled_alike(order):
    """MILA's rules are wrong about some convoys, and about supports that name a coast."""
    return not re.search(r"VIA|WAIVE| S .* - .../", order)


def play_phase(game, choose):
    """It walks through each power's own lists, so their order decides the game."""
    legal = game.get_all_possible_orders()
    for name, power in game.powers.items():
        locs = (
            [it[2:5] for it in power.units]
            if game.phase_type == "M"
            else game.get_orderable_locations(name)
        )
        options = (sorted(filter(is_ruled_alike, legal[loc])) for loc in locs)
        game.set_orders(name, [choose(own) for own in options if own])
    return game.process()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_seeded_program_sees_the_same_game(seed):
    def program(engine):
        rules = ["NO_PRESS", "DONT_SKIP_PHASES"] if seed == 5 else None
        game = engine.Game("ours", map_name=MAPS[seed // 4], rules=rules)
        choose = random.Random(seed).choice
        for _ in range(45):
            yield play_phase(game, choose)
            yield game.phase, game.phase_type, game.current_short_phase, game.status, game.rules
            yield game.get_units(), game.get_centers(), game.get_orderable_locations()
            yield game.get_state(), game.get_order_status()
        yield game.order_history, game.state_history, game.result_history.last_value()
        yield game.get_phase_history(-3), game.get_phase_history("F1901M", "S1902M")
        saved = engine.to_saved_game_format(game)
        yield saved, saved["rules"], saved["map"]
        for twin in (
            engine.from_saved_game_format(json.loads(json.dumps(saved))),
            engine.Game.from_dict(json.loads(json.dumps(game.to_dict()))),
            copy.deepcopy(game),
        ):
            twin.clear_cache()  # MILA's copy takes no orders without it.
            yield play_phase(twin, choose).orders, twin.get_state(), list(twin.order_history)
        yield game.get_state()

    assert_same(program)


def test_history_is_the_same_when_nothing_was_looked_at_during_play():
    def program(engine):
        game, choose = engine.Game("ours"), random.Random(1).choice
        for _ in range(30):
            legal = game.get_all_possible_orders()
            for name, locs in game.get_orderable_locations().items():
                options = (sorted(filter(is_ruled_alike, legal[loc])) for loc in locs)
                game.set_orders(name, [choose(own) for own in options])
            game.process()
        yield engine.to_saved_game_format(game)

    assert_same(program)


@pytest.mark.slow
@pytest.mark.parametrize("name", MAPS)
def test_the_map_is_described_alike(name):
    def program(engine):
        board = engine.Map(name)
        locs = sorted(loc.upper() for loc in board.locs)
        yield board.locs, board.scs, board.powers, board.homes, board.units, board.centers
        yield board.loc_type, board.loc_name, board.loc_coasts
        for loc in (*board.locs, *locs, "XXX"):
            yield (
                loc,
                sorted(board.abut_list(loc)),
                sorted(board.abut_list(loc, incl_no_coast=True)),
            )
            yield board.area_type(loc), board.find_coasts(loc)
            yield [bool(board.is_valid_unit(f"{k} {loc}", ok)) for k in "AF?" for ok in (0, 1)]
        for kind, loc, order in itertools.product("AF?", locs, "-SC"):
            yield kind, loc, order, [it for it in locs if board.abuts(kind, loc, order, it)]
        for phase in ("SPRING 1901 MOVEMENT", "FALL 1903 RETREATS", "WINTER 1910 ADJUSTMENTS"):
            yield board.phase_abbr(phase), board.phase_long(board.phase_abbr(phase))
            yield board.find_next_phase(phase), board.find_previous_phase(phase, "M", 1)
            yield board.compare_phases(phase, "FALL 1903 MOVEMENT")

    assert_same(program)


def test_every_name_that_mila_has_for_a_province_is_understood():
    theirs = diplomacy.Map()
    for name, loc in theirs.aliases.items():
        if loc in theirs.locs and loc != "SWI" and name.replace(" ", "").isalpha():
            game, unit = mila.Game(), ("F " if theirs.loc_type[loc] == "WATER" else "A ") + loc
            if "/" not in loc:
                game.set_units("ITALY", unit)
                game.set_orders("ITALY", [f"{unit[0]} {name} holds"])
                assert game.get_orders("ITALY") == [f"{unit} H"], name


def test_a_position_is_set_up_and_edited_alike():
    def program(engine):
        game = engine.Game()
        game.clear_units()
        game.set_units("TURKEY", ["A SER", "F AEG", "F SER"])
        game.set_units("AUSTRIA", ["A BUD", "A TRI", "F AEG"])
        game.set_centers("TURKEY", ["SER", "VIE", "ALB"])
        game.set_current_phase("F1905M")
        centers = game.powers["ITALY"].centers
        centers.append("TUN")
        game.powers["ITALY"].units = ["F TUN"]
        game.powers["RUSSIA"].centers.clear()
        yield game.get_units(), game.get_centers(), game.get_power("RUSSIA").is_eliminated()
        game.set_orders(
            "AUSTRIA", ["A BUD attacks SER", None, "", "A XYZ H", "A TRI S A BUD - SER"]
        )
        game.set_orders("AUSTRIA", "A BUD H", replace=False)
        yield game.get_orders(), game.powers["AUSTRIA"].orders, game.get_phase_data().orders
        yield game.process().results, game.powers["TURKEY"].retreats.keys() == {"A SER"}
        game.set_orders("TURKEY", ["A SER R GRE"])
        yield game.powers["TURKEY"].adjust, game.process().results, game.phase, centers
        game.set_orders("ITALY", ["A NAP B", "A ROM B"])
        game.set_orders("ITALY", ["F NAP B"])
        yield game.get_orders("ITALY"), game.process().orders, game.get_units("ITALY")
        game.draw(["ITALY", "TURKEY"])
        yield game.phase, game.outcome, game.note, game.status, game.is_game_done

    assert_same(program)


def test_a_win_ends_the_game_alike():
    def program(engine):
        game = engine.Game()
        game.set_centers("ITALY", [it for it in game.map.scs[::-1] if it != "TUN"][:11])
        game.set_centers("ITALY", ["BRE", "PAR", "MAR"])
        game.clear_units("FRANCE")
        game.set_units("ITALY", ["F ION"])
        game.process()
        game.set_orders("ITALY", ["F ION - TUN"])
        game.process()
        yield game.phase, game.phase_type, game.outcome, game.note, game.status
        yield engine.to_saved_game_format(game)["phases"][-1]["state"]["note"]

    assert_same(program)
    assert next(program(mila))[2] == ["W1901A", "ITALY"]


def test_saved_games_open_in_mila_and_in_import(tmp_path):
    game, choose = mila.Game(), random.Random(1).choice
    for _ in range(9):
        play_phase(game, choose)
    mila.to_saved_game_format(game, tmp_path / "games.jsonl")
    (theirs,) = THEIRS.load_saved_games_from_disk(tmp_path / "games.jsonl")
    (again,) = mila.load_saved_games_from_disk(tmp_path / "games.jsonl")
    twin = pickle.loads(pickle.dumps(game))
    for other in (theirs, again, twin):
        assert plain(other.get_phase_history()) == plain(game.get_phase_history())
    assert len(next(read_games(tmp_path / "games.jsonl")).phases) == 10
    twin.powers["ITALY"].units.clear()
    assert twin.get_state()["units"]["ITALY"] == [] != game.get_units("ITALY")


def test_render_shows_the_orders_and_writes_the_file(tmp_path):
    game = mila.Game()
    game.set_orders("FRANCE", ["A PAR - BUR"])
    assert "A PAR - BUR" in game.render(output_path=tmp_path / "board.svg")
    assert "A PAR - BUR" in (tmp_path / "board.svg").read_text()
    assert "A PAR - BUR" not in game.render(incl_orders=False)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (lambda game: game.add_message(None), "no-press"),
        (lambda game: mila.Message(sender="ITALY", recipient=mila.GLOBAL), "no-press"),
        (lambda game: mila.connect("localhost", 8432), "network"),
        (lambda game: game.add_rule("BUILD_ANY"), "BUILD_ANY"),
        (lambda game: game.set_orders("SPAIN", []), "SPAIN"),
        (lambda game: game.set_current_phase("1901"), "not a phase"),
        (
            lambda game: (game.powers["ITALY"].units.append("A PAR"), game.process()),
            "two units in PAR",
        ),
    ],
)
def test_what_it_cannot_do_is_an_error_that_says_so(program, cause):
    with pytest.raises(InputError, match=cause):
        program(mila.Game())
