"""Where things are in a run folder, and what its games are called."""

from pathlib import Path

LOCK_FILE = "lock"
HISTORY_FILE = "history.jsonl"
OPPONENTS_FOLDER = "opponents"


def records_folder(root: Path, is_full_game: bool) -> Path:
    return root / ("games" if is_full_game else "partials")


def game_id_of(run_id: str, game_number: int) -> str:
    return f"{run_id}-{game_number:07}"
