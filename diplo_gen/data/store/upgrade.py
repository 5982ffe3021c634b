"""Brings a run folder of an earlier format to the present one. No game is rewritten.

There are two steps, each atomic and each marked in what it changes, so after a kill the next call
does what is left. run.json goes first, since from then on no earlier release writes to the folder.
"""

import contextlib
import dataclasses
import json
import logging
import sqlite3
from pathlib import Path
from typing import Any

from diplo_gen.base.files import read_small_text
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store import format_1, stream_files
from diplo_gen.data.store.failures import opening
from diplo_gen.data.store.index import INDEX_FORMAT, IndexReader, Totals, create_tables, format_of
from diplo_gen.data.store.layout import (
    FORMAT_VERSION,
    INDEX_FILE,
    MANIFEST_FILE,
    RECORDS_FOLDERS,
    Manifest,
    read_manifest,
    write_manifest,
)
from diplo_gen.data.store.lock import locked
from diplo_gen.engine.maps import load_map

log = logging.getLogger(__name__)


def upgrade(folder: Path) -> None:
    """Does nothing if it is no run folder. Raises InputError if it is in use, or is newer."""
    if read_manifest(folder) is not None:
        with opening(folder), locked(folder):
            upgrade_under_lock(folder)


def upgrade_under_lock(folder: Path) -> None:
    if (manifest := read_manifest(folder)) is None:
        return
    path = folder / INDEX_FILE
    with contextlib.closing(sqlite3.connect(path if path.exists() else ":memory:")) as db:
        if format_of(db) < INDEX_FORMAT:
            _upgrade_index(db, manifest)
        if manifest.format_version < FORMAT_VERSION:
            write_manifest(folder, _upgraded(folder, manifest, IndexReader(db)))
            log.info("%s now has format %d, which earlier releases refuse", folder, FORMAT_VERSION)
        db.commit()


def _upgrade_index(db: sqlite3.Connection, manifest: Manifest) -> None:
    """In a transaction that stays open."""
    is_format_1 = not format_of(db)
    create_tables(db)
    notes = {key: json.loads(text) for key, text in db.execute("SELECT key, json FROM notes")}
    if is_format_1:
        notes |= format_1.index_notes(notes)
    notes["handovers"] = _take_handovers(notes.get("consumers", {}))
    notes.pop("quota_ends", None)
    if "throttle" in notes:
        key = "nb_transitions_per_update"
        quota = (manifest.hparams or {}).get(key, HParams.model_fields[key].default)
        notes["throttle"] = _number_quotas(db, notes["throttle"], quota)
    db.execute("DELETE FROM notes")
    db.executemany("INSERT INTO notes VALUES (?, ?)", [(k, json.dumps(notes[k])) for k in notes])


def _take_handovers(consumers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each consumer had its own copy of what its name's earlier shards had committed."""
    handovers: dict[str, Any] = {}
    for fields in consumers.values():
        fields.pop("process_id", None)
        if seen := fields.pop("seen", []):
            layers, resume_phases = handovers.setdefault(fields["reader"][0], ([], {}))
            layers += [layer for layer in seen if layer not in layers]
            resume_phases |= fields.get("resume_phases", {})
    return handovers


def _number_quotas(db: sqlite3.Connection, marks: dict[str, Any], quota: int) -> dict[str, int]:
    """Cuts what had been released, and returns the throttle's counters. A server cuts the rest."""
    done = marks.get("counted_from", 0)
    query = "SELECT offset, running_transitions FROM items WHERE running_transitions <= ?"
    offset = last_end = number = 0
    for offset, total in db.execute(f"{query} ORDER BY offset", (done,)):
        if total - last_end >= quota or last_end < total == done:
            number += 1
            db.execute("INSERT INTO quotas VALUES (?, ?, ?, ?)", (number, offset, total, quota))
            last_end = total
    return {
        "cut": number,
        "released": number,
        "offset": offset,
        "last_end": done,
        "done": done,
        "version_began_at": marks.get("released_at", done),
        "version": marks.get("version", 0),
        "nb_releases": marks.get("nb_releases", 0),
    }


def _upgraded(folder: Path, manifest: Manifest, index: IndexReader) -> Manifest:
    """`manifest` has been read as format 2 means it, and lacks only what the index knows."""
    written = json.loads(read_small_text(folder / MANIFEST_FILE)).get("hparams") or {}
    hparams = manifest.hparams or {}
    before = {key: it for key, it in written.items() if hparams[key] != it}
    if format_1.had_every_seat(hparams):
        before["learner_seats"] = nb_seats = len(load_map(hparams.get("map", "standard")).powers)
        log.warning(
            "from now on the learner of %s has only the seats of its first player; "
            "learner_seats %d gives it all of them again",
            folder,
            nb_seats,
        )
    return dataclasses.replace(
        manifest,
        format_version=FORMAT_VERSION,
        upgraded={
            "from_format": manifest.format_version,
            "last_offset": Totals(*index.note("totals", ())).offset,
            "hparams_before": before,
        },
        stream_files={
            name: _stream_files(index, is_full_game, manifest.num_games)
            for is_full_game, name in RECORDS_FOLDERS.items()
        },
    )


def _stream_files(
    index: IndexReader, is_full_game: bool, num_games: int | None
) -> stream_files.Spans:
    """Format 1 mixed games in one file. It is the stream's only if they all surely are."""
    if index.note("throttle") is None:  # The folder has never been served.
        return []
    others = index.rows(
        "SELECT DISTINCT segment FROM items WHERE is_full_game = ? "
        "AND (game_number IS NULL OR game_number < ?)",
        is_full_game,
        num_games or 0,
    )
    return stream_files.all_but((it for (it,) in others), index.segments(is_full_game).stop)
