"""The stream's promises, for each way of reading, while servers and learners fail.

SIMULATION_UPDATES=200 is the long check.
"""

import asyncio
import contextlib
import itertools
import os
import statistics
from collections import defaultdict

import grpc
import pytest

from diplo_gen import GameStream, InputError
from diplo_gen.client.channel import Channel
from diplo_gen.data.store import index
from diplo_gen.data.store.replay import Windows
from diplo_gen.generator import sizing
from diplo_gen.generator.throttle import Throttle
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.stream_pb2_grpc import StreamStub
from diplo_gen.server import state, stream_service
from diplo_gen.server.consumers import Consumers, Handover
from diplo_gen.server.freshness import Freshness
from diplo_gen.server.readings import Readings
from tests.server.servers import Server
from tests.server.simulation import learners
from tests.server.simulation.reader import ModelReader
from tests.server.simulation.world import QUOTA, World

pytestmark = pytest.mark.slow

NB_UPDATES = int(os.environ.get("SIMULATION_UPDATES", "40"))
NB_SEEDS = 2 if NB_UPDATES <= 40 else 12
STEPS_BETWEEN_FAULTS = 1500
LONGEST_WAIT = 6000  # steps that a learner may go without an update
STYLES = [
    learners.WithReadQuota,
    learners.InShards,
    learners.AfterAPeek,
    learners.ByHand,
    learners.InPart,
    learners.FromReplay,
    learners.ThroughALoader,
]


@pytest.fixture(autouse=True)
def _no_clock(monkeypatch):
    monkeypatch.setattr(state, "_SECONDS_TO_GATHER", 0)
    monkeypatch.setattr(stream_service, "_SECONDS_OF_BURST", 0)
    monkeypatch.setattr(stream_service, "_SECONDS_TO_LEAVE", 0)


class Simulation:
    """The learner `says` "its number", "no number" or "nothing" of each version."""

    def __init__(self, world, style, says, has_faults):
        self.world, self.style, self.says, self.has_faults = world, style, says, has_faults
        self.learnt = []  # the phases in the learner's weights
        self.checkpoints = [(0, 1, None)]  # each is how many those were, its version and its places
        self.lags, self.nb_updates, self.most_read = [], 0, 0
        self.lives = itertools.count()

    async def live(self, reading):
        versions = self.world.versions
        nb_learnt, version, places = self.checkpoints[-1]
        del self.learnt[nb_learnt:]
        versions.published = version
        await reading.open(places)
        self.checkpoints[-1] = nb_learnt, version, reading.checkpoint()
        while versions.playing > version:
            await asyncio.sleep(0)
        while True:
            phases = await reading.gather()
            self.learnt += phases
            self.most_read = max(
                self.most_read, sum(game.phases[ix][0] for game, ix in self.learnt)
            )
            self.lags += [version - game.phases[ix][1] for game, ix in phases]
            for _ in range(self.world.random.choice([0, 0, 200])):
                await asyncio.sleep(0)
            version += 1
            self.checkpoints.append((len(self.learnt), version, reading.checkpoint()))
            versions.published = version
            await reading.commit()
            if self.says != "nothing":
                await reading.new_version(version if self.says == "its number" else None)
            self.nb_updates += 1

    async def run_a_life(self):
        world, reading = self.world, self.style(self.world, next(self.lives))
        reading.tasks.append(asyncio.create_task(self.live(reading)))
        waited, nb_updates = 0, self.nb_updates
        try:
            while self.nb_updates < NB_UPDATES and not (
                self.has_faults and world.chance(STEPS_BETWEEN_FAULTS)
            ):
                await world.step()
                for task in reading.tasks:
                    assert not task.done(), task.exception()
                waited = 0 if self.nb_updates > nb_updates else waited + 1
                assert waited < LONGEST_WAIT, ("it hangs", world.state.throttle.counters)
                if self.nb_updates > nb_updates:
                    nb_updates = self.nb_updates
                    await self.check()
                if self.has_faults and world.chance(STEPS_BETWEEN_FAULTS):
                    world.start_server()
        finally:
            for task in reading.tasks:
                task.cancel()
            await asyncio.wait(reading.tasks)
            for _ in range(10):  # Their connections close.
                await asyncio.sleep(0)

    async def run(self):
        with self.world.resources:
            while self.nb_updates < NB_UPDATES:
                await self.run_a_life()
                if self.world.chance(2):  # The newest checkpoints have diverged.
                    del self.checkpoints[max(1, len(self.checkpoints) - 3) :]
        return self

    async def check(self):
        self.check_the_inequality()
        self.check_each_phase_once()
        self.check_nothing_abandoned_is_fresh()
        await self.check_a_second_reader_is_refused()

    def check_the_inequality(self):
        world, ahead = self.world, self.world.hparams.quotas_ahead
        world.state.settle()
        stored = world.folder.index.note("throttle")
        is_held = stored["cut"] - stored["released"] > ahead
        is_held |= world.state.throttle.disk_holder is not None
        assert world.state.throttle.is_holding == is_held, "the counters do not decide"
        if self.style is not learners.FromReplay and not self.has_faults:
            assert stored["total"] - self.most_read < (3.5 + ahead) * QUOTA, "a backlog grows"

    def check_each_phase_once(self):
        by_game = defaultdict(list)
        for game, phase_ix in self.learnt:
            by_game[game].append(phase_ix)
        assert all(it == list(range(len(it))) for it in by_game.values()), "not exactly once"
        # Whole games may be lost too. Shards get on unevenly, so only older items are due.
        nb_due = len(self.learnt) // 2 - QUOTA
        for game, phases in self.world.stored.values():
            if (nb_due := nb_due - len(phases)) < 0:
                break
            assert len(by_game[game]) >= phases.stop, "not exactly once"

    def check_nothing_abandoned_is_fresh(self):
        world, versions = self.world, self.world.versions
        ranks = Windows(world.folder).ranks(0, 3, versions.playing, versions.lineage.rollbacks)
        for rank in ranks:
            game = world.games[world.folder.index.entry_of_rank(rank).game_number]
            assert not any(map(world.is_abandoned, game.phases)), "an abandoned game is fresh"

    async def check_a_second_reader_is_refused(self):
        world = self.world
        if world.state.readings:
            end = world.folder.epochs.position_of(world.folder.committed.offset)
            with contextlib.suppress(InputError):
                await world.service.Commit(pb.CommitRequest(name="learner", position=end), None)
                pytest.fail("a second reader has moved the learner's place")


