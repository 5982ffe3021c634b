"""changes.jsonl: each change of a run's settings, and the offset from which it holds."""

import json
import os
import time
from collections.abc import Mapping
from typing import Any

from diplo_gen.data.store.layout import CHANGES_FILE
from diplo_gen.data.store.run_folder import RunFolder


def store_hparams(folder: RunFolder, hparams: Mapping[str, Any], by: str, **more: Any) -> None:
    """Makes these the folder's hparams, and records what differs. `more` is for its manifest."""
    before, now = folder.manifest.hparams or {}, json.loads(json.dumps(hparams))
    before = json.loads(json.dumps(before))
    changed = [key for key in now if before.get(key, now[key]) != now[key]]
    if changed and (folder.index.totals.offset or by == "set"):
        change = {
            "offset": folder.index.totals.offset + 1,
            "time": round(time.time(), 3),
            "by": by,
            "hparams": {key: now[key] for key in changed},
            "before": {key: before[key] for key in changed},
        }
        with folder.writing(), (folder.path / CHANGES_FILE).open("a", encoding="ascii") as file:
            file.write(json.dumps(change) + "\n")
            file.flush()
            os.fsync(file.fileno())
    folder.update_manifest(hparams=now, **more)
