import asyncio
from unittest import mock

import grpc

from diplo_gen.base.access import Access
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.services import _Authoriser


def test_a_client_that_leaves_during_a_write_ends_its_stream_without_an_error():
    """The moment is too short to hit with a real client."""
    ended = []

    async def replies(request):
        try:
            while True:
                yield request
        finally:
            ended.append(True)

    context = mock.Mock(invocation_metadata=tuple)
    context.write = mock.AsyncMock(side_effect=[None, grpc.aio.InternalError()])
    handler = _Authoriser(None, Access("127.0.0.1", None)).streaming(replies, pb.ReadRequest)
    asyncio.run(handler.unary_stream(b"", context))
    assert ended
    assert context.write.await_count == 2
