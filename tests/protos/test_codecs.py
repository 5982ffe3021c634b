import hashlib
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diplo_gen import (
    InputError,
    SavedGame,
    bytes_to_proto,
    proto_to_bytes,
    proto_to_zlib,
    zlib_to_proto,
)
from diplo_gen.protos.codecs import MAX_GAME_BYTES, deflate_chunk, join_chunks
from tests.commands import ROOT
from tests.games import dipnet_games, play


@pytest.mark.parametrize(
    "source", sorted(ROOT.glob("proto/**/*.proto")), ids=lambda path: path.name
)
def test_generated_modules_are_up_to_date(source):
    module = min(ROOT.glob(f"diplo_gen/protos/{source.stem}_pb2*.py"))  # Else it has only stubs.
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    assert digest in module.read_text(), "run scripts/generate_protos.py"


def test_a_game_comes_back_from_bytes_and_from_zlib():
    game = play()
    assert bytes_to_proto(proto_to_bytes(game), SavedGame) == game
    assert SavedGame.FromString(zlib.decompress(proto_to_zlib(game))) == game
    assert zlib_to_proto(zlib.compress(proto_to_bytes(game)), SavedGame) == game


@given(st.lists(st.tuples(st.binary(max_size=50), st.integers(0, 4000)), max_size=5))
def test_chunks_join_into_one_ordinary_zlib_stream(pieces):
    contents = [piece * times for piece, times in pieces]
    assert zlib.decompress(join_chunks(map(deflate_chunk, contents))) == b"".join(contents)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda data: data[:-3], "cut off"),
        (lambda data: data + b"more", "followed"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: zlib.compress(b"\xff" * 9), "not a SavedGame"),
        (lambda data: zlib.compress(bytes(MAX_GAME_BYTES + 1), 1), "limit"),
    ],
)
def test_a_bad_stream_is_refused_with_the_cause(spoil, named):
    with pytest.raises(InputError, match=named):
        zlib_to_proto(spoil(proto_to_zlib(SavedGame(id="x"))), SavedGame)


def test_dipnets_games_and_ours_have_no_field_that_the_schema_lacks(reference_data):
    for game in [*dipnet_games(reference_data).values(), play("dumbbot")]:
        size = game.ByteSize()
        game.DiscardUnknownFields()
        assert game.ByteSize() == size
