"""A training run's state, and what becomes of each version: published, judged, kept, pruned."""

import logging
import shutil
import statistics
import time
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from diplo_gen.base.files import replace_file
from diplo_gen.config.hparams import HParams, Role, keys_with
from diplo_gen.data.targets.rewards import id_of_reward
from diplo_gen.learning.arena.arena import play_match
from diplo_gen.learning.arena.match import Gate, Match
from diplo_gen.learning.training.checkpoint import Checkpoint, Progress, write_checkpoint
from diplo_gen.learning.training.imitation import imitate
from diplo_gen.learning.training.metrics import Metrics
from diplo_gen.learning.training.networks import make_network, start_network
from diplo_gen.learning.training.plan import SETTINGS_FILE, Plan, find_init, recall_progress
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.embedded_server.model_folders import (
    clear_staging,
    discard_version,
    find_versions,
)
from diplo_gen.models.network.export import Exporter, ValueMeaning

log = logging.getLogger(__name__)

SCORED_GAMES = 100
_UPDATES_WITHOUT_BUDGET = 1000


class Session:
    """Owns the network, the checkpoint and the folder of versions. The learner's loop calls it.

    It goes on from the checkpoint; failing that from the newest version; failing that anew. Judging
    a version blocks for its matches. A crash loses only what came after the last `save`.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._layout, self.settings = plan, plan.layout, plan.settings
        self.progress = plan.checkpoint.progress if plan.checkpoint else Progress()
        self._started = time.monotonic() - self.progress.seconds
        self.metrics = Metrics(self._layout.learner, self.settings.describe_budget())
        self._layout.models.mkdir(parents=True, exist_ok=True)
        for folder in (self._layout.models, self._layout.learner, self._layout.best):
            clear_staging(folder)

        newest = max(find_versions(self._layout.models), default=0)
        seed = plan.hparams.seed or 0
        if plan.checkpoint:
            self._network = plan.checkpoint.network
            network = make_network(self._network, seed)
        elif newest and not self.settings.init:
            network, self._network = start_network(plan, self._layout.models / str(newest), True)
            self.progress = recall_progress(self._layout, newest)
            self._started -= self.progress.seconds
            log.warning(
                "there is no checkpoint, so training goes on from version %d with a new optimiser",
                newest,
            )
        else:
            source = find_init(self.settings.init) if self.settings.init else None
            network, self._network = start_network(plan, source)
            self.progress.version = newest + 1
            if source and not self.settings.initial_temperature:
                # The checkpoint remembers it, since `init` may be gone by a restart.
                found = {"initial_temperature": float(network.temperature)}
                self.settings = self.settings.model_copy(update=found)
                self._plan = replace(plan, given=plan.given | found, settings=self.settings)
        log.info(
            "the learner runs on %s",
            "a GPU" if tf.config.list_logical_devices("GPU") else "the CPU",
        )
        anchor = make_network(self._network, seed) if self.settings.kl_coeff else None
        self.trainer = Trainer(network, self.settings, plan.hparams, anchor)
        self.meaning = _meaning_of(plan.hparams)
        self._exporter = Exporter(network)
        if plan.checkpoint:
            self.trainer.restore(plan.checkpoint.arrays)
        elif self.settings.imitate and not self.progress.nb_updates:
            self.progress.version = newest + 1
            self.metrics.record("imitation", self.progress, imitate(self.trainer, plan))
        if not plan.checkpoint:
            self.trainer.anchor_here()
        if newest > self.progress.version:  # A server would never go back to a lower number.
            self.progress.version = newest + 1
        self.save()
        # Reports tell runs apart by this.
        replace_file(self._layout.learner / SETTINGS_FILE, self.settings.model_dump_json().encode())
        if not (self.settings.gate and self.progress.nb_updates and newest):
            self._publish()

    def save(self) -> None:
        self.progress.seconds = time.monotonic() - self._started
        checkpoint = Checkpoint(
            self.progress, self._plan.given, self.trainer.state(), self._network
        )
        write_checkpoint(self._layout.checkpoint, checkpoint)

    def follow_server(self, gamma: float, reward_fn: str) -> None:
        self.meaning = _meaning_of(self._plan.hparams.replace(gamma=gamma, reward_fn=reward_fn))

    def share_of_budget(self) -> float:
        versions, minutes = self.settings.versions, self.settings.minutes
        if not (versions or minutes):
            return min(1, self.progress.nb_updates / _UPDATES_WITHOUT_BUDGET)
        return max(
            self.progress.nb_updates / versions if versions else 0,
            self.progress.seconds / (60 * minutes) if minutes else 0,
        )

    def is_finished(self) -> bool:
        has_budget = bool(self.settings.versions or self.settings.minutes)
        return self.has_reached_target() or (has_budget and self.share_of_budget() >= 1)

    def has_reached_target(self) -> bool:
        target, best = self.settings.target_score, self.progress.best_score
        return target is not None and best is not None and best >= target

    def judge_version(self) -> None:
        """Publishes it unless the gate says no, and evaluates it if that is due."""
        progress, settings = self.progress, self.settings
        if progress.judged_version == progress.version:
            return
        if not settings.gate or (self._is_due(settings.gate) and self._passes_gate()):
            self._publish()
        if settings.eval_every and self._is_due(settings.eval_every):
            self._evaluate()
        progress.judged_version = progress.version
        self.save()

    def publish_again(self) -> int:
        """The same weights, as the next version. Returns its number."""
        self.progress.version = self.progress.judged_version = self.progress.version + 1
        self.save()
        self._publish()
        return self.progress.version

    def _is_due(self, every: int) -> bool:
        return self.progress.nb_updates % every == 0 or self.is_finished()

    def _publish(self) -> None:
        self._export_once(self._layout.models)
        keep_every = self.settings.keep_every
        versions = sorted(find_versions(self._layout.models).items())
        for version, folder in versions[: -self.settings.keep_versions]:
            if not keep_every or (version - 1) % keep_every:
                discard_version(folder)

    def _passes_gate(self) -> bool:
        version, player = max(find_versions(self._layout.models).items())
        if version == self.progress.version:
            return True
        gate = Gate(self.settings.acceptance_rate)
        match = self._play(f"model:{player}", self.settings.gate_games, gate)
        is_accepted, rate = gate.accepts(match), match.rate
        verdict = "accepted" if is_accepted else "rejected"
        words = self.progress.version, verdict, rate, version, len(match.games)
        log.info("version %d is %s: rate %.3f against version %d in %d games", *words)
        self.metrics.record("gate", self.progress, {"rate": rate, "accepted": is_accepted})
        return is_accepted

    def _evaluate(self) -> None:
        progress, opponent = self.progress, self.settings.eval_opponent
        match = self._play(opponent, self.settings.nb_evaluation_games)
        scores = [game.score for game in match.games]
        progress.recent_scores = (progress.recent_scores + scores)[-SCORED_GAMES:]
        mean, wins = statistics.fmean(progress.recent_scores), match.outcomes()["win"]
        figures = {"score": match.score, "win": wins / len(scores), "recent_score": mean}
        self.metrics.record("evaluation", progress, figures)
        words = progress.version, match.score, opponent, wins, len(scores)
        log.info("version %d scores %.3f against %s, with %d wins in %d games", *words)
        if len(progress.recent_scores) == SCORED_GAMES and mean > (progress.best_score or -1):
            self._export_alone(self._layout.best)
            progress.best_score, progress.best_version = mean, progress.version
            progress.games_to_best = progress.nb_games

    def _play(self, opponent: str, num_games: int, gate: Gate | None = None) -> Match:
        candidate = self._export_alone(self._layout.learner / "candidate")
        hparams = self._plan.hparams
        seed = ((hparams.seed or 0) + (self.progress.version << 32)) % 2**64
        given = hparams.model_dump(include=set(keys_with(Role.MATCH))) | {"seed": seed}
        given["temperature"] = hparams.temperature or 1
        return play_match(f"model:{candidate}", opponent, num_games, given, gate=gate)

    def _export_once(self, base_path: Path) -> Path:
        folder = base_path / str(self.progress.version)
        return folder if folder.exists() else self._exporter.export(folder, self.meaning)

    def _export_alone(self, base_path: Path) -> Path:
        folder = self._export_once(base_path)
        for other in set(find_versions(base_path).values()) - {folder}:
            shutil.rmtree(other)
        return folder


def _meaning_of(hparams: HParams) -> ValueMeaning:
    number = id_of_reward(hparams.reward_fn)
    return ValueMeaning(hparams.gamma, -1 if number is None else number, hparams.penalty_per_phase)
