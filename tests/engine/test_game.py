import copy
import pickle

import numpy as np
import pytest

from diplo_gen import Game, InputError, adjudicate, model_inputs
from tests.engine.reference.geography import HOMES
from tests.games import play, replay

EIGHTEEN = "BRE MAR PAR SPA POR BEL HOL LON LVP EDI KIE BER MUN DEN NWY SWE TUN ROM".split()


def game_with(units, name="S1901M", centers=HOMES, **more):
    game = Game()
    game.set_state({"name": name, "units": units, "centers": centers, **more})
    return game


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a par - bur", "A PAR - BUR"),
        ("  A   PAR-BUR ", "A PAR - BUR"),
        ("A PAR -> BUR", "A PAR - BUR"),
        ("A Par \N{EN DASH} Bur", "A PAR - BUR"),
        ("A\N{NO-BREAK SPACE}PAR \N{RIGHTWARDS ARROW} BUR", "A PAR - BUR"),
        ("PAR BUR", "A PAR - BUR"),
        ("Army Paris moves to Burgundy", "A PAR - BUR"),
        ("France: A PAR HOLD", "A PAR H"),
        ("A PAR - BUR VIA", "A PAR - BUR"),
        ("ENG - Mid-Atlantic Ocean", "F ENG - MAO"),
        ("Fleet English Channel - North Sea", "F ENG - NTH"),
        ("F GAS - SPA", "F GAS - SPA/NC"),
        ("F GAS - Spain (north coast)", "F GAS - SPA/NC"),
        ("F St. Petersburg - Gulf of Bothnia", "F STP/SC - BOT"),
        ("F STP(nc) H", "F STP/SC H"),
        ("A BRE - LON", "A BRE - LON VIA"),
        ("A BRE - ENG - LON", "A BRE - LON VIA"),
        ("A BRE - ENG - PIC", "A BRE - PIC VIA"),
        ("A BRE - LON via convoy", "A BRE - LON VIA"),
        ("ENG C BRE - LON", "F ENG C A BRE - LON"),
        ("F ENG convoys French Army Brest to London", "F ENG C A BRE - LON"),
        ("PAR S GAS", "A PAR S F GAS"),
        ("A PAR supports A BRE hold", "A PAR S A BRE"),
        ("F GAS S A PAR - BRE.", "F GAS S A PAR - BRE"),
        ("A MOS S F STP", "A MOS S F STP/SC"),
        ("A PAR S A BRE - PIC VIA", "A PAR S A BRE - PIC"),
    ],
)
def test_orders_are_understood_as_people_write_them(written, meant):
    game = game_with({"FRANCE": ["A PAR", "A BRE", "F ENG", "F GAS", "F STP/SC", "A MOS"]})
    assert game.set_orders("france", [written]) == []
    assert game.get_orders("FRANCE") == [meant]


def test_retreats_and_adjustments_are_understood_as_people_write_them():
    units = {"RUSSIA": ["*F BOT", "*A MOS"], "GERMANY": ["F BOT", "A MOS"]}
    retreats = {"RUSSIA": {"F BOT": ["STP/SC"], "A MOS": ["UKR"]}}
    game = game_with(units, "F1901R", retreats=retreats)
    assert game.set_orders("RUSSIA", ["bot - stp", "Disband Moscow"]) == []
    assert game.get_orders("RUSSIA") == ["F BOT R STP/SC", "A MOS D"]

    game = game_with({}, "W1901A")
    assert game.set_orders("RUSSIA", ["build fleet stp/nc", "WAR B", "SEV B", "waive"]) == ["SEV B"]
    assert game.process().orders["RUSSIA"] == ["F STP/NC B", "A WAR B"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "nothing"),
        ("attack!", "ATTACK!"),
        ("A PAR", "what the unit does"),
        ("A PAR - XYZ", "XYZ"),
        ("A PAR - BUR now", "NOW"),
        ("F BRE - POR/NC", "POR/NC"),
        ("A PAR H" + " " * 300, "longer than 200"),
        (None, "NoneType"),
        ("\ud800", "Unicode"),
    ],
)
def test_text_that_is_no_order_is_named_and_changes_nothing(text, named):
    game = Game()
    game.set_orders("FRANCE", "A MAR H")
    with pytest.raises(InputError, match=named):
        game.set_orders("FRANCE", ["A MAR - SPA", text])
    assert game.get_orders("FRANCE") == ["A MAR H"]


