"""Given certain orders, the outlook is held to the rules engine, with which it shares nothing."""

import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import Game, location_names, model_inputs, order_vocabulary, sampling_inputs
from diplo_gen.models.network.forecast import make_forecast
from diplo_gen.models.network.network import JointNetwork
from diplo_gen.models.network.outlook import find_outlook
from diplo_gen.models.network.views import make_views
from tests.games import POWERS

pytestmark = pytest.mark.slow

ROWS = list(location_names())
OPPOSED, WITHIN_MEANS, MY_END, THEIR_END, DISLODGED, CENTER_CHANGE = 0, 3, 8, 9, 10, 11


def game_for(orders):
    game = Game()
    units = {power: [order[:5] for order in orders.get(power, ())] for power in POWERS}
    game.set_state({"name": "F1901M", "units": units, "centers": game.get_state()["centers"]})
    for power, own in orders.items():
        game.set_orders(power, own)
    return game


def outlook_of(orders):
    """[81, 7, planes], for a forecast that is sure of these orders."""
    views, network = make_views(model_inputs([game_for(orders)])), JointNetwork(outlook_blocks=1)
    forecast = make_forecast(network.weights, network._begin(views), views)
    log_chances = np.full(forecast.log_chances.shape, -np.inf, np.float32)
    for words in (order.split() for own in orders.values() for order in own):
        origin, aim = words[1], words[1] if words[2] == "H" else words[-1]
        link = (forecast.origins == ROWS.index(origin)) & (forecast.aims == ROWS.index(aim))
        log_chances[link.numpy(), int(words[2] == "S")] = 0
    outlook = find_outlook(forecast._replace(log_chances=tf.constant(log_chances)), views)
    return outlook.numpy().reshape(len(ROWS), len(POWERS), -1)


ATTACK = ["A BUR - MUN", "A RUH S A BUR - MUN"]
CASES = {
    "a free move": {"FRANCE": ["A BUR - BEL"]},
    "a standoff": {"FRANCE": ["A PAR - BUR"], "GERMANY": ["A MUN - BUR"]},
    "a hold": {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A MUN H"]},
    "a follower": {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A MUN - BOH"]},
    "head to head": {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A MUN - BUR"]},
    "a supported attack": {"FRANCE": ATTACK, "GERMANY": ["A MUN H"]},
    "a supported hold": {"FRANCE": ATTACK, "GERMANY": ["A MUN H", "A BER S A MUN"]},
    "a cut support": {"FRANCE": ATTACK, "GERMANY": ["A MUN H", "A KIE - RUH"]},
    "a support that its victim attacks": {"FRANCE": ATTACK, "GERMANY": ["A MUN - RUH"]},
    "head to head with support": {"FRANCE": ATTACK, "GERMANY": ["A MUN - BUR"]},
    "a supporter in the way": {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A MUN S A BER", "A BER H"]},
    "a dislodged supporter": {"FRANCE": ATTACK, "GERMANY": ["A MUN S A BER", "A BER H"]},
    "three against two": {
        "FRANCE": [*ATTACK, "A TYR S A BUR - MUN"],
        "GERMANY": ["A MUN H", "A BER S A MUN"],
    },
    "a bounced unit in the way": {
        "FRANCE": ["A BUR - MUN"],
        "GERMANY": ["A MUN - BOH"],
        "AUSTRIA": ["A VIE - BOH"],
    },
}


def on_rows(units):
    return np.isin(ROWS, [unit[2:5] for unit in units])


@pytest.mark.parametrize("orders", CASES.values(), ids=CASES)
def test_units_end_and_are_dislodged_where_the_rules_have_them(orders):
    outlook, game = outlook_of(orders), game_for(orders)
    game.process()
    units = game.get_state()["units"]
    ends = np.stack([on_rows(it for it in units[power] if it[0] != "*") for power in POWERS], 1)
    beaten = np.stack([on_rows(it[1:] for it in units[power]) for power in POWERS], 1)
    np.testing.assert_allclose(outlook[..., MY_END], ends, atol=0.1)
    np.testing.assert_allclose(outlook[..., THEIR_END], ends.sum(1)[:, None] - ends, atol=0.1)
    np.testing.assert_allclose(
        outlook[..., DISLODGED], beaten.sum(1)[:, None] - 2 * beaten, atol=0.1
    )


def test_a_power_sees_what_it_could_take_and_the_centres_that_would_change_hands():
    munich = outlook_of(CASES["a supported attack"])[ROWS.index("MUN")]
    changes = [{"FRANCE": 1, "GERMANY": -1}.get(power, 0) for power in POWERS]
    np.testing.assert_allclose(munich[:, CENTER_CHANGE], changes, atol=0.1)
    for case, is_enough in (("a hold", 0), ("a supported attack", 1), ("a supported hold", 0)):
        french = outlook_of(CASES[case])[ROWS.index("MUN"), POWERS.index("FRANCE")]
        assert french[[OPPOSED, WITHIN_MEANS]] == pytest.approx([1, is_enough], abs=0.1)


def test_the_surprise_is_at_an_orders_move_or_support_and_help_for_another_power_is_a_hold():
    orders = {"FRANCE": ["A BUR H", "A RUH H", "A BRE H", "F ENG H"], "GERMANY": ["A MUN H"]}
    inputs, network = sampling_inputs([game_for(orders)]), JointNetwork(outlook_blocks=1)

    def surprise(order):
        ids = tf.constant([list(order_vocabulary()).index(order)])
        return float(network.surprises(inputs, ids, tf.constant([0]))[0])

    assert surprise("A BUR S A MUN") == surprise("A BUR H") != surprise("A BUR S A RUH")
    assert surprise("F ENG C A BRE - LON") == surprise("F ENG H")
    assert surprise("A BRE - LON VIA") == 0
    assert surprise("A BUR - MUN") != surprise("A BUR S A RUH - MUN") > 0
