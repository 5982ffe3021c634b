"""Any input is either understood or refused with InputError. CI runs this under sanitizers too."""

import contextlib
import functools

from hypothesis import given
from hypothesis import strategies as st

from diplo_gen import Game, InputError, SavedGame, make_batch, model_inputs, order_vocabulary
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.framing import length_prefix
from diplo_gen.protos.game_pb2 import FloatList
from tests.engine.reference.geography import MOVES, PLACES, POWERS, UNITS_IN
from tests.games import play, replay

PHASE_TAG = bytes([SavedGame.PHASES_FIELD_NUMBER << 3 | 2])
KEYWORDS = "A F H S C R D B - -> VIA WAIVE BUILD NORTH COAST SEA /NC (sc) * SWI TO english".split()
words = st.sampled_from([*PLACES, *KEYWORDS * 4]) | st.text(max_size=3)
order_texts = st.one_of(
    st.text(st.characters(), max_size=30),
    st.lists(words, max_size=9).map(" ".join),
    st.sampled_from(order_vocabulary()),
    st.sampled_from(order_vocabulary()).map(lambda order: order[2:].lower()),
)
anything = st.recursive(
    st.none() | st.integers() | st.binary(max_size=4) | words,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(words | st.none(), inner, max_size=3)
    ),
    max_leaves=6,
)
units = st.sampled_from(sorted(MOVES))
phase_names = st.sampled_from(["S1901M", "F1950R", "W2000A", "F2000M", "COMPLETED"])

ONE_EACH = {power: FloatList(value=[0]) for power in POWERS}
TARGETS = SavedGame(rewards=ONE_EACH, returns=ONE_EACH).SerializeToString()


def by_power(values):
    return st.dictionaries(st.sampled_from(POWERS), values, max_size=4)


states = st.fixed_dictionaries(
    {
        "name": phase_names,
        "units": by_power(st.lists(units | units.map("*{}".format), max_size=4)),
        "centers": by_power(st.lists(st.sampled_from(["PAR", "STP/NC", "LON", "MUN"]), max_size=2)),
    },
    optional={
        "retreats": by_power(st.dictionaries(units, st.lists(words, max_size=2), max_size=2)),
        "influence": by_power(st.lists(words, max_size=2)),
    },
)


@functools.cache
def saved_game():
    return play("dumbbot", hparams={"max_nb_years": 6})


@functools.cache
def positions():
    return [game.get_state() for _, game in replay(saved_game())]


def plays_on(game):
    model_inputs([game])
    for bot in ("random", "easy", "dumbbot"):
        twin = Game()
        twin.set_state(game.get_state())
        if not twin.is_game_done:
            twin.play_out(bot, last_year=int(twin.get_current_phase()[1:5]) + 1)
        Game().set_state(twin.get_state())


@given(st.integers(0), st.lists(order_texts, max_size=10))
def test_an_order_that_is_kept_is_one_of_the_legal_list(which, texts):
    game = Game()
    game.set_state(positions()[which % len(positions())])
    legal = {order for own in game.get_all_possible_orders().values() for order in own}
    for text in texts:
        for power in POWERS:
            with contextlib.suppress(InputError):
                game.set_orders(power, [text])
    assert {order for own in game.get_orders().values() for order in own} <= legal
    game.process()
    plays_on(game)


@given(
    states,
    st.dictionaries(
        st.sampled_from(["name", "units", "centers", "retreats"]), anything, max_size=1
    ),
)
def test_a_state_is_refused_or_can_be_played(state, damage):
    game = Game()
    try:
        game.set_state(state | damage)
    except InputError:
        assert game.get_state() == Game().get_state()
    else:
        plays_on(game)


@given(st.randoms(use_true_random=True), phase_names, st.floats(0.5, 1))
def test_a_board_with_a_unit_almost_everywhere_can_be_played(draw, name, share):
    board = {power: [] for power in POWERS}
    owners = draw.sample(POWERS, draw.randint(1, 7))
    for choices in UNITS_IN.values():
        if draw.random() < share:
            board[draw.choice(owners)].append(draw.choice(choices))
    game = Game()
    game.set_state({"name": name, "units": board, "centers": {"FRANCE": ["PAR"]}})
    listed = [order for own in game.get_all_possible_orders().values() for order in own]
    inputs = model_inputs([game])
    candidates = inputs["candidates"][0, : inputs["candidate_counts"][0]]
    vocabulary = order_vocabulary()
    assert sorted(vocabulary[token] for token in candidates) == sorted(set(listed))
    plays_on(game)


@given(st.integers(0), st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=3)), max_size=3))
def test_damaged_protobuf_is_refused_or_can_be_played(which, edits):
    phase = saved_game().phases[which % len(saved_game().phases)]
    variant = load_map().core
    for message in (phase, phase.state):
        data = bytearray(message.SerializeToString(deterministic=True))
        for place, replacement in edits:
            data[place : place + 1] = replacement
        game = _core.Game(variant)
        readers = (
            functools.partial(_core.board_state, variant),
            functools.partial(_core.prev_orders_state, variant),
            game.set_state_bytes,
            game.set_phase_bytes,
        )
        for read in readers:
            with contextlib.suppress(InputError):
                read(bytes(data))
        framed = (PHASE_TAG + length_prefix(len(data)) + bytes(data)) * 2
        with contextlib.suppress(InputError):
            make_batch([_core.trim_game([framed[:which], framed[which:]]) + TARGETS])
        with contextlib.suppress(InputError):
            _core.check_game(variant, framed, True)
        loaded = Game()
        loaded.set_state(game.state())
        plays_on(loaded)
