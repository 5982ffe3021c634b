"""A model of `GameStream` that needs no threads. A test checks it against the real one."""

import asyncio

from diplo_gen.protos import stream_pb2 as pb


class ModelReader:
    """`link.Read(request)` gives replies, and `link.call(name, request)` is any other call."""

    def __init__(self, link, name="learner", shard=(0, 1), position="", reader_id="one"):
        self.link = link
        self.who = {"name": name, "shard": pb.Shard(index=shard[0], count=shard[1])}
        self.request = pb.ReadRequest(**self.who, position=position, reader_id=reader_id)
        self.inbox = asyncio.Queue(8)
        self.began = self.end = None
        self.has_read = self.is_reading = self.has_updated = False
        self.opened = asyncio.Event()
        self.receiver = asyncio.create_task(self.receive())

    async def receive(self):
        while True:  # Each turn is a connection.
            async for reply in self.link.Read(self.request):
                if reply.run_id:
                    await self.note_start(reply)
                    continue
                end = reply.quota_end if reply.HasField("quota_end") else None
                arrivals = [(item, None) for item in reply.items[:-1]]
                if reply.items or end or reply.is_held:
                    arrivals.append((reply.items[-1] if reply.items else None, end))
                if reply.items or end:
                    self.request.position = reply.quota_end.position or reply.items[-1].position
                for arrival in arrivals:
                    await self.inbox.put(arrival)

    async def note_start(self, reply):
        if self.has_read:
            await self.progress(self.offset)
        if not self.opened.is_set():
            self.request.run_id, self.request.position = reply.run_id, reply.start_position
            self.offset, self.position = reply.start_offset, reply.start_position
            self.began = self.total = reply.start_transitions
            self.opened.set()

    def move_to(self, place):
        self.offset, self.position = place.offset, place.position
        self.total, self.has_read = place.total_transitions, True

    async def take(self):
        self.is_reading = True
        item, end = await self.inbox.get()
        if item:
            self.move_to(item)
        if end and self.began <= end.latest_start:
            self.end = end
        return item, end

    async def progress(self, offset, **fields):
        await self.link.call("Progress", pb.ProgressRequest(**self.who, offset=offset, **fields))

    async def read(self, **loaders_fields):
        while True:
            item, end = await self.take()
            if end:
                await self.progress(end.offset)
            elif not item:
                await self.progress(self.offset, is_starved=True, **loaders_fields)
            if item:
                return item

    async def read_quota(self):
        items = []
        while not self.end:
            item, end = await self.take()
            items += [item] if item else []
            if not (item or end or self.has_updated):
                await self.progress(self.offset, is_starved=True)
        await self.progress(self.end.offset)
        if self.end.offset > self.offset:
            self.move_to(self.end)
        self.began, self.end, self.has_updated = self.total, None, True
        return items

    async def new_version(self, version=None):
        offset, self.is_reading = self.offset * self.is_reading, False
        self.began, self.end, self.has_updated = self.total, None, True
        request = pb.NewVersionRequest(**self.who, version=version, offset=offset)
        await self.link.call("NewVersion", request)
