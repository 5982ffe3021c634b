"""What the joint network's orders have in common before it has learnt anything."""

import pytest

from diplo_gen import Game, order_vocabulary, sampling_inputs
from diplo_gen.models.network.decoder import answer
from diplo_gen.models.network.network import JointNetwork

pytestmark = pytest.mark.slow


def draw_sets(units, count=300):
    """England's orders, by unit."""
    game = Game()
    game.set_state({"name": "S1901M", "units": units, "centers": {"ENGLAND": ["LON"]}})
    inputs = sampling_inputs([game], [1] * count)
    nb_steps, starts = inputs["step_counts"][0, 1], inputs["step_starts"][0, 1]
    places = starts + answer(JointNetwork(0), inputs)["choices"].numpy()[0, :, 1]
    sets = inputs["options"][0][places[:, :nb_steps]]
    return [{order_vocabulary()[id_][:5]: order_vocabulary()[id_] for id_ in own} for own in sets]


def test_a_support_of_an_own_unit_is_for_what_that_unit_does():
    sets = draw_sets({"ENGLAND": ["A BUR", "A MUN", "A RUH", "A KIE", "A BEL"]})
    supports = [(own, it.split(" S ")[1]) for own in sets for it in own.values() if " S " in it]
    assert len(supports) > 100
    for own, supported in supports:
        given = own[supported[:5]]
        assert given == supported if " - " in supported else given[6] != "-"


@pytest.mark.parametrize("army", ["A YOR", "A HOL"], ids=["before the fleet", "after the fleet"])
def test_an_army_goes_by_convoy_only_if_its_own_fleet_carries_it(army):
    sets = draw_sets({"ENGLAND": [army, "F NTH"], "FRANCE": ["F ENG", "F HEL"]})
    crossings = [own for own in sets if own[army].endswith(" VIA")]
    assert len(crossings) > 10
    assert all(own["F NTH"] == f"F NTH C {own[army].removesuffix(' VIA')}" for own in crossings)
