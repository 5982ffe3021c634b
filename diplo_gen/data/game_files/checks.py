"""What a game from outside must meet before it is stored."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.engine import _core
from diplo_gen.engine.features import board_state, prev_orders_state
from diplo_gen.engine.maps import OTHER_RULES, Map, load_map, map_names, recorded_map
from diplo_gen.protos.codecs import bytes_to_proto
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.protos.memory_spans import unpack_states

LONGEST_ID = 200
MOST_PHASES = 1000
_MOST_PARSED_BYTES = 200 << 20  # The longest game, as a full record, comes to about two thirds.
_LONGEST_TEXT = 4096  # A player's name may hold a path.
_LARGEST_NUMBER = 1e20
_ROUNDING = 1e-3
_CICEROS_MAPS = {"fva": "standard_france_austria"}


class UnsupportedGameError(InputError):
    """The game may be sound, but it is on a map or under a rule that the engine does not have."""


class NoGameError(InputError):
    """It is not a damaged game, but something else."""


def supported_map(name: str) -> Map:
    spelled = recorded_map(name.strip().lower())
    spelled = _CICEROS_MAPS.get(spelled, spelled)
    if spelled not in map_names():
        raise UnsupportedGameError(f"the map {name!r:.40} is not supported")
    return load_map(spelled)


def check_rules(rules: Iterable[str]) -> None:
    for rule in rules:
        if change := OTHER_RULES.get(rule.upper()):
            raise UnsupportedGameError(f"the rule {rule}, which changes {change}, is not supported")


def parse_game(data: bytes) -> SavedGame:
    """For bytes from outside, of which a few can stand for a great many empty messages."""
    if _core.parsed_size_bound(data, _MOST_PARSED_BYTES) >= _MOST_PARSED_BYTES:
        raise InputError(f"it has more parts than a game of {MOST_PHASES} phases can have")
    return bytes_to_proto(data, SavedGame)


def check_game(game: SavedGame, follows_rules: bool) -> None:
    """Raises InputError with the reason. A game that passes can be made into a batch.

    `follows_rules` also plays each phase, and wants the next one to be what that leads to.
    """
    game_map = supported_map(game.map)
    check_rules(game.rules)
    if game.is_partial_game or game.start_phase_ix or game.first_phase_ix:
        raise InputError("it is a partial game")
    if not 0 < len(game.id) <= LONGEST_ID:
        raise InputError(f"its id should have 1 to {LONGEST_ID} characters")
    if not 0 < len(game.phases) <= MOST_PHASES:
        raise InputError(f"it should have 1 to {MOST_PHASES} phases, not {len(game.phases)}")
    for power in (*game.assigned_powers, *game.learner_powers):
        if power not in game_map.powers:
            raise InputError(
                f"write the power {power!r:.40} as {power_named(power, game_map.powers)}"
            )
    data = game.SerializeToString()
    _core.check_game(game_map.core, data, follows_rules)
    for power in game_map.powers:
        for name, lists in (("rewards", game.rewards), ("returns", game.returns)):
            if power not in lists or len(lists[power].value) != len(game.phases) - 1:
                raise InputError(
                    f"the {name} of {power} should have one entry for each phase played"
                )
    _check_numbers(game)
    _check_texts(game, game_map)
    _check_memories(game)
    if follows_rules:
        _check_features(game)
        _core.decode_batch(game_map.core, [data], 0, None)


def _check_numbers(game: SavedGame) -> None:
    policies = [own for phase in game.phases for own in phase.policy.values()]
    searches = [own for phase in game.phases for own in phase.search.values()]
    settings = game.kwargs.values()
    targets = (*game.rewards.values(), *game.returns.values())
    most = _LARGEST_NUMBER
    kinds: dict[str, tuple[float, float, Sequence[float]]] = {
        "a reward or return": (-most, most, [x for own in targets for x in own.value]),
        "a value": (-most, most, [x for phase in game.phases for x in phase.state_value.values()]),
        "a search's value": (-most, most, [own.value for own in searches]),
        "a log-probability": (-math.inf, _ROUNDING, [x for own in policies for x in own.log_probs]),
        "a draw_prob": (0, 1 + _ROUNDING, [own.draw_prob for own in policies]),
        "a search's probability": (
            0,
            1 + _ROUNDING,
            [it.probability for own in searches for it in own.order_sets],
        ),
        "a temperature or noise": (
            0,
            most,
            [x for own in settings for x in (own.temperature, own.noise)],
        ),
        "a dropout_rate": (0, 1, [own.dropout_rate for own in settings]),
        "a version": (
            0,
            2**63,
            [game.start_version, *(x for it in game.phases for x in it.model_versions.values())],
        ),
    }
    for kind, (low, high, numbers) in kinds.items():
        if wrong := [x for x in numbers if not (low <= x <= high and math.isfinite(x))]:
            reason = f"cannot be {wrong[0]:g}" if math.isfinite(wrong[0]) else "is not finite"
            raise InputError(f"{kind} {reason}")
    for name, number in _real_numbers(game):
        if not math.isfinite(number):
            raise InputError(f"a number in {name} is not finite")


def _real_numbers(message: Message) -> Iterator[tuple[str, float]]:
    """Every one, at any depth, with its field's name."""
    for field in _real_fields(message.DESCRIPTOR):
        value = getattr(message, field.name)
        if isinstance(value, Message) and not message.HasField(field.name):
            continue
        parts = [value] if isinstance(value, float | Message) else value
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            yield from _real_numbers(part) if isinstance(part, Message) else [(field.name, part)]


@functools.cache
def _real_fields(kind: Any) -> list[Any]:
    reals = FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE
    return [
        field
        for field in kind.fields
        if field.type in reals or (field.message_type and _real_fields(field.message_type))
    ]


def _check_texts(game: SavedGame, game_map: Map) -> None:
    """The core has read the orders, the units and the centres."""
    texts = {
        game.id,
        game.done_reason,
        game.reward_fn,
        game.start_source,
        game.actor,
        game.start_strategy,
        *game.rules,
        *game.players,
    }
    for phase in game.phases:
        if recorded_map(phase.state.map or game.map).lower() != game_map.name:
            raise InputError(f"the phase {phase.name:.20} is on another map than its game")
        texts.update((phase.state.note, phase.state.game_id), phase.results, phase.state.rules)
        texts.update(label for own in phase.results.values() for label in own.value)
        texts.update(loc for own in phase.policy.values() for loc in own.locs)
        texts.update(order for own in phase.sampled_orders.values() for order in own.value)
    if max(map(len, texts)) > _LONGEST_TEXT or max(len(game.rules), len(game.players)) > 100:
        raise InputError(
            f"a text has more than {_LONGEST_TEXT} characters, or a list of names more than 100"
        )
    for seats in (game.assigned_powers, game.learner_powers):
        if len(set(seats)) < len(seats):
            raise InputError("a power has more than one seat")


def _check_memories(game: SavedGame) -> None:
    for span in game.memories:
        if not 0 <= span.first_phase_ix <= len(game.phases) - len(unpack_states(span)):
            raise InputError("a memory is of phases that the game does not have")


def _check_features(game: SavedGame) -> None:
    """A full record's arrays must be those of its own positions."""
    for phase in game.phases[:-1]:
        for name, given, make in (
            ("board_state", phase.state.board_state, lambda it: board_state(it.state)),
            ("prev_orders_state", phase.prev_orders_state, prev_orders_state),
        ):
            if given and make(phase).ravel().tolist() != given[:]:
                raise InputError(f"the {name} of {phase.name} is not that of its position")
