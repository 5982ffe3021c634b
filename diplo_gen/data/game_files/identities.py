"""What a game is known by, in whichever folder or file it is, and the draws that follow from it.

Users' held-out games depend on every detail here, so none of it may change.
"""

import copy
import hashlib
import re

from diplo_gen.data.game_files.checks import LONGEST_ID
from diplo_gen.protos.game_pb2 import SavedGame

_DIGEST_LENGTH = 12
_LONGEST_STEM = LONGEST_ID - _DIGEST_LENGTH - 1
_NUMBERED = re.compile(r"(.+)-([0-9]+)")
_GROUP = 10  # games, numbered in a row


def digest_of(game: SavedGame) -> str:
    """Of all but its `meaning`, which an earlier release's import of the same file lacks."""
    content = copy.deepcopy(game)
    content.ClearField("meaning")
    return hashlib.sha256(content.SerializeToString(deterministic=True)).hexdigest()


def distinct_id(game: SavedGame) -> str:
    """For a game whose id another has taken. Its identity stays."""
    return f"{game.id[:_LONGEST_STEM]}~{digest_of(game)[:_DIGEST_LENGTH]}"


def identity_of(game_id: str, nb_phases: int, centers: bytes) -> int:
    """Of 63 bits: a hash of the game's group, and its place in that group."""
    stem = game_id[:_LONGEST_STEM].partition("~")[0]
    if numbered := _NUMBERED.fullmatch(stem):
        group, place = divmod(int(numbered[2]), _GROUP)
        return _hash(f"{numbered[1]} {group}") * _GROUP + place
    # Some writers give every game one id, or none.
    return _hash(f"{stem} {nb_phases} {centers.hex()}") * _GROUP


def draw_for(identity: int, key: str) -> float:
    """Uniform in [0, 1). A group's draws are evenly spaced, so a small run splits evenly too."""
    group, place = divmod(identity, _GROUP)
    return (_hash(f"{key} {group}") / 2**56 + place / _GROUP) % 1


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])
