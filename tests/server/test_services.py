import asyncio
from unittest import mock

import grpc

from diplo_gen.base.access import Access
from diplo_gen.server.services import _Guard


def test_a_client_that_leaves_during_a_write_ends_its_stream_without_an_error():
    """The moment is too short to hit with a real client."""
    ended = []

    async def replies(request, context):
        try:
            while True:
                yield request
        finally:
            ended.append(True)

    async def call():
        find = mock.AsyncMock(return_value=grpc.unary_stream_rpc_method_handler(replies, bytes))
        handler = await _Guard(None, Access("127.0.0.1", None)).intercept_service(find, None)
        await handler.unary_stream(b"", context)

    context = mock.Mock(invocation_metadata=tuple)
    context.write = mock.AsyncMock(side_effect=[None, grpc.aio.InternalError()])
    asyncio.run(call())
    assert ended
    assert context.write.await_count == 2
