"""Reads the stream with nothing of diplo-gen but its .proto files.

pip install grpcio grpcio-tools
python examples/plain_grpc_consumer.py [HOST:PORT]

For a server with TLS, DIPLO_GEN_TLS_CA names the certificate to trust.
"""

import itertools
import os
import sys
import tempfile
import zlib
from pathlib import Path

import grpc
from grpc_tools import protoc

protos = Path(__file__).resolve().parent.parent / "proto/diplo_gen/protos"
with tempfile.TemporaryDirectory() as generated:
    outputs = [f"--python_out={generated}", f"--grpc_python_out={generated}"]
    protoc.main(["protoc", f"-I{protos}", *outputs, "game.proto", "stream.proto"])
    sys.path.insert(0, generated)
    import game_pb2
    import stream_pb2
    import stream_pb2_grpc

token = os.environ.get("DIPLO_GEN_TOKEN")
metadata = [("authorization", f"Bearer {token}")] if token else []
address = sys.argv[1] if len(sys.argv) > 1 else "localhost:8600"
options = [("grpc.max_receive_message_length", -1)]
# Local credentials refuse any host but this one, so the token never crosses a network in the clear.
ca_file = os.environ.get("DIPLO_GEN_TLS_CA")
credentials = (
    grpc.ssl_channel_credentials(Path(ca_file).read_bytes())
    if ca_file
    else grpc.local_channel_credentials()
)

with grpc.secure_channel(address, credentials, options) as channel:
    stream = stream_pb2_grpc.StreamStub(channel)
    replies = stream.Read(stream_pb2.ReadRequest(name="example"), metadata=metadata)
    for item in itertools.islice((item for reply in replies for item in reply.items), 5):
        game = game_pb2.SavedGame.FromString(zlib.decompress(item.zlib))
        print(item.offset, game.id, game.phases[game.start_phase_ix].name, item.nb_transitions)
        stream.Commit(
            stream_pb2.CommitRequest(name="example", position=item.position), metadata=metadata
        )
    # A name that stays registered keeps its uncommitted games on the server's disk.
    stream.DropConsumer(stream_pb2.DropConsumerRequest(name="example"), metadata=metadata)
