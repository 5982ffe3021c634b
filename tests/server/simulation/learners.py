"""The ways in which a learner reads. Each gives the phases of one update, and can be restored."""

import asyncio
import itertools

from diplo_gen.protos import stream_pb2 as pb
from tests.server.simulation.reader import ModelReader
from tests.server.simulation.world import QUOTA


class Style:
    nb_shards = 1

    def __init__(self, world, life):
        self.world, self.id = world, str(life)
        self.readers, self.tasks = [], []

    async def open(self, positions):
        for shard, position in enumerate(positions or [""] * self.nb_shards):
            shard = shard, self.nb_shards
            self.readers.append(ModelReader(self.world, "learner", shard, position, self.id))
            self.tasks.append(self.readers[-1].receiver)
        for reader in self.readers:
            await reader.opened.wait()

    def phases_of(self, item):
        game, phases = self.world.stored[item.offset]
        return [(game, phase_ix) for phase_ix in phases if phase_ix >= item.resume_phase]

    def checkpoint(self):
        return [reader.position for reader in self.readers]

    async def commit(self):
        for reader in self.readers:
            request = pb.CommitRequest(**reader.who, position=reader.position, reader_id=self.id)
            await self.world.call("Commit", request)

    async def new_version(self, version):
        for reader in self.readers:
            await reader.new_version(version)


class WithReadQuota(Style):
    async def gather(self):
        shares = await asyncio.gather(*(reader.read_quota() for reader in self.readers))
        return [phase for share in shares for item in share for phase in self.phases_of(item)]


class InShards(WithReadQuota):
    nb_shards = 3


class AfterAPeek(WithReadQuota):
    async def gather(self):
        return self.phases_of(await self.readers[0].read()) + await super().gather()


class ByHand(Style):
    shares = (1,)  # of a quota, that an update may take

    async def gather(self):
        phases, left = [], QUOTA * self.world.random.choice(self.shares)
        while left > 0:
            item = await self.readers[0].read()
            phases += self.phases_of(item)
            left -= item.nb_transitions
        return phases


class InPart(ByHand):
    shares = (0.3, 0.7, 1)


class FromReplay(Style):
    async def open(self, positions):
        await super().open(positions)
        self.wanted = 0

    async def gather(self):
        while self.world.folder.index.totals.transitions < self.wanted:
            await asyncio.sleep(0)
        self.wanted = self.world.folder.index.totals.transitions + QUOTA
        return []


class ThroughALoader(Style):
    """Each life has its own number of workers, which fetch ahead and are read in turn."""

    async def open(self, places):
        for place in places or ():
            await self.send(place)
        self.nb_shards, self.size = (
            self.world.random.randint(1, 4),
            self.world.random.choice([3, 9]),
        )
        await super().open(None)
        reply = await self.world.call("FindCommits", pb.CommitsRequest(name="learner"))
        self.places = list(reply.commits)
        self.done = 0
        self.batches = [asyncio.Queue(2) for _ in self.readers]
        self.turns = itertools.cycle(range(self.nb_shards))
        self.tasks += map(asyncio.create_task, map(self.work, self.readers, self.batches))

    async def work(self, reader, batches):
        rows = []  # each with the position before its item
        while True:
            before = reader.position
            nb_gathered = sum(game.phases[ix][0] for game, ix, _ in rows)
            item = await reader.read(holds_up_others=True, nb_gathered=nb_gathered)
            rows += [(*phase, before) for phase in self.phases_of(item)]
            while len(rows) >= self.size:
                batch, rows = rows[: self.size], rows[self.size :]
                _, phase_ix, position = rows[0] if rows else (None, 0, reader.position)
                place = pb.CommitRequest(**reader.who, position=position, resume_phase=phase_ix)
                await batches.put(([row[:2] for row in batch], place))

    async def gather(self):
        phases = []
        while sum(game.phases[ix][0] for game, ix in phases) < QUOTA:
            shard = next(self.turns)
            batch, self.places[shard] = await self.batches[shard].get()
            phases += batch
        return phases

    def checkpoint(self):
        return list(self.places)

    async def send(self, place):
        place.reader_id = self.id
        await self.world.call("Commit", place)

    async def commit(self):
        for place in self.places:
            await self.send(place)

    async def new_version(self, version):
        offset = max(self.world.state.consumers.place_of(it.position).offset for it in self.places)
        request = pb.NewVersionRequest(name="learner", version=version, offset=offset)
        await self.world.call("NewVersion", request)
