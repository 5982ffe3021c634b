"""From an endpoint to the backend that serves it."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from diplo_gen.base.dialling import is_kserve_address
from diplo_gen.models.inference.backend import Backend, Endpoint
from diplo_gen.models.inference.client import ServingClient
from diplo_gen.models.inference.fixed_shapes import PaddingBackend, Shape
from diplo_gen.models.inference.kernel_backend import KernelAddress, KernelBackend
from diplo_gen.models.inference.kserve_client import KServeClient


def connect(endpoint: Endpoint, waits: bool = True, shapes: Sequence[Shape] = ()) -> Backend:
    """Returns at once. Unless it `waits`, the backend's calls fail while its server is away.

    Requests to a server are padded to the `shapes`, if any. The kernel compiles none.
    """
    if isinstance(endpoint.address, KernelAddress):
        return KernelBackend(endpoint.address, endpoint.version or 0)
    make_client = KServeClient if is_kserve_address(endpoint.address) else ServingClient
    client = make_client(endpoint, waits)
    return PaddingBackend(client, shapes) if shapes else client


@contextlib.asynccontextmanager
async def connected(
    endpoint: Endpoint, waits: bool = True, shapes: Sequence[Shape] = ()
) -> AsyncIterator[Backend]:
    backend = connect(endpoint, waits, shapes)
    try:
        yield backend
    finally:
        await backend.close()
