"""The learner: an ordinary consumer of the stream, and a model for your own."""

import itertools
import logging
import random
from collections.abc import Iterable, Iterator

from diplo_gen.base.errors import RunError, VersionError
from diplo_gen.client.game_stream import GameStream, StreamItem
from diplo_gen.client.replay_client import ReplayClient
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.config.repeatable import FREE_KEYS
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.make_batch import make_batch
from diplo_gen.learning.training import diagnosis
from diplo_gen.learning.training.metrics import Means
from diplo_gen.learning.training.session import Session
from diplo_gen.learning.training.trainer import Figures

log = logging.getLogger(__name__)

_REPLAYED_GAMES_A_STEP = 2
_UPDATES_BETWEEN_DIAGNOSES = 25  # One costs about as much as an update.
_MOST_FAILED_VERSIONS = 3  # in a row


def learn(session: Session, stream: GameStream, replay: ReplayClient) -> None:
    """Returns when the budget is spent or the target reached."""
    settings, progress = session.settings, session.progress
    is_repeatable = session.plan.hparams.repeatable
    given = session.plan.stored.given
    stream.log_settings({key: given[key] for key in given if key not in FREE_KEYS})
    for nb_updates in itertools.count():
        # The checkpoint has come first, so a learner that is killed here does all this again.
        session.judge_version()
        stream.log_metrics(session.metrics.take_unsent())
        stream.commit()
        if session.is_finished():
            return
        # Behind a gate the player may not change, and then there is no version to wait for.
        if not settings.gate:
            stream.new_version(progress.version)
        elif nb_updates or is_repeatable:  # There a second call for a quota changes nothing.
            stream.new_version()

        figures, stats = Means(), replay.stats()
        schedule = session.trainer.follow_schedule(session.share_of_budget())
        items: list[StreamItem] = []
        fresh: Iterable[StreamItem] = _read_quota(session, stream)
        if progress.nb_updates % _UPDATES_BETWEEN_DIAGNOSES == 0:
            fresh = list(fresh)
            figures.add(_diagnose(session, fresh))
        batches = _epochs(fresh, items, settings)
        for batch in _with_replay(batches, replay, settings) if stats["nb_games"] else batches:
            figures.add(session.trainer.reinforce(batch))
        if "loss" not in figures.means() or not session.trainer.is_finite():
            raise RunError(
                f"the loss or the weights of version {progress.version + 1} are not finite, so it "
                "is not published; the last checkpoint is sound"
            )

        session.count_update()
        progress.offset, progress.position = stream.offset, stream.position
        progress.nb_transitions += sum(item.nb_transitions for item in items)
        if is_repeatable:  # The server's count includes however far it has played ahead.
            progress.nb_games += sum(bool(item.game.done_reason) for item in items)
        else:
            progress.nb_games = int(replay.stats()["total_games"])
        session.save()
        session.metrics.note_update(progress, figures.means() | schedule)


def _read_quota(session: Session, stream: GameStream) -> Iterator[StreamItem]:
    """A model server may never try a version again, so one that fails gets a new number."""
    nb_failures = 0
    while True:
        try:
            yield from stream.iter_quota()
            return
        except VersionError as error:
            nb_failures += 1
            if nb_failures > _MOST_FAILED_VERSIONS:
                raise
            log.warning("%s; publishing it again under a new number", error)
            stream.new_version(session.publish_again())


def _diagnose(session: Session, items: list[StreamItem]) -> Figures:
    trainer, games = session.trainer, [item.game for item in items]
    # The last minibatch takes in the rest, and so is of another size.
    *minibatches, _ = _minibatches(items, diagnosis.SIGNAL_TRANSITIONS)
    state, seed = trainer.state(), session.progress.version
    figures = (
        diagnosis.scores_by_power(games)
        | diagnosis.signal_share(trainer, map(_in_order, minibatches))
        | diagnosis.critic_errors(trainer.learner, games, session.plan.learner_hparams(), seed)
    )
    trainer.restore(state)  # A user's network may move its own variables whenever it runs.
    return figures


def _epochs(
    fresh: Iterable[StreamItem], seen: list[StreamItem], settings: LearnerSettings
) -> Iterator[Batch]:
    """The first pass learns while the games arrive, and fills `seen`."""
    for items in _minibatches(fresh, settings.minibatch_size):
        seen += items
        yield _in_order(items)
    for _ in range(settings.nb_mini_epochs - 1):
        random.Random(seen[0].offset).shuffle(seen)
        yield from map(_in_order, _minibatches(seen, settings.minibatch_size))


def _in_order(items: list[StreamItem]) -> Batch:
    """With a game's partials next to each other, its returns run on through them."""
    return make_batch(sorted(items, key=lambda item: (item.game_id, item.offset)))


def _minibatches(items: Iterable[StreamItem], size: int) -> Iterator[list[StreamItem]]:
    """A short rest joins the last one, since Adam would take a whole step on it."""
    ready: list[StreamItem] = []
    filling: list[StreamItem] = []
    for item in items:
        filling.append(item)
        if sum(own.nb_transitions for own in filling) >= size:
            if ready:
                yield ready
            ready, filling = filling, []
    yield ready + filling


def _with_replay(
    fresh: Iterable[Batch], replay: ReplayClient, settings: LearnerSettings
) -> Iterator[Batch]:
    odds = settings.experience_replay / (1 - settings.experience_replay)
    phases_owed = 0.0
    for batch in fresh:
        yield batch
        phases_owed += odds * len(batch)
        while phases_owed > 0:
            games = replay.sample(_REPLAYED_GAMES_A_STEP, last_games=settings.replay_window)
            replayed = make_batch(games)
            phases_owed -= max(1, len(replayed))
            yield replayed
