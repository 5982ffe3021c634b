"""gRPC ignores an option that it does not know. scripts/test-oldest runs this on the oldest."""

import re
from pathlib import Path

from grpc._cython import cygrpc

import diplo_gen


def test_the_installed_grpc_has_every_option_that_is_set():
    sources = "".join(path.read_text() for path in Path(diplo_gen.__file__).parent.rglob("*.py"))
    options = set(re.findall(r'\("(grpc\.[a-z0-9_.]+)", ', sources))
    assert "grpc.max_allowed_incoming_connections" in options
    library = Path(cygrpc.__file__).read_bytes()
    assert not [option for option in options if option.encode() not in library]