def simulate(path, style, seed, says="its number", has_faults=True, **hparams):
    async def run():
        return await Simulation(World(path, seed, **hparams), style, says, has_faults).run()

    return asyncio.run(run())


def check_freshness(path, seed, style=learners.WithReadQuota):
    lags = simulate(path, style, seed, has_faults=False).lags
    assert statistics.fmean(lags) <= 2 and max(lags) <= 4, "the decisions are old"  # noqa: PT018


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("seed", range(NB_SEEDS))
def test_the_promises_hold_through_kills_restores_and_rollbacks(tmp_path, style, seed):
    says = ["its number", "no number", "nothing"][(seed + STYLES.index(style)) % 3]
    run = simulate(tmp_path, style, 100 * STYLES.index(style) + seed, says, quotas_ahead=seed % 2)
    assert next(run.lives) > 1


@pytest.mark.parametrize("seed", range(4))
def test_by_default_decisions_are_at_most_2_versions_old_on_average_and_4_at_worst(tmp_path, seed):
    check_freshness(tmp_path, seed, [learners.WithReadQuota, learners.ByHand][seed % 2])


@pytest.mark.parametrize(("lag", "ahead"), [(0, 0), (1, 1), (2, 1)])
def test_max_policy_lag_bounds_what_the_learner_reads(tmp_path, lag, ahead):
    hparams = {"max_policy_lag": lag, "quotas_ahead": ahead}
    assert max(simulate(tmp_path, STYLES[0], lag, has_faults=False, **hparams).lags) == lag


@pytest.mark.parametrize("style", [learners.InShards, learners.ThroughALoader])
def test_a_learner_that_commits_once_a_version_goes_on_within_any_disk_budget(tmp_path, style):
    run = simulate(tmp_path, style, 1, has_faults=False, max_disk_gb=1e-6)
    assert run.world.state.budget.dropped_through


def with_a_loader(path, seed):
    simulate(path, learners.ThroughALoader, seed)


MUTANTS = {
    "the counters do not decide": (
        with_a_loader,
        [(Throttle, "is_holding", property(lambda self: self.pending >= 3 * self.quota))],
    ),
    "not exactly once": (with_a_loader, [(Consumers, "handover_of", lambda *_: Handover([], {}))]),
    "a second reader has moved": (with_a_loader, [(Readings, "rival_of", lambda *_: None)]),
    "it hangs": (with_a_loader, [(Throttle, "top_up", lambda self: None)]),
    "the decisions are old": (
        check_freshness,
        [(sizing, "_UNDELIVERED_QUOTAS", 12), (Freshness, "admit", lambda *_: True)],
    ),
    "an abandoned game is fresh": (with_a_loader, [(index, "_IS_OF_ABANDONED_GAME", "(? = '')")]),
}


@pytest.mark.parametrize("symptom", MUTANTS)
def test_the_simulation_catches_a_server_that_breaks_a_promise(tmp_path, monkeypatch, symptom):
    check, changes = MUTANTS[symptom]
    for change in changes:
        monkeypatch.setattr(*change)
    with pytest.raises((AssertionError, pytest.fail.Exception), match=symptom):  # noqa: PT012
        for seed in range(5):
            check(tmp_path / str(seed), seed)


SCRIPT = ["read", "read_quota", "new_version", "new_version", "read", "new_version", "read_quota"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("run"), nb_transitions_per_update=300, quotas_ahead=4
    ) as running:
        running.wait_until_paused()
        yield running


@pytest.mark.parametrize("shard", [(0, 1), (1, 2)])
def test_the_model_of_a_reader_reads_and_says_what_the_real_client_does(server, monkeypatch, shard):
    """Neither one's calls reach the server, so both find the same stream, and then the hold."""
    real, modelled = [], []

    def summary(result):
        items = result if isinstance(result, list) else [result] if result else []
        return [item.offset for item in items]

    class Link:
        async def call(self, name, request):
            modelled.append(request)
            if getattr(request, "is_starved", False):
                raise EOFError

    async def run_model():
        async with grpc.aio.insecure_channel(server.address) as channel:
            Link.Read = staticmethod(StreamStub(channel).Read)
            reader = ModelReader(Link(), "", shard)
            await reader.opened.wait()
            with contextlib.suppress(EOFError):
                for step in itertools.chain(SCRIPT, itertools.repeat("read")):
                    modelled.append(summary(await getattr(reader, step)()))
            reader.receiver.cancel()

    def record(channel, method, request):
        real.append(request)
        if getattr(request, "is_starved", False):
            raise EOFError

    asyncio.run(run_model())
    monkeypatch.setattr(Channel, "call", record)
    monkeypatch.setattr(Channel, "post", record)
    with GameStream(server.address, None, shard=shard) as stream, pytest.raises(EOFError):  # noqa: PT012
        for step in itertools.chain(SCRIPT, itertools.repeat("read")):
            real.append(summary(getattr(stream, step)()))
    assert real == modelled
    assert len(real) > 15
