import numpy as np
import pytest
from google.protobuf.message import DecodeError

from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensor_maps import parse_with_contents
from diplo_gen.protos.tensors import read_tensor, write_tensor

FLOATS = np.arange(20_000, dtype=np.float32).reshape(4, -1)


def reply_with(array, shape=None, typed_fields=False):
    reply = pb.PredictResponse(model_spec=pb.ModelSpec(name="player"))
    write_tensor(reply.outputs["large"], array, shape, typed_fields)
    write_tensor(reply.outputs["small"], FLOATS[0, :7])
    return reply.SerializeToString()


@pytest.mark.parametrize(
    ("data", "viewed"),
    [
        (reply_with(FLOATS), ["large"]),
        (reply_with(FLOATS, typed_fields=True), ["large"]),
        (reply_with(FLOATS.astype(np.int32), typed_fields=True), []),
        (reply_with(FLOATS, [5, 5000]), []),
        (reply_with(FLOATS) + reply_with(FLOATS[:1, :3]), []),
    ],
    ids=["content", "packed floats", "varints", "the last value repeats", "a name comes twice"],
)
def test_large_tensors_are_read_in_place_and_as_protobuf_reads_them(data, viewed):
    reply, contents = parse_with_contents(pb.PredictResponse, "outputs", data)
    expected = pb.PredictResponse.FromString(data)
    assert list(contents) == viewed
    assert reply.model_spec == expected.model_spec
    assert set(reply.outputs) == {"large", "small"}
    for name, tensor in expected.outputs.items():
        found = read_tensor(reply.outputs[name], contents.get(name))
        np.testing.assert_array_equal(found, read_tensor(tensor), strict=True)


@pytest.mark.parametrize("data", [reply_with(FLOATS)[:5000], b"\x0a\xff", b"\x0f"])
def test_bytes_that_are_no_message_are_refused(data):
    with pytest.raises(DecodeError):
        parse_with_contents(pb.PredictResponse, "outputs", data)
