"""Brings a run folder's index and files back into agreement after a crash.

Records are written before they are indexed, and indexed before anyone is told of them. So what
lies past the index's end was never delivered, and only the newest files can be torn.
"""

import logging
import os
import time
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index import Index
from diplo_gen.data.store.item import item_of
from diplo_gen.data.store.layout import game_id_of, records_folder
from diplo_gen.data.store.segments import list_segments, segment_path
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.framing import TornRecordError, damaged_record, read_records
from diplo_gen.protos.game_pb2 import SavedGame

log = logging.getLogger(__name__)


def repair(root: Path, run_id: str, index: Index) -> None:
    """Raises InputError, naming file and offset, for damage that is more than a torn end."""
    is_rebuilding = index.note("totals") is None
    segments = [list_segments(records_folder(root, kind)) for kind in (False, True)]
    if is_rebuilding and any(segments):
        # The files do not say how the two kinds were interleaved, so old offsets must be refused.
        # Microseconds are above any offset that an earlier index can have reached.
        index.totals = index.totals._replace(offset=time.time_ns() // 1000)
        index.set_note("dropped_through", index.totals.offset)
    for is_full_game in (False, True):
        folder = records_folder(root, is_full_game)
        indexed = index.segments(is_full_game)
        for segment in indexed:
            _check_size(segment_path(folder, segment), index, is_full_game, segment == indexed[-1])
        on_disk = list_segments(folder)
        for segment in on_disk:
            path = segment_path(folder, segment)
            if indexed and segment < indexed[0]:
                path.unlink()  # The disk budget had dropped it from the index.
            elif not indexed or segment >= indexed[-1]:
                try:
                    _index_rest(path, run_id, index, is_full_game)
                except InputError as error:
                    is_torn = isinstance(error, TornRecordError) or not is_rebuilding
                    if segment != on_disk[-1] or not is_torn:
                        raise
                    last = index.last_in_segment(is_full_game, segment)
                    os.truncate(path, last.end_position if last else 0)
                    log.warning("removed a torn record from the end of %s", path)
    if is_rebuilding and any(numbers and numbers[0] > 0 for numbers in segments):
        index.forget_games_without_a_start()
    index.set_note("totals", index.totals)
    index.commit()


def _check_size(path: Path, index: Index, is_full_game: bool, is_newest: bool) -> None:
    segment = int(path.stem)
    if not path.exists():
        raise InputError(
            f"{path} is missing; to go on without it, delete the folder's index.sqlite"
        )
    size = path.stat().st_size
    where = "WHERE is_full_game = ? AND segment = ? AND end_position > ?"
    last = index.last_in_segment(is_full_game, segment)
    if last is None or last.end_position <= size:
        return
    lost = list(index.select(where, is_full_game, segment, size))
    # A power cut can take several records from `run`, which does not sync. It can play them again.
    can_be_replaced = len(lost) == 1 or all(entry.game_number is not None for entry in lost)
    if not (is_newest and can_be_replaced):
        raise damaged_record(
            str(path), size, f"the file is cut off, and {len(lost)} records are lost"
        )
    for entry in lost:
        index.forget_lost(entry)
    log.warning("%s is cut off at offset %d; records lost: %d", path, size, len(lost))


def _index_rest(path: Path, run_id: str, index: Index, is_full_game: bool) -> None:
    segment = int(path.stem)
    last = index.last_in_segment(is_full_game, segment)
    with path.open("rb") as file:
        position = file.seek(last.end_position if last else 0)
        for record in read_records(file, str(path), position):
            try:
                game = zlib_to_proto(record.payload, SavedGame)
                if not game.phases:
                    raise InputError("the game has no phases")
            except InputError as error:
                raise damaged_record(str(path), record.position, error) from None
            is_own = game.id == game_id_of(run_id, game.game_number)
            is_repeat = is_full_game and bool(index.entries_of(game.id))
            item = item_of(game, record.payload, game.game_number if is_own else None, is_repeat)
            index.add(item, segment, record.position, record.end)
