"""Making and looking at saved games."""

import asyncio
import contextlib
import gzip
import json

from diplo_gen import Game, SavedGame, State, generate_trajectory, zlib_to_proto

POWERS = ["AUSTRIA", "ENGLAND", "FRANCE", "GERMANY", "ITALY", "RUSSIA", "TURKEY"]


def play(players="random", reward_fn=None, advantage_fn=None, hparams=None, **options):
    hparams = {"seed": 1, "max_nb_years": 4} | (hparams or {})
    players = [players] if not isinstance(players, list) else players
    coroutine = generate_trajectory(players, reward_fn, advantage_fn, hparams=hparams, **options)
    return run(coroutine)


def run(coroutine):
    """Not asyncio.run, which before Python 3.11.8 formats the whole result as text."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(coroutine)


def lists(field):
    """A proto map of lists as a dict."""
    return {key: list(entry.value) for key, entry in field.items()}


def tidy(by_key):
    """Sorted, and without the empty."""
    return {key: sorted(values) for key, values in by_key.items() if values}


def state_dict(state):
    units, retreats = lists(state.units), lists(state.retreats)
    return {
        "name": state.name,
        "units": units,
        "centers": lists(state.centers),
        "retreats": {
            p: {u[1:]: retreats[u[1:]] for u in own if u[0] == "*"} for p, own in units.items()
        },
    }


def state_bytes(name, units, centers):
    state = State(name=name)
    for field, by_power in ((state.units, units), (state.centers, centers)):
        for power, own in by_power.items():
            field[power].value.extend(own)
    return state.SerializeToString()


def position_of(state):
    """Of a state as a dict, to compare."""
    return state["name"], tidy(state["units"]), tidy(state["centers"])


def replay(saved):
    """Yields each played phase with a Game in its position, and checks that the orders lead on."""
    game = Game(saved.map)
    game.set_state(state_dict(saved.phases[0].state))
    for phase, following in zip(saved.phases, saved.phases[1:], strict=False):
        yield phase, game
        for power, orders in lists(phase.orders).items():
            assert game.set_orders(power, orders) == []
        game.process()
        assert position_of(game.get_state()) == position_of(state_dict(following.state))


def count_transitions(saved, powers=POWERS):
    played = saved.phases[saved.start_phase_ix : -1]
    return sum(bool(o.value) for phase in played for p, o in phase.orders.items() if p in powers)


def without_ids(saved):
    saved = SavedGame.FromString(saved.SerializeToString())
    saved.id = ""
    for phase in saved.phases:
        phase.state.game_id = ""
    return saved


def by_number(games):
    return {game.game_number: without_ids(game) for game in games}


def check_delivery(messages):
    """Each complete game's partials hold each of its phases once. Returns the complete games."""
    partials, complete = {}, {}
    for message in messages:
        assert message.id not in complete
        own = partials.setdefault(message.id, [])
        if message.is_partial_game:
            assert message.first_phase_ix + message.start_phase_ix == len(own)
            own.extend(message.phases[message.start_phase_ix : -1])
        else:
            assert own == list(message.phases[:-1])
            complete[message.id] = message
    return list(complete.values())


def dipnet_games(reference_data):
    paths = sorted(reference_data.glob("dipnet/*/*.pb.zlib"))
    assert len(paths) == 9
    return {p.name.split(".")[0]: zlib_to_proto(p.read_bytes(), SavedGame) for p in paths}


def read_json(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file] if ".jsonl" in path.suffixes else json.load(file)
