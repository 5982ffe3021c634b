"""Who sits down to one game, and who answers for the models among them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

from diplo_gen.inference.adapter import Evaluator
from diplo_gen.inference.batcher import Batcher
from diplo_gen.inference.client import Endpoint
from diplo_gen.selfplay.past_versions import PastVersions
from diplo_gen.selfplay.players import ModelPlayer
from diplo_gen.selfplay.seating import game_random
from diplo_gen.selfplay.table import Table, Ticket


def line_up(
    table: Table, ticket: Ticket, batchers: Mapping[Endpoint, Batcher], recorded: Sequence[str]
) -> tuple[Table, Mapping[Endpoint, Evaluator]]:
    """The table of this game. One that is being taken over keeps its `recorded` players."""
    league = table.league
    if league is None:
        return table, batchers
    opponent = table.past_versions
    past = cast(PastVersions, batchers[opponent]) if opponent else None
    if recorded:
        players = league.recall(recorded)
    else:
        random = game_random(table.seed, ticket.draw_key, "league")
        players = league.draw(random, past.versions if past else ())

    endpoints = list(table.endpoints)
    models: dict[Endpoint, Evaluator] = dict(batchers)
    for seat in league.seats:
        player = players[seat]
        if not isinstance(player, ModelPlayer):
            endpoints[seat] = None
        elif past and opponent and player.version is not None:
            endpoints[seat] = pinned = opponent._replace(version=player.version)
            models[pinned] = past.at(player.version)
        else:
            endpoints[seat] = endpoints[0]
    return dataclasses.replace(table, players=players, endpoints=tuple(endpoints)), models
