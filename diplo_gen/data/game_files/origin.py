"""Who played a game, and from where: what MILA's JSON has no place for, under a key of our own."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.field_mask_pb2 import FieldMask

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.data.targets.values import models_that_played
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.game_pb2 import SavedGame

ORIGIN_KEY = "diplo_gen"
_FIELDS = FieldMask(
    paths="""assigned_powers players learner_powers models seed game_number actor start_strategy
    start_source start_version""".split()
)


def origin_to_json(game: SavedGame) -> dict[str, Any]:
    origin = SavedGame()
    _FIELDS.MergeMessage(game, origin)
    del origin.models[:]
    origin.models.extend(models_that_played(game))
    return json_format.MessageToDict(origin, preserving_proto_field_name=True)


def add_origin(game: SavedGame, given: dict[str, Any]) -> None:
    try:
        own = {key: given[key] for key in _FIELDS.paths if key in given}
        origin = json_format.ParseDict(own, SavedGame(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{ORIGIN_KEY}: {error!s:.200}") from None
    powers = load_map(game.map).powers
    for seats in (
        origin.assigned_powers,
        origin.learner_powers,
        *(it.powers for it in origin.models),
    ):
        seats[:] = [power_named(power, powers) for power in seats]
    if origin.assigned_powers:
        game.ClearField("assigned_powers")
    game.MergeFrom(origin)
