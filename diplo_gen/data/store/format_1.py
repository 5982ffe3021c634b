"""What the files of format 1 meant, said in the terms of format 2. Nothing here reads or writes.

Both 0e20866 and 5e0ede2 wrote format 1, and the second added keys and tables without saying so.
"""

from typing import Any

# The hparams that 0e20866 did not have, with the values that 5e0ede2 went on with.
_LATER_HPARAMS = {
    "learner_seats": None,
    "backplay_centers": 16,
    "env_constructor": None,
    "search_kl": 0.03,
    "quotas_ahead": 0,
}
LATER_TABLES = {"lineups": "offset, players", "starts": "offset, name, score"}


def manifest_fields(fields: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(fields.get("hparams"), dict):
        return fields
    hparams = _LATER_HPARAMS | fields["hparams"]
    players = hparams.get("players", ["model"])
    if not hparams.get("serving"):
        # 0e20866 had one model and always wrote an adapter. Since then, a written adapter meant it.
        name = "model-2" if hparams.get("adapter") == "auto" else "model-1"
        meant = {"model": name, "search": f"search:{name}"}
        hparams["players"] = [meant.get(player, player) for player in players]
    elif not {"model", "search"} & set(players):
        hparams |= {"serving": None, "serving_folder": None}  # No seat asked that server.
    return fields | {"hparams": hparams}


def had_every_seat(hparams: dict[str, Any]) -> bool:
    """Whether the learner was given other players' seats, which it no longer is."""
    is_open = hparams.get("mode") == "self-play" and not hparams.get("learner_seats")
    return is_open and len(set(hparams.get("players", ()))) > 1


def index_notes(notes: dict[str, Any]) -> dict[str, Any]:
    """Those that change."""
    dropped = dict.fromkeys(("transitions", "games", "all"), notes.get("dropped_through", 0))
    consumers = {
        key: {"reader": [key]} | {name: it for name, it in fields.items() if name != "sent"}
        for key, fields in notes.get("consumers", {}).items()
    }
    return {"dropped_by_kind": dropped | notes.get("dropped_by_kind", {}), "consumers": consumers}
