from xml.etree import ElementTree

import pytest

from diplo_gen import Game, InputError, SavedGame, read_games
from diplo_gen.engine.features import order_table, order_vocabulary
from diplo_gen.engine.maps import load_map
from diplo_gen.watch.analysis.orders import parse_order, rulings_at
from diplo_gen.watch.drawing.board import draw_board
from tests.games import play
from tests.watch.web.folders import BATTLE, HOSTILE, battle


def by_attribute(picture, key, value):
    found = ElementTree.fromstring(picture).iterfind(f".//*[@data-{key}]")
    return {shape.get(f"data-{key}"): shape.get(value) for shape in found}


@pytest.mark.parametrize("has_results", [True, False])
def test_orders_are_marked_by_kind_and_outcome_with_or_without_recorded_results(has_results):
    game = battle()
    if not has_results:
        game.phases[0].ClearField("results")
    picture = draw_board(game, "s1902m")
    expected = {order: f"order {look}" for own in BATTLE.values() for order, look in own.items()}
    assert by_attribute(picture, "order", "class") == expected
    units = by_attribute(picture, "unit", "class")
    assert [unit for unit, look in units.items() if "dislodged" in look] == ["A BUR"]
    assert draw_board(game.phases[0]) == picture


def test_a_dislodged_unit_stands_beside_the_one_that_took_its_place():
    units = list(ElementTree.fromstring(draw_board(battle())).iterfind(".//*[@data-unit='A BUR']"))
    looks = {unit.get("data-power"): unit.get("class") for unit in units}
    assert looks == {"FRANCE": "unit dislodged", "GERMANY": "unit"}
    assert units[0].get("transform") != units[1].get("transform")


@pytest.mark.parametrize("map_name", ["standard", "standard_france_austria"])
def test_every_phase_of_a_game_shows_its_owners_units_and_orders(map_name):
    game = play("dumbbot", hparams={"map": map_name, "max_nb_years": 5})
    for phase_ix, phase in enumerate(game.phases):
        picture = draw_board(game, phase_ix)
        owners = {c: power for power, own in phase.state.centers.items() for c in own.value}
        drawn = by_attribute(picture, "province", "data-owner")
        assert {name: owner for name, owner in drawn.items() if owner} == owners
        orders = {order for own in phase.orders.values() for order in own.value} - {"WAIVE"}
        assert by_attribute(picture, "order", "class").keys() == orders
        units = {unit.lstrip("*") for own in phase.state.units.values() for unit in own.value}
        built = {order[:-2] for order in orders if order.endswith(" B")}
        assert by_attribute(picture, "unit", "class").keys() == units | built


def test_every_legal_order_is_read_as_the_engine_reads_it():
    locs = (*load_map().locs, "")
    kinds = "hold move move support support convoy retreat disband build".split()
    for text, (kind, _, *rows) in zip(order_vocabulary(), order_table().tolist(), strict=True):
        if rows[0] >= 0:
            order = parse_order(text)
            assert order.kind == kinds[kind], text
            assert [order.unit[2:], order.target, order.destination] == [locs[n] for n in rows]


def test_a_game_in_play_shows_in_a_notebook_with_its_orders_undecided():
    game = Game()
    game.set_orders("FRANCE", ["A PAR - BUR"])
    picture = draw_board(game)._repr_svg_()
    assert by_attribute(picture, "order", "class") == {"A PAR - BUR": "order move pending"}


def test_text_from_a_file_stays_text():
    game = battle()
    phase = game.phases[0]
    phase.state.name = HOSTILE + "\x01"
    phase.results["A MUN"].value.append(HOSTILE + "\x01")
    phase.orders["FRANCE"].value.extend([HOSTILE, "A XXX - YYY", "A PAR - YYY"])
    root = ElementTree.fromstring(draw_board(game, 0))
    assert HOSTILE in "".join(root.itertext())
    assert not any(node.tag.endswith(("script", "img")) for node in root.iter())


@pytest.mark.parametrize(
    ("source", "phase", "named"),
    [
        (battle(), "F1950M", "unknown phase"),
        (battle(), 2, "no phase 2"),
        (SavedGame(), None, "no phase"),
        (Game(), 0, "only a SavedGame"),
        ("S1901M", None, "not str"),
    ],
)
def test_a_mistake_is_named(source, phase, named):
    with pytest.raises(InputError, match=named):
        draw_board(source, phase)


def test_in_human_games_a_move_is_a_success_just_when_the_unit_arrives(reference_data):
    paths = [*reference_data.glob("human/dialects/dipcc*"), reference_data / "human/games.jsonl.gz"]
    nb_moves = 0
    for game in (game for path in paths for game in read_games(path)):
        for phase_ix, following in enumerate(game.phases[1:]):
            moves = [own for own in rulings_at(game, phase_ix) if own.order.kind == "move"]
            for move in moves:
                places = {unit.lstrip("*")[2:5] for unit in following.state.units[move.power].value}
                goal = move.order.destination[:3]
                if move.outcome == "success":
                    assert goal in places, (game.id, following.name, move)
                elif move.order.unit[2:5] not in places:
                    assert "dislodged" in move.labels, (game.id, following.name, move)
            nb_moves += len(moves)
    assert nb_moves > 5000
