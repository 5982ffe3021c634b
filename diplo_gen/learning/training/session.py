"""A training run's state, and what becomes of each version: published, judged, kept."""

import contextlib
import logging
import statistics
import time
from dataclasses import replace
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.config.hparams import Role, keys_with
from diplo_gen.learning.arena.arena import play_match
from diplo_gen.learning.arena.match import Gate, Match
from diplo_gen.learning.training.checkpoint import Checkpoint, Progress, write_checkpoint
from diplo_gen.learning.training.folder import recall_progress, write_settings
from diplo_gen.learning.training.imitation import imitate
from diplo_gen.learning.training.metrics import Metrics
from diplo_gen.learning.training.networks import make_network, start_network
from diplo_gen.learning.training.plan import Plan, find_init
from diplo_gen.learning.training.publisher import Publisher
from diplo_gen.learning.training.returns import meaning_of
from diplo_gen.learning.training.trainables import trainable_of
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.model_folders import find_versions, versions_by
from diplo_gen.models.network.export import read_meaning

log = logging.getLogger(__name__)

SCORED_GAMES = 100
_UPDATES_WITHOUT_BUDGET = 1000


class Session:
    """Owns the network, the checkpoint and the folder of versions. The learner's loop calls it.

    It goes on from the checkpoint; failing that from `init` or the newest version; failing that
    anew. Judging a version blocks for its matches. A crash loses what came after the last `save`.
    """

    def __init__(self, plan: Plan, nb_threads: int = 1) -> None:
        plan.layout.models.mkdir(parents=True, exist_ok=True)
        checkpoint, source, seed = plan.checkpoint, _find_source(plan), plan.hparams.seed or 0
        if checkpoint:
            self.progress, self._network = checkpoint.progress, checkpoint.network
            network = make_network(self._network, seed)
        else:
            keeps_kind = plan.has_trained or not plan.settings.init
            network, self._network = start_network(plan, source, keeps_kind)
            plan = _with_first_temperature(plan, float(network.temperature))
            self.progress = Progress()
            if source and plan.has_trained:
                self.progress = recall_progress(plan.layout, int(source.name))
                self.progress.adopted_version = self.progress.version
        self.plan, self._layout, self.settings = plan, plan.layout, plan.settings
        self._started = time.monotonic() - self.progress.seconds
        self.metrics = Metrics(self._layout, self.settings.describe_budget())
        learner, anchor = trainable_of(network, nb_threads), None
        log.info("the learner runs on %s", learner.device)
        if self.settings.kl_coeff:
            anchor = trainable_of(make_network(self._network, seed), nb_threads)
        self.trainer = Trainer(learner, self.settings, plan.hparams, anchor)
        self._publisher = Publisher(plan, learner, meaning_of(plan.hparams))
        if checkpoint:
            self.trainer.restore(checkpoint.arrays)
        else:
            if not plan.has_trained:
                self._begin(source)
            self.trainer.anchor_here()
        self._judge_against(self.settings.eval_opponent)
        write_settings(self._layout, plan.stored)
        self.save()
        has_player = bool(find_versions(self._layout.models))
        if not (self.settings.gate and self.progress.nb_updates and has_player):
            self._publish()

    def save(self) -> None:
        self.progress.seconds = time.monotonic() - self._started
        checkpoint = Checkpoint(self.progress, self.trainer.state(), self._network)
        write_checkpoint(self._layout.checkpoint, checkpoint)

    def count_update(self) -> None:
        """The weights are now those of a new version."""
        self.progress.nb_updates += 1
        self._take_next_number()
        self._publisher.meaning = meaning_of(self.plan.hparams)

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
        self._take_next_number()
        self.progress.judged_version = self.progress.version
        self.save()
        self._publish()
        return self.progress.version

    def _begin(self, source: Path | None) -> None:
        """Makes the first version: the one in play, if the run starts from that as it is."""
        settings, temperature = self.settings, self.trainer.learner.network.temperature
        is_in_play = not (settings.init or settings.imitate or settings.network)
        is_in_play &= settings.initial_temperature == float(temperature)
        if source and is_in_play:
            self.progress.version = self.progress.adopted_version = int(source.name)
        else:
            self.progress.version = self._publisher.next_number(0)
        temperature.assign(settings.initial_temperature)
        if source:
            with contextlib.suppress(InputError):  # One that declares nothing means the run's.
                self._publisher.meaning = read_meaning(source)
        if settings.imitate:
            # Imitation's gradients are long and steady, and a natural gradient would creep on them.
            with_adam = settings.model_copy(update={"optimizer": "adam"})
            imitator = Trainer(self.trainer.learner, with_adam, self.plan.hparams)
            self.metrics.record("imitation", self.progress, imitate(imitator, self.plan))

    def _judge_against(self, opponent: str) -> None:
        progress = self.progress
        if progress.opponent not in (None, opponent):
            log.info("scores against %s no longer count for the best version", progress.opponent)
            progress.recent_scores = []
            progress.best_score = progress.best_version = progress.games_to_best = None
        progress.opponent = opponent

    def _take_next_number(self) -> None:
        self.progress.version = self._publisher.next_number(self.progress.version)

    def _is_due(self, every: int) -> bool:
        return self.progress.nb_updates % every == 0 or self.is_finished()

    def _is_in_play(self) -> bool:
        version = self.progress.version
        is_ours = version == self.progress.adopted_version or self._publisher.has_published(version)
        return is_ours and version == max(find_versions(self._layout.models), default=None)

    def _publish(self) -> None:
        if self._is_in_play():
            return
        if max(find_versions(self._layout.models), default=-1) >= self.progress.version:
            self._take_next_number()
            self.save()
        self._publisher.publish(self.progress.version)

    def _passes_gate(self) -> bool:
        if self._is_in_play():
            return True
        version, player = max(find_versions(self._layout.models).items())
        gate = Gate(self.settings.acceptance_rate)
        match = self._play(self.plan.match_name(player), self.settings.gate_games, gate)
        is_accepted, rate = gate.accepts(match), match.rate
        verdict = "accepted" if is_accepted else "rejected"
        words = self.progress.version, verdict, rate, version, counted(len(match.games), "game")
        log.info("version %d is %s: rate %.3f against version %d in %s", *words)
        self.metrics.record("gate", self.progress, {"rate": rate, "accepted": is_accepted})
        return is_accepted

    def _evaluate(self) -> None:
        progress = self.progress
        match = self._play(self.settings.eval_opponent, self.settings.nb_evaluation_games)
        scores, opponent = [game.score for game in match.games], match.players[1]
        # Earlier versions' games only make up for too few of its own.
        progress.recent_scores = (progress.recent_scores + scores)[
            -max(SCORED_GAMES, len(scores)) :
        ]
        mean, wins = statistics.fmean(progress.recent_scores), match.outcomes()["win"]
        figures = {"score": match.score, "win": wins / len(scores), "recent_score": mean}
        self.metrics.record("evaluation", progress, figures, opponent=opponent)
        words = (
            progress.version,
            match.score,
            opponent,
            counted(wins, "win"),
            counted(len(scores), "game"),
        )
        log.info("version %d scores %.3f against %s, with %s in %s", *words)
        is_better = progress.best_score is None or mean > progress.best_score
        if len(progress.recent_scores) >= SCORED_GAMES and is_better:
            self._publisher.keep_as_best(progress.version)
            progress.best_score, progress.best_version = mean, progress.version
            progress.games_to_best = progress.nb_games

    def _play(self, opponent: str, num_games: int, gate: Gate | None = None) -> Match:
        candidate = self._publisher.write_candidate(self.progress.version)
        hparams = self.plan.hparams
        seed = ((hparams.seed or 0) + (self.progress.version << 32)) % 2**64
        given = hparams.model_dump(include=set(keys_with(Role.MATCH))) | {"seed": seed}
        given["temperature"] = hparams.temperature or 1
        return play_match(self.plan.match_name(candidate), opponent, num_games, given, gate=gate)


def _find_source(plan: Plan) -> Path | None:
    """The version folder that a run without a checkpoint takes its weights from."""
    if plan.checkpoint:
        return None
    if plan.settings.init and not plan.has_trained:
        return find_init(plan.settings.init)
    own = versions_by(plan.layout.models, plan.stored.id) if plan.has_trained else None
    if not (versions := own or find_versions(plan.layout.models)):
        if plan.has_trained:
            raise InputError(
                f"{plan.layout.out} has lost its checkpoint, and {plan.layout.models} has no "
                "version to go on from; choose another folder"
            )
        return None
    number, folder = max(versions.items())
    if plan.has_trained:
        log.warning(
            "there is no checkpoint, so training goes on from version %d with a new optimiser",
            number,
        )
    else:
        log.info("training starts from version %d in %s", number, plan.layout.models)
    return folder


def _with_first_temperature(plan: Plan, own: float) -> Plan:
    """The schedule starts from the network's own, unless it is given. That is kept as a setting."""
    if plan.settings.initial_temperature or plan.has_trained:
        return plan
    found = {"initial_temperature": own}
    stored = plan.stored._replace(given=plan.stored.given | found)
    return replace(plan, stored=stored, settings=plan.settings.model_copy(update=found))
