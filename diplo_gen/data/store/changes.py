"""changes.jsonl: each change of a run's settings, and the offset from which it holds."""

import json
import os
import time
from collections.abc import Mapping
from typing import Any, BinaryIO

from diplo_gen.data.store.layout import CHANGES_FILE
from diplo_gen.data.store.run_folder import RunFolder


def store_hparams(folder: RunFolder, hparams: Mapping[str, Any], by: str, **more: Any) -> None:
    """Makes these the folder's hparams, and records what differs. `more` is for its manifest."""
    now = json.loads(json.dumps(hparams))
    before = now | json.loads(json.dumps(folder.manifest.hparams or {}))
    changed = [key for key in now if before[key] != now[key]]
    if changed and (folder.index.totals.offset or by == "set"):
        change = {
            "offset": folder.index.totals.offset + 1,
            "time": round(time.time(), 3),
            "by": by,
            "hparams": {key: now[key] for key in changed},
            "before": {key: before[key] for key in changed},
        }
        with folder.writing(), (folder.path / CHANGES_FILE).open("a+b") as file:
            # A full disk or a power cut may have torn the last line.
            file.truncate(_end_of_last_line(file))
            file.write(f"{json.dumps(change)}\n".encode())
            file.flush()
            os.fsync(file.fileno())
    folder.update_manifest(hparams=now, **more)


def store_learner_settings(folder: RunFolder, settings: dict[str, Any]) -> None:
    stated = folder.manifest.learner_settings
    if stated[-1:] != [settings]:
        folder.update_manifest(learner_settings=[*stated[:1], settings])


def _end_of_last_line(file: BinaryIO) -> int:
    size = file.seek(0, os.SEEK_END)
    if not size or os.pread(file.fileno(), 1, size - 1) == b"\n":
        return size
    return os.pread(file.fileno(), size, 0).rfind(b"\n") + 1