def test_the_last_valid_order_for_a_unit_wins():
    game = Game()
    assert game.set_orders("FRANCE", ["A PAR H", "A PAR - BUR", "A PAR - MUN"]) == ["A PAR - MUN"]
    assert game.get_orders("FRANCE") == ["A PAR - BUR"]
    game.clear_orders()
    assert game.get_orders("FRANCE") == []


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"units": {"FRANCE": ["A PAR"], "ITALY": ["A PAR"]}}, "two units in PAR"),
        ({"units": {"FRANCE": ["F SPA/NC", "F SPA/SC"]}}, "two units in SPA"),
        ({"units": {"FRANCE": ["F PAR"]}}, "inland"),
        ({"units": {"FRANCE": ["F SPA"]}}, "coast"),
        ({"units": {"FRANCE": ["A MAO"]}}, "A MAO"),
        ({"units": {"FRANCE": ["A SWI"]}}, "SWI"),
        ({"units": {"FRANCE": "A PAR"}}, "list"),
        ({"units": {"PRUSSIA": []}}, "PRUSSIA"),
        ({"units": {"FRANCE": ["*A PAR"]}}, "not a retreat phase"),
        ({"units": {"FRANCE": ["*A PAR"]}, "name": "S1901R"}, "retreats"),
        ({"retreats": {"FRANCE": {"A BUR": ["ROM"]}}, "name": "S1901R"}, "ROM"),
        ({"centers": {"FRANCE": ["BUR"]}}, "supply centre"),
        ({"centers": {"FRANCE": ["PAR"], "ITALY": ["PAR"]}}, "both"),
        ({"centers": None}, "centers"),
        ({"name": "W1901M"}, "W1901M"),
        ({"name": "S1900M"}, "1901 to 2000"),
    ],
)
def test_an_impossible_state_is_named_and_changes_nothing(changes, named):
    game = Game()
    game.set_orders("FRANCE", ["A PAR - BUR"])
    with pytest.raises(InputError, match=named):
        game.set_state(game.get_state() | changes)
    assert game.get_state() == Game().get_state()
    assert game.get_orders("FRANCE") == ["A PAR - BUR"]


def test_a_state_loads_back_the_same_in_every_kind_of_phase():
    kinds = set()
    for phase, game in replay(play("dumbbot", hparams={"max_nb_years": 10})):
        twin = Game()
        twin.set_state(game.get_state())
        assert twin.get_state() == game.get_state()
        assert twin.get_all_possible_orders() == game.get_all_possible_orders()
        kinds.add(phase.name[-1])
    assert kinds == set("MRA")


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_has_the_orders_and_the_features_and_is_its_own(duplicate):
    game = Game("standard_france_austria")
    game.play_out("random", last_year=1903)
    unit = game.powers["FRANCE"].units[0]
    game.set_orders("FRANCE", [f"{unit} H"])
    twin = duplicate(game)
    assert (twin.get_state(), twin.get_orders()) == (game.get_state(), game.get_orders())
    for name, array in model_inputs([game]).items():
        np.testing.assert_array_equal(model_inputs([twin])[name], array)
    twin.process()
    assert game.get_current_phase() == "S1904M"


