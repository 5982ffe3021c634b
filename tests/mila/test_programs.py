"""The same programs on MILA's engine and on diplo_gen.mila."""

import copy
import importlib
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
from tests.mila.calls import compare_calls, plain

THEIRS = types.SimpleNamespace(**vars(diplomacy) | vars(diplomacy.utils.export))
MAPS = ["standard", "standard_france_austria", "standard_germany_italy"]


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


@pytest.mark.slow
def test_random_calls_get_the_same_answers():
    seen = compare_calls(range(16), nb_steps=15)
    assert [what for what in seen if what.startswith("WRONG")] == []
    assert seen["answers"] > 1000


def test_a_seeded_program_that_walks_through_its_lists_plays_the_same_game():
    def program(engine):
        game = engine.Game("ours")
        choose = random.Random(0).choice
        for _ in range(45):
            play_phase(game, choose)
        yield game.get_state(), game.order_history
        yield list(game.get_all_possible_orders()), list(game.get_orderable_locations())
        yield [game.has_power(name) for name in ("ITALY", "Italy", "SPAIN", None)]
        yield engine.to_saved_game_format(game)["phases"][3]["state"]["rules"]

    assert_same(program)


def test_a_game_and_its_powers_print_alike():
    def program(engine):
        game = engine.Game("ours")
        game.set_units("FRANCE", ["A BUR", "A RUH"])
        game.clear_units("ITALY")
        game.clear_centers("ITALY")
        for name, orders in (
            ("FRANCE", ["A BUR - MUN", "A RUH S A BUR - MUN"]),
            ("GERMANY", ["A MUN R SIL"]),
            ("FRANCE", []),
            ("GERMANY", ["A SIL D"]),
        ):
            game.set_orders(name, orders)
            yield str(game), [str(power) for power in game.powers.values()]
            game.process()
        game.draw()
        yield str(game)

    assert_same(program)


def test_every_public_name_is_there_or_is_refused_by_name():
    theirs, ours = diplomacy.Game(), mila.Game()
    pairs = [(theirs, ours), (theirs.map, ours.map), (theirs.powers["ITALY"], ours.powers["ITALY"])]
    pairs += [(theirs.state_history, ours.state_history)]
    missing = {
        name
        for their_part, our_part in pairs
        for name in dir(their_part)
        if name[0] != "_" and name not in dir(our_part)
    }
    # They serve its own parsing of JSON, hashing, drawing and server.
    assert missing == {
        *("build_model", "builder", "compare", "fixed_state", "from_dict", "get_model", "model"),
        *("get_expected_controls_count", "has_expected_controls_count", "is_fixed_state_unchanged"),
        *("renderer", "rule_cache", "update_json_dict", "zobrist_tables"),
    }


def test_the_modules_that_programs_import_have_the_same_constants():
    for name in ("engine.message", "utils.constants", "utils.order_results", "utils.strings"):
        theirs = importlib.import_module(f"diplomacy.{name}")
        ours = importlib.import_module(f"diplo_gen.mila.{name}")
        for constant in filter(str.isupper, vars(ours)):
            assert repr(getattr(ours, constant)) == repr(getattr(theirs, constant))
            assert bool(getattr(ours, constant)) == bool(getattr(theirs, constant))


def test_a_history_is_read_and_written_alike():
    def program(engine):
        game = engine.Game()
        for _ in range(4):
            game.process()
        history = game.state_history
        name = history.key_type
        history.put(name("W1901A"), {"note": "added"})
        yield list(history.keys()), history.remove(name("S1901M"))["name"], history.first_key()
        yield history.sub_keys(name("F1901R"), name("S1902M")), history[name("W1901A")]
        yield history.get_next_key(name("F1901M")), history.get_previous_key(name("F1901M"))
        yield history.key_from_index(9), name("S1902M") > name("W1901A"), len(game.order_history)

    assert_same(program)


def test_a_saved_game_is_valid_if_its_orders_lead_to_its_positions():
    game, choose = mila.Game(), random.Random(2).choice
    for _ in range(9):
        play_phase(game, choose)
    saved = mila.to_saved_game_format(game)
    assert mila.utils.export.is_valid_saved_game(saved)
    saved["phases"][4]["state"]["units"]["ITALY"].pop()
    assert not mila.utils.export.is_valid_saved_game(saved)


def test_a_copy_of_a_game_plays_on_alone():
    game = mila.Game()
    game.process()
    game.set_orders("ITALY", ["A ROM - NAP", "A VEN - TYR"])
    twin = copy.deepcopy(game)
    del twin.powers["ITALY"].orders["A VEN"]
    twin.process()
    assert twin.powers["ITALY"].game is twin
    assert (len(twin.order_history), len(game.order_history)) == (2, 1)
    assert twin.get_units("ITALY") == ["F NAP", "A ROM", "A VEN"]
    assert game.process().orders["ITALY"] == ["A ROM - NAP", "A VEN - TYR"]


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
        yield board.own_word, board.pow_name, board.seq, board.flow, board.unit_names
        yield {loc: sorted(others) for loc, others in board.dest_with_coasts.items()}
        yield {size: sorted(plain(paths)) for size, paths in board.convoy_paths.items()}
        yield board.norm_power("fra nce"), board.compare_phases("FORMING", "S1901M")
        yield board.loc_type, board.loc_name, board.loc_coasts
        for loc in (*board.locs, *locs, "XXX"):
            yield loc, board.abut_list(loc), sorted(board.abut_list(loc, incl_no_coast=True))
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


@pytest.mark.parametrize("sea", ["Mid-Atlantic Ocean", "Mid-Atlantic", "Mid - Atlantic"])
def test_the_hyphen_in_a_name_is_no_leg_of_a_route(sea):
    game = mila.Game()
    game.set_units("FRANCE", ["F MAO", "A GAS", "F ENG"])
    orders = {
        f"F Brest - {sea}": "F BRE - MAO",
        f"F {sea} - Portugal": "F MAO - POR",
        f"F ENG S F BRE - {sea}": "F ENG S F BRE - MAO",
        f"A GAS - {sea} - SPA": "A GAS - SPA VIA",
    }
    game.set_orders("FRANCE", list(orders))
    assert game.get_orders("FRANCE") == list(orders.values())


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
        (lambda game: setattr(game.powers["ITALY"], "vote", "yes"), "votes"),
        (lambda game: game.add_rule("BUILD_ANY"), "BUILD_ANY"),
        (lambda game: getattr(game, "combat", {}), "Game.combat is refused"),
        (lambda game: setattr(game, "win", 10), "cannot change what wins"),
        (lambda game: (game.powers["ITALY"].homes.append("TUN"), game.process()), "homes"),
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
