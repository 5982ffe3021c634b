"""Starts what training needs, in the order that finds mistakes soonest."""

import contextlib
import fcntl
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from diplo_gen.base.access import Access
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.processes import count_cores
from diplo_gen.client.channel import Channel, LostPlaceError
from diplo_gen.client.game_stream import GameStream
from diplo_gen.client.replay_client import ReplayClient
from diplo_gen.config.hparams import as_hparams
from diplo_gen.data.store.changes import store_hparams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.pools import LocalPool
from diplo_gen.generator.sizing import choose_sizes
from diplo_gen.generator.weights import weights_at
from diplo_gen.learning.training.checkpoint import Progress
from diplo_gen.learning.training.folder import Layout, read_settings
from diplo_gen.learning.training.plan import SERVERS_OWN, Plan, is_learner, make_plan
from diplo_gen.learning.training.upgrade import upgrade
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.tensorflow_setup import prepare_tensorflow
from diplo_gen.play.players.players import ModelPlayer, parse_player
from diplo_gen.play.players.seating import make_seating
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.protos.stream_pb2 import SettingsRequest
from diplo_gen.server.child import ServerChild
from diplo_gen.server.serve import Ports
from diplo_gen.server.steering import settle_for_serving

if TYPE_CHECKING:
    from diplo_gen.learning.training.session import Session

log = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 30.0


class Outcome(NamedTuple):
    progress: Progress
    is_finished: bool
    has_reached_target: bool


class Remote(NamedTuple):
    address: str
    token: str | None
    tls_ca: Path | None = None


def train(layout: Layout, given: Mapping[str, Any], access: Access, ports: Ports) -> Outcome:
    """With a generator and a model server of its own. `layout.out` is their run folder."""

    def plan_and_settle() -> Plan:
        plan = make_plan(layout, given)
        hparams = plan.generator_hparams()
        # A mistake found only once the run has a checkpoint would be remembered with it.
        Starts(hparams)
        choose_sizes(hparams, make_seating(hparams.players, hparams), LocalPool(), "training")
        ports.check(access.host)
        _settle_run_folder(plan)
        return plan

    with _session(layout, plan_and_settle) as session:
        session.judge_version()
        if not session.is_finished():
            hparams = session.plan.generator_hparams()
            with contextlib.closing(ServerChild(layout.out, hparams, access, ports)) as server:
                stream, status = server.ports.addresses(access.host)
                log.info("stream at %s status at %s://%s", stream, access.scheme, status)
                _learn(session, Remote(server.address, access.token), server)
    return _outcome(session)


def train_attached(layout: Layout, given: Mapping[str, Any], remote: Remote) -> Outcome:
    """As the learner of a server that runs already, and whose model server watches the models."""
    with _session(layout, lambda: make_plan(layout, given, _hparams_of(remote))) as session:
        _learn(session, remote, None)
    return _outcome(session)


def _settle_run_folder(plan: Plan) -> None:
    """Its run.json names the learner's seats by a path, which moves with the run."""
    before = read_settings(plan.layout)
    names = as_hparams({"players": before.given.get("players")}).players if before else ()
    with RunFolder(plan.layout.out) as folder:
        if (stored := folder.manifest.hparams) and len(stored["players"]) == len(names):
            seats = zip(names, stored["players"], plan.seated(names), strict=True)
            players = [now if is_learner(parse_player(it)) else then for it, then, now in seats]
            folder.update_manifest(hparams=stored | {"players": players})
        given = plan.generator_hparams().model_dump(exclude_unset=True)
        settled, started_with = settle_for_serving(folder, given)
        store_hparams(folder, settled.model_dump(), "restart", started_with=started_with)
        if not plan.has_trained:
            init = plan.settings.init
            source = BUNDLED.get(init, Path(init)) if init else plan.layout.models
            if weights := weights_at(source):
                folder.record_command(init={ModelPlayer(source.absolute()).name: weights})


def _hparams_of(remote: Remote) -> dict[str, Any]:
    channel = Channel(remote.address, remote.token, remote.tls_ca, _SECONDS_TO_CONNECT)
    with contextlib.closing(channel):
        return dict(json.loads(channel.call(channel.replay.Settings, SettingsRequest()).hparams))


def _outcome(session: "Session") -> Outcome:
    return Outcome(session.progress, session.is_finished(), session.has_reached_target())


@contextlib.contextmanager
def _session(layout: Layout, make: Callable[[], Plan]) -> Iterator["Session"]:
    """Ctrl-C and SIGTERM end the block quietly: all but the update in hand is in the checkpoint."""
    # A new run is planned before it has a folder, so that a mistake leaves nothing behind.
    plan = None if layout.learner.is_dir() else make()
    layout.learner.mkdir(parents=True, exist_ok=True)
    with (layout.learner / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{layout.out} is in use by another diplo-gen train") from None
        upgrade(layout)
        plan = plan or make()
        # The workers and the model server need the other cores.
        prepare_tensorflow("train", max(1, count_cores() // 2))
        from diplo_gen.learning.training.session import Session

        # In the kernel, learning costs over twice as much as play, which then waits for it.
        session = Session(plan, nb_threads=count_cores())
        with contextlib.suppress(KeyboardInterrupt):
            yield session


def _learn(session: "Session", remote: Remote, own: ServerChild | None) -> None:
    from diplo_gen.learning.training.learner import learn

    access: dict[str, Any] = {"token": remote.token, "tls_ca": remote.tls_ca}
    with ReplayClient(remote.address, **access) as replay:
        progress = session.progress
        position = progress.position
        while True:
            try:
                if position is None and progress.offset is not None:
                    position = replay.position_at(progress.offset)
                with (
                    GameStream(remote.address, position=position, **access) as stream,
                    own.watching(stream.close, replay.close) if own else contextlib.nullcontext(),
                ):
                    return learn(session, stream, replay)
            except LostPlaceError as error:
                theirs, ours = _hparams_of(remote), session.plan.hparams
                if changed := [key for key in SERVERS_OWN if theirs[key] != getattr(ours, key)]:
                    raise RunError(
                        f"the server now has another {changed[0]}; run again to follow it"
                    ) from None
                cause = str(error).partition(";")[0]
                if ours.repeatable:
                    raise RunError(f"{cause}, so this repeatable run cannot go on") from None
                log.warning(
                    "%s; training goes on with the games that are played from now on", cause
                )
                position = replay.stats()["position"]