def test_centres_change_hands_after_the_autumn_retreats():
    units = {"FRANCE": ["*A BUR"], "GERMANY": ["A BUR"]}
    game = game_with(units, "F1901R", retreats={"FRANCE": {"A BUR": ["BEL"]}})
    game.set_orders("FRANCE", ["A BUR R BEL"])
    game.process()
    assert game.get_centers("FRANCE") == ["BEL", "BRE", "MAR", "PAR"]


def test_the_eighteenth_centre_ends_the_game_on_entering_winter():
    game = game_with({"FRANCE": ["A ROM"]}, centers={"FRANCE": EIGHTEEN[:-1], "ITALY": ["ROM"]})
    game.process()
    assert not game.is_game_done
    game.process()
    assert (game.get_current_phase(), game.get_state()["note"]) == ("COMPLETED", "Victory by: FRA")
    assert not any(game.get_all_possible_orders().values())
    with pytest.raises(InputError, match="over"):
        game.process()


def test_a_game_that_nobody_wins_ends_in_its_hundredth_winter():
    game = Game()
    assert game.play_out("hold", last_year=3000) == 200
    assert game.is_game_done


def test_adjudicate_plays_one_phase_and_keeps_its_arguments():
    state = Game().get_state()
    orders = {"FRANCE": ["A PAR - BUR", "A MAR - MUN"], "GERMANY": ["A MUN - BUR", "F KIE - DEN"]}
    after, results, dropped = adjudicate(state, orders)
    assert state == Game().get_state()
    assert (after["name"], results["A PAR"]) == ("F1901M", ["bounce"])
    assert "F DEN" in after["units"]["GERMANY"]
    assert dropped == {"FRANCE": ["A MAR - MUN"]}


def test_a_two_player_map_knows_only_its_own_powers():
    game = Game("standard_germany_italy")
    assert list(game.powers) == ["GERMANY", "ITALY"]
    with pytest.raises(InputError, match="FRANCE"):
        game.set_orders("FRANCE", [])
    with pytest.raises(InputError, match="did you mean 'standard'"):
        Game("standrad")


def test_a_second_build_in_a_province_replaces_the_first_or_is_returned():
    game = Game()
    game.set_state({"name": "W1901A", "units": {}, "centers": {"ITALY": ["NAP", "ROM"]}})
    assert game.set_orders("ITALY", ["A NAP B", "F NAP B"]) == ["F NAP B"]
    assert game.set_orders("ITALY", ["F NAP B"]) == []
    assert game.get_orders("ITALY") == ["F NAP B"]


def test_editing_a_powers_lists_raises():
    with pytest.raises((InputError, TypeError), match="set_state"):
        Game().powers["ITALY"].units.append("A TUN")


def test_usual_abbreviations_are_understood_and_an_ambiguous_one_is_named():
    game = Game()
    assert game.set_orders("FRANCE", ["F BRE - MID"]) == []
    assert game.get_orders("FRANCE") == ["F BRE - MAO"]
    with pytest.raises(InputError, match=r"NOR.*NWY"):
        game.set_orders("ENGLAND", ["F EDI - NOR"])


def test_a_position_takes_the_spellings_of_orders_and_long_phase_names():
    game = Game()
    units = ["F StP(sc)", "Army Moscow", "fleet in Spain (north coast)", "F the Mid-Atlantic Ocean"]
    state = {"name": "Spring 1906 Movement", "centers": {"Russia": ["St. Petersburg"]}}
    game.set_state(state | {"units": {"Russia": units}})
    assert (game.get_current_phase(), game.get_centers("RUSSIA")) == ("S1906M", ["STP"])
    assert sorted(game.get_units("RUSSIA")) == ["A MOS", "F MAO", "F SPA/NC", "F STP/SC"]
    for unit, named in (("Fleet Nor", "NTH"), ("F Atlantis", "ATLANTIS"), ("F StP(ec)", "STP/EC")):
        with pytest.raises(InputError, match=f"(?i){named}"):
            game.set_state(state | {"units": {"Russia": [unit]}})
