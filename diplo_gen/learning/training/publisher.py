"""The version folders of a training run. It changes and deletes only those that it wrote."""

import shutil
from pathlib import Path

from diplo_gen.learning.training.plan import Plan
from diplo_gen.learning.training.trainables import Trainable
from diplo_gen.models.model_folders import (
    clear_staging,
    find_versions,
    prune_versions,
    versions_by,
)
from diplo_gen.models.network.export import Exporter, ValueMeaning

_SECONDS_TO_STAGE = 3600  # A younger folder in a shared base path may be another writer's.


class Publisher:
    """Writes the network's present weights, with `meaning` as what its values predict."""

    def __init__(self, plan: Plan, learner: Trainable, meaning: ValueMeaning) -> None:
        self._layout, self._settings, self._id = plan.layout, plan.settings, plan.stored.id
        self._learner, self._exporter = learner, Exporter(learner.network)
        self.meaning = meaning
        is_shared = self._layout.models != self._layout.out / "models"
        clear_staging(self._layout.models, _SECONDS_TO_STAGE if is_shared else 0)
        clear_staging(self._layout.best)

    def next_number(self, version: int) -> int:
        """A server plays the highest, and a number never means two networks."""
        folders = filter(Path.is_dir, (self._layout.models, self._layout.best))
        return 1 + max([version, *(number for it in folders for number in find_versions(it))])

    def has_published(self, version: int) -> bool:
        return version in versions_by(self._layout.models, self._id)

    def publish(self, version: int) -> None:
        models, every = self._layout.models, self._settings.keep_every
        self._export(models / str(version), self._id)
        spare = [it for it in find_versions(models) if every and (it - 1) % every == 0]
        prune_versions(models, self._id, self._settings.keep_versions, spare)

    def keep_as_best(self, version: int) -> None:
        self._layout.best.mkdir(exist_ok=True)
        if version not in versions_by(self._layout.best, self._id):
            self._export(self._layout.best / str(version), self._id)
        prune_versions(self._layout.best, self._id, keep=1)

    def write_candidate(self, version: int) -> Path:
        """For a match."""
        base_path = self._layout.learner / "candidate"
        shutil.rmtree(base_path, ignore_errors=True)
        return self._export(base_path / str(version))

    def _export(self, target: Path, writer: str | None = None) -> Path:
        self._learner.flush()
        return self._exporter.export(target, self.meaning, writer)
