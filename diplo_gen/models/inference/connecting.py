"""From an endpoint to the backend that serves it."""

import contextlib
from collections.abc import AsyncIterator

from diplo_gen.models.inference.backend import Backend, Endpoint
from diplo_gen.models.inference.client import ServingClient
from diplo_gen.models.inference.kernel_backend import KernelAddress, KernelBackend


def connect(endpoint: Endpoint, waits: bool = True) -> Backend:
    """Returns at once. Unless it `waits`, the backend's calls fail while its server is away."""
    if isinstance(endpoint.address, KernelAddress):
        return KernelBackend(endpoint.address.stored, endpoint.version or 0)
    return ServingClient(endpoint, waits)


@contextlib.asynccontextmanager
async def connected(endpoint: Endpoint, waits: bool = True) -> AsyncIterator[Backend]:
    backend = connect(endpoint, waits)
    try:
        yield backend
    finally:
        await backend.close()
