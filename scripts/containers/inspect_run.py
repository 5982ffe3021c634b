"""Runs in the generator's container: `version` prints that, and `stream` checks every phase."""

import sys
from collections import defaultdict

from diplo_gen import GameStream, ReplayClient

ADDRESS = "127.0.0.1:8600"


def check_stream(last_offset: int) -> None:
    delivered, nb_games, players = defaultdict(list), 0, set()
    with GameStream(ADDRESS, name=None, kind="all") as stream:
        for offset in range(1, last_offset + 1):
            item = next(stream)
            game, own = item.game, delivered[item.game_id]
            assert item.offset == offset, f"offset {offset} is missing"
            if item.is_full_game:
                assert own == list(game.phases[:-1]), f"{game.id} differs from its partial games"
                nb_games, own[:] = nb_games + 1, ["complete"]
                players.update(game.players)
            else:
                assert game.first_phase_ix + game.start_phase_ix == len(own), f"{game.id} has a gap"
                own += game.phases[game.start_phase_ix : -1]
    assert nb_games, "no game is complete"
    print(f"the stream is whole: {last_offset} items, {nb_games} games of {sorted(players)}")


with ReplayClient(ADDRESS, connect_timeout=3) as client:
    stats = client.stats()
if sys.argv[1] == "version":
    print(stats["version"])
else:
    with GameStream(ADDRESS, name=None, position=stats["position"]) as end:
        check_stream(end.offset)
