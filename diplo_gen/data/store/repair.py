"""Brings a run folder's index and files back into agreement, after a crash or a restore.

Records are written before they are indexed, and indexed before anyone is told of them. So after a
crash, what lies past the index's end was never delivered, and only the newest files can be torn. A
copy that was made of a live folder may also have files of different ages.
"""

import copy
import logging
import os
import time
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.data.store import stream_files
from diplo_gen.data.store.index import STREAM_KINDS, ItemEntry, Selection
from diplo_gen.data.store.index_writer import Index
from diplo_gen.data.store.item import Item, as_imported, item_of
from diplo_gen.data.store.layout import INDEX_FILE, Manifest, game_id_of, records_folder
from diplo_gen.data.store.positions import Epochs
from diplo_gen.data.store.segments import list_segments, read_record, segment_path
from diplo_gen.protos.codecs import proto_to_zlib, zlib_to_proto
from diplo_gen.protos.framing import TornRecordError, damaged_record, read_records
from diplo_gen.protos.game_pb2 import SavedGame

log = logging.getLogger(__name__)


def repair(root: Path, manifest: Manifest, index: Index, epochs: Epochs) -> list[Item]:
    """Returns the partial games to append, so that the stream has every phase once.

    Raises InputError, naming file and offset, for damage that is more than a torn end.
    """
    is_rebuilding = index.note("totals") is None
    segments = [list_segments(records_folder(root, kind)) for kind in (False, True)]
    if is_rebuilding and any(segments):
        # The files do not say how the two kinds were interleaved, so old offsets must be refused.
        # Microseconds are above any offset that an earlier index can have reached.
        index.totals = index.totals._replace(offset=time.time_ns() // 1000)
        index.set_note("dropped_through", index.totals.offset)
        index.set_note("dropped_by_kind", dict.fromkeys(STREAM_KINDS, index.totals.offset))
        log.warning(
            "rebuilding %s; consumers' positions are lost, and replay's priorities are uniform",
            root / INDEX_FILE,
        )
    last_indexed = index.totals.offset
    lost = [
        entry
        for kind in (False, True)
        for entry in _repair_files(root, manifest, index, kind, is_rebuilding)
    ]
    if lost:
        epochs.start_epoch(min(entry.offset for entry in lost))
    if is_rebuilding:
        suspects = index.games_with_gaps()
        if any(numbers != list(range(len(numbers))) for numbers in segments):
            index.forget_games_without_a_start()
    else:
        found = index.entries_between(last_indexed, index.totals.offset, Selection())
        suspects = sorted({entry.game_id for entry in (*lost, *found)})
    index.set_note("totals", index.totals)
    return [item for it in suspects for item in _fill_gaps(root, index, it)]


def _repair_files(
    root: Path, manifest: Manifest, index: Index, is_full_game: bool, is_rebuilding: bool
) -> list[ItemEntry]:
    """Returns the entries whose records are gone."""
    folder, indexed, lost = records_folder(root, is_full_game), index.segments(is_full_game), []
    for segment in indexed:
        path = segment_path(folder, segment)
        lost += _forget_lost(path, index, is_full_game, segment == indexed[-1])
    on_disk = list_segments(folder)
    is_repeatable = (manifest.hparams or {}).get("repeatable")
    for segment in on_disk:
        path = segment_path(folder, segment)
        is_of_stream = stream_files.contains(manifest.stream_spans(is_full_game), segment)
        if indexed and segment < indexed[-1]:
            if is_of_stream and not index.last_in_segment(is_full_game, segment):
                path.unlink()  # The disk budget had dropped it from the index.
        elif is_of_stream and is_repeatable and not is_rebuilding:
            # The files do not say in which order the rest came. It is played again, just the same.
            _cut_to_index(path, index, is_full_game)
        else:
            try:
                _index_rest(path, manifest, index, is_full_game)
            except InputError as error:
                is_torn = isinstance(error, TornRecordError) or not is_rebuilding
                if segment != on_disk[-1] or not is_torn:
                    raise with_way_out(error) from None
                _cut_to_index(path, index, is_full_game)
                log.warning("removed a torn record from the end of %s", path)
    return lost


def _cut_to_index(path: Path, index: Index, is_full_game: bool) -> None:
    last = index.last_in_segment(is_full_game, int(path.stem))
    os.truncate(path, last.end_byte if last else 0)


def with_way_out(damage: InputError) -> InputError:
    return InputError(f"{damage}; to go on without that file, delete it and {INDEX_FILE}")


def _forget_lost(path: Path, index: Index, is_full_game: bool, is_newest: bool) -> list[ItemEntry]:
    segment = int(path.stem)
    last = index.last_in_segment(is_full_game, segment)
    if last is None:
        return []
    if not path.exists():
        raise InputError(
            f"{path} is missing; to go on without it, delete the folder's {INDEX_FILE}"
        )
    size = path.stat().st_size
    if last.end_byte <= size:
        return []
    where = "WHERE is_full_game = ? AND segment = ? AND end_position > ?"
    lost = list(index.select(where, is_full_game, segment, size))
    # A power cut can take several records from `run`, which does not sync. It can play them again.
    can_be_replaced = len(lost) == 1 or all(entry.game_number is not None for entry in lost)
    if not (is_newest and can_be_replaced):
        reason = f"the file is cut off, with the loss of {counted(len(lost), 'record')}"
        raise with_way_out(damaged_record(str(path), size, reason))
    for entry in lost:
        index.forget_lost(entry)
    log.warning("%s is cut off at offset %d; records lost: %d", path, size, len(lost))
    return lost


def _fill_gaps(root: Path, index: Index, game_id: str) -> list[Item]:
    """Cuts a game's missing partial games from the complete one. Without that, it is given up."""
    entries, gaps, reached = index.entries_of(game_id), [], 0
    for entry in sorted(entries, key=lambda entry: entry.begin_phase):
        if entry.begin_phase > reached:
            gaps.append((reached, entry.begin_phase))
        reached = max(reached, entry.end_phase)
    complete = next((entry for entry in entries if entry.is_full_game), None)
    if gaps and complete is None:
        index.abandon(entries[0].game_number)
    if not gaps or complete is None:
        return []
    path = segment_path(records_folder(root, True), complete.segment)
    game = zlib_to_proto(read_record(path, complete.start_byte), SavedGame)
    partials = (_cut_partial(game, begin, end) for begin, end in gaps)
    return [item_of(partial, proto_to_zlib(partial), complete.game_number) for partial in partials]


def _cut_partial(game: SavedGame, begin: int, end: int) -> SavedGame:
    """As a worker's does, it starts from the last movement phase before its new ones."""
    first = next((ix for ix in reversed(range(begin)) if game.phases[ix].name[-1] == "M"), begin)
    partial = copy.deepcopy(game)
    partial.is_partial_game, partial.first_phase_ix, partial.start_phase_ix = (
        True,
        first,
        begin - first,
    )
    if end + 1 < len(game.phases):
        partial.done_reason = ""
    del partial.phases[end + 1 :], partial.phases[:first]
    for numbers in (*partial.rewards.values(), *partial.returns.values()):
        del numbers.value[end:], numbers.value[:first]
    return partial


def _index_rest(path: Path, manifest: Manifest, index: Index, is_full_game: bool) -> None:
    segment = int(path.stem)
    is_of_stream = stream_files.contains(manifest.stream_spans(is_full_game), segment)
    last = index.last_in_segment(is_full_game, segment)
    with path.open("rb") as file:
        start_byte = file.seek(last.end_byte if last else 0)
        for record in read_records(file, str(path), start_byte):
            try:
                game = zlib_to_proto(record.payload, SavedGame)
                if not game.phases:
                    raise InputError("the game has no phases")
            except InputError as error:
                raise damaged_record(str(path), record.start_byte, error) from None
            is_own = game.id == game_id_of(manifest.id, game.game_number)
            is_repeat = is_full_game and bool(index.entries_of(game.id))
            item = item_of(game, record.payload, game.game_number if is_own else None, is_repeat)
            item = item if is_own or is_of_stream else as_imported(item)
            index.add(item, segment, record.start_byte, record.end)
