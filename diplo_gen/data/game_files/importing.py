"""Games of any supported kind into a run folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.checks import check_game
from diplo_gen.data.game_files.identities import digest_of, distinct_id
from diplo_gen.data.game_files.reading import Found, scan_games
from diplo_gen.data.store.item import as_imported, item_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.protos.codecs import proto_to_zlib, zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame

_GAMES_A_COMMIT = 100


@dataclass
class ImportReport:
    nb_imported: int = 0
    nb_already_there: int = 0
    nb_skipped: int = 0  # games that are broken, and files that hold none
    nb_files: int = 0


def import_games(
    paths: Sequence[Path],
    out: Path,
    on_problem: Callable[[InputError], object],
    on_game: Callable[[], object] = lambda: None,
) -> ImportReport:
    """One game at a time. What is broken goes to `on_problem`, and the rest is kept."""
    report = ImportReport()

    def count_file() -> None:
        report.nb_files += 1

    scans = [scan_games(path, count_file, leave_out=out) for path in paths]
    with RunFolder(out) as folder:
        for scan in scans:
            for found in scan:
                try:
                    is_new = _store(folder, found)
                except InputError as error:
                    report.nb_skipped += 1
                    on_problem(error)
                    continue
                report.nb_imported += is_new
                report.nb_already_there += not is_new
                if is_new and report.nb_imported % _GAMES_A_COMMIT == 0:
                    folder.commit()
                on_game()
        if not report.nb_imported + report.nb_already_there:
            raise InputError(f"no game could be imported ({report.nb_skipped} skipped)")
    return report


def _store(folder: RunFolder, found: Found | InputError) -> bool:
    if isinstance(found, InputError):
        raise found
    where, game, payload = found
    try:
        if not game.id or folder.is_own_id(game.id) or folder.has_game(game.id):
            if _is_stored(folder, game):
                return False
            # Another game has this id. Both are kept.
            game.id, payload = distinct_id(game), None
            if folder.has_game(game.id):
                return False
        check_game(game, follows_rules=False)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    folder.append(as_imported(item_of(game, payload or proto_to_zlib(game), game_number=None)))
    return True


def _is_stored(folder: RunFolder, game: SavedGame) -> bool:
    complete = [entry for entry in folder.index.entries_of(game.id) if entry.is_full_game]
    digest = digest_of(game)
    return any(digest_of(zlib_to_proto(folder.read(it), SavedGame)) == digest for it in complete)
