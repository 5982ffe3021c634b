"""The server's real state, services and folder, among simulated workers and a model server."""

import asyncio
import contextlib
from collections import deque
from random import Random
from types import SimpleNamespace

from diplo_gen import as_hparams
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.sizing import choose_sizes
from diplo_gen.play.players.seating import make_seating
from diplo_gen.server.state import ServerState
from diplo_gen.server.stream_service import StreamService

QUOTA, LONGEST_GAME = 600, 15  # transitions; phases


class Versions:
    """What the server uses of `ModelVersions`. A version takes some steps to load, or fails to."""

    has_learner_model = True

    def __init__(self, random):
        self.random, self.listeners = random, []
        self.playing = self.published = 1
        self.awaited = self.refusal = self.bad_version = None
        self.lineage = SimpleNamespace(rollbacks=[])
        self.steps_to_load = random.choice([1, 10, 100])

    def announce(self, version):
        self.awaited = version

    def step(self, world):
        before = self.playing, self.awaited
        if self.published != self.playing and world.chance(self.steps_to_load):
            if self.published < self.playing:
                offset = world.folder.index.totals.offset
                self.lineage.rollbacks.append((self.published + 1, offset))
                world.restart_games()
            self.playing = self.published
        if self.awaited is not None and self.awaited <= self.playing <= self.published:
            self.awaited = None
        if before != (self.playing, self.awaited):
            for listener in self.listeners:
                listener()


class Game:
    def __init__(self, number, length):
        self.number, self.length, self.nb_delivered = number, length, 0
        self.phases = []  # each is its transitions, its version and that version's line


class World:
    def __init__(self, path, seed, **given):
        self.path, self.random = path, Random(seed)
        self.is_cut = self.chance(2)  # Otherwise the model has no values to bootstrap from.
        given |= {"update_phases": 4} if self.is_cut else {}
        self.hparams = as_hparams({"nb_transitions_per_update": QUOTA, "max_nb_years": 3} | given)
        pool = SimpleNamespace(nb_cores=self.random.choice([1, 4, 64]), most_in_flight=4)
        seating = make_seating(self.hparams.players, self.hparams)
        self.sizes = choose_sizes(self.hparams, seating, pool, "stream")
        self.speeds = [self.random.choice([1, 1, 5]) for _ in range(self.sizes.workers)]
        self.in_play = [deque() for _ in self.speeds]
        self.in_flight = deque()
        self.games, self.stored = [], {}  # The second has each offset's game and phases.
        self.versions = Versions(self.random)
        self.resources = contextlib.ExitStack()
        self.connections = set()
        self.start_server()

    def chance(self, once_in):
        return self.random.random() * once_in < 1

    def start_server(self):
        for connection in self.connections:
            connection.cancel()
        self.resources.close()
        self.restart_games()
        self.folder = self.resources.enter_context(RunFolder(self.path))
        self.versions.listeners.clear()
        self.versions.awaited = None
        self.state = ServerState(self.folder, self.hparams, self.versions, self.sizes)
        self.service = StreamService(self.state, steering=None)

    def restart_games(self):
        self.in_flight.clear()
        for game in self.games:
            del game.phases[game.nb_delivered :]

    async def Read(self, request):  # noqa: N802
        """It ends when the server restarts."""
        async with contextlib.aclosing(self.service.Read(request, None)) as replies:
            service = self.service
            while service is self.service:
                following = asyncio.ensure_future(anext(replies))
                self.connections.add(following)
                try:
                    await asyncio.wait([following])
                finally:
                    following.cancel()
                    await asyncio.wait([following])
                    self.connections.discard(following)
                if not following.cancelled():
                    yield following.result()

    async def call(self, name, request):
        while True:
            calling = asyncio.ensure_future(getattr(self.service, name)(request, None))
            self.connections.add(calling)
            await asyncio.wait([calling])
            self.connections.discard(calling)
            if not calling.cancelled():
                return calling.result()

    async def step(self):
        self.versions.step(self)
        if not self.state.throttle.is_holding and len(self.in_flight) < self.sizes.most_in_flight:
            self.play(self.random.choices(self.in_play, self.speeds)[0])
        if self.in_flight and self.chance(3):
            await self.deliver(*self.in_flight.popleft())
        if self.chance(20):
            self.state.settle()
        await asyncio.sleep(0)

    def play(self, games):
        if len(games) < self.sizes.games_per_worker:
            self.games.append(Game(len(self.games), self.random.randint(6, LONGEST_GAME)))
            games.append(self.games[-1])
        game = games.popleft()
        if game.nb_delivered < game.length:
            games.append(game)
        if len(game.phases) < game.length:
            line = len(self.versions.lineage.rollbacks)
            game.phases.append((self.random.randint(4, 7), self.versions.playing, line))
            if len(game.phases) == game.length or (self.is_cut and len(game.phases) % 4 == 0):
                self.in_flight.append((game, len(game.phases)))

    async def deliver(self, game, end):
        if await self.state.accept(self.item_of(game, game.nb_delivered, end)):
            self.stored[self.folder.index.totals.offset] = game, range(game.nb_delivered, end)
            game.nb_delivered = end
            if end == game.length:
                await self.state.accept(self.item_of(game, end, end))
        else:
            del game.phases[game.nb_delivered :]
            self.in_flight = deque(it for it in self.in_flight if it[0] is not game)

    def item_of(self, game, begin, end):
        count = sum(phase[0] for phase in game.phases[begin:end])
        versions = [phase[1] for phase in game.phases[begin:end] or game.phases]
        envelope = str(game.number), game.number, "standard", begin == end, begin, end, count, count
        return Item(*envelope, min(versions), max(versions), "", bytes(7), b"game")

    def is_abandoned(self, phase):
        _, version, line = phase
        return any(version >= first for first, _ in self.versions.lineage.rollbacks[line:])
