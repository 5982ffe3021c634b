"""Games and run folders whose figures are known."""

from diplo_gen import Game, SavedGame, proto_to_zlib
from diplo_gen.data.game_files.mila_json import game_from_json
from diplo_gen.data.store.item import item_of
from diplo_gen.data.store.run_folder import RunFolder

HOSTILE = "=1+\"'></script><img src=x onerror=alert(1)>$\\x$ &é/../%s#?"

BATTLE = {
    "GERMANY": {
        "A MUN - BUR": "move success",
        "A RUH S A MUN - BUR": "support success",
        "A KIE S A RUH - HOL": "support failure",
        "A BEL S A RUH": "support failure",
    },
    "FRANCE": {"A BUR H": "hold failure", "A PIC - BEL": "move failure", "A PAR H": "hold success"},
    "ENGLAND": {"A LON - NWY VIA": "move success", "F NTH C A LON - NWY": "convoy success"},
}


def battle():
    """One phase: of its nine orders one is void, and of its three supports one works."""
    game = Game()
    units = {power: [order[:5] for order in own] for power, own in BATTLE.items()}
    game.set_state({"name": "S1902M", "units": units, "centers": game.get_centers()})
    for power, own in BATTLE.items():
        assert game.set_orders(power, list(own)) == []
    played = game.process()
    first = {key: getattr(played, key) for key in ("name", "state", "orders", "results")}
    return game_from_json({"id": "battle", "phases": [first, {"state": game.get_state()}]}, [])


def store(path, games, **hparams):
    """As a run's own games if there are hparams, and otherwise as imported ones."""
    with RunFolder(path) as folder:
        if hparams:
            folder.update_manifest(hparams=hparams)
        for game in games:
            number = game.game_number if hparams else None
            folder.append(item_of(game, proto_to_zlib(game), number))
    return path


def copy_of(game, **changes):
    twin = SavedGame.FromString(game.SerializeToString())
    for name in changes:
        twin.ClearField(name)
    twin.MergeFrom(SavedGame(**changes))
    return twin
