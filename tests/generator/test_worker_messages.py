import asyncio
import socket

import pytest

from diplo_gen.generator.worker_messages import BUFFER_BYTES, Begin, MessageSocket


async def carried(frames, piece_bytes):
    """What a link receives if the bytes of another arrive in pieces of this size."""
    loop = asyncio.get_running_loop()
    (near, tap), (far, _other_end) = socket.socketpair(), socket.socketpair()
    _, sender = await loop.create_unix_connection(MessageSocket, sock=near)
    _, receiver = await loop.create_unix_connection(MessageSocket, sock=far)
    for frame in frames:
        sender.send(*frame)
    tap.setblocking(False)
    arriving = asyncio.ensure_future(collect(receiver, len(frames)))
    while not arriving.done():
        try:
            room = receiver.get_buffer(-1)
            receiver.buffer_updated(tap.recv_into(room[:piece_bytes]))
        except BlockingIOError:
            await asyncio.sleep(0)
    for link in (sender, receiver):
        link.close()
    return arriving.result(), await collect(receiver, 2)


async def collect(link, count):
    return [await link.receive() for _ in range(count)]


@pytest.mark.parametrize(
    ("piece_bytes", "largest"), [(1, 300), (7, 300), (10**8, 3 * BUFFER_BYTES), (70_001, 10**6)]
)
def test_messages_arrive_whole_and_in_order_however_the_bytes_are_cut(piece_bytes, largest):
    messages = [
        Begin(bytes([n]) * (largest if n % 3 else n), [], False, None, n, 0) for n in range(9)
    ]
    frames = [tuple(messages[n : n + 1 + n % 2]) for n in range(9)]
    received, after_the_end = asyncio.run(carried(frames, piece_bytes))
    assert received == frames
    assert after_the_end == [(), ()]
