import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from diplo_gen import GameStream, InputError
from tests.server.servers import DEFAULTS, Server, count

QUOTA = DEFAULTS["nb_transitions_per_update"]


@contextlib.contextmanager
def shards(server, total, positions=None):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                server.stream(shard=(i, total), position=positions and positions[i])
            )
            for i in range(total)
        ]


def read_shares(streams):
    with ThreadPoolExecutor(len(streams)) as threads:
        return list(threads.map(GameStream.read_quota, streams))


def offsets_in(shares):
    return sorted(item.offset for share in shares for item in share)


def assert_whole(server, offsets):
    """They are the start of the stream, each once."""
    with server.stream(name=None) as stream:
        assert offsets == [stream.read(60).offset for _ in offsets]


@pytest.mark.parametrize("is_numbered", [True, False])
@pytest.mark.slow
def test_shards_split_each_quota_by_game_and_release_once_a_version(tmp_path, is_numbered):
    with Server(tmp_path) as server, shards(server, 3) as streams:
        offsets, games = [], [set(), set(), set()]
        for version in range(1, 5):
            shares = read_shares(streams)
            assert QUOTA <= sum(map(count, shares)) < 1.5 * QUOTA
            offsets += offsets_in(shares)
            for stream, own, share in zip(streams, games, shares, strict=True):
                own.update(item.game_id for item in share)
                stream.new_version(version if is_numbered else None)
        assert server.wait_until_paused()["transitions"] < 6 * QUOTA
        assert all(games)
        assert sum(map(len, games)) == len(set.union(*games))
        assert_whole(server, offsets)


def test_a_shard_with_no_share_gets_an_empty_quota(tmp_path):
    flags = {"games_per_worker": 1, "nb_transitions_per_update": 30, "max_nb_years": 30}
    with Server(tmp_path, **flags) as server, shards(server, 6) as streams:
        shares = [stream.read_quota() for stream in streams]
        assert [] in shares
        assert sum(map(count, shares)) >= 30


@pytest.mark.slow
def test_each_shard_sees_its_items_once_through_kills_and_a_change_of_their_number(tmp_path):
    with Server(tmp_path) as server, shards(server, 2) as streams:
        offsets = offsets_in(read_shares(streams))
        positions = [stream.position for stream in streams]
        streams[0].new_version(1)
        streams[1].read(60)  # It is killed before its next checkpoint.
    with Server(tmp_path) as server:
        with pytest.raises(InputError, match=r"shard 0/2.*To change the number"):
            server.stream(shard=(0, 3), position=positions[0])
        with shards(server, 2, positions) as streams:
            offsets += offsets_in(read_shares(streams))
            streams[0].new_version(2)
            offsets += [streams[0].read(60).offset for _ in range(3)]  # One gets ahead.
            for stream in streams:
                stream.commit()
        with shards(server, 3) as streams:
            for version in (3, 4):
                offsets += offsets_in(read_shares(streams))
                streams[0].new_version(version)
        assert_whole(server, sorted(offsets))


@pytest.mark.slow
@pytest.mark.parametrize("shard", [(1, 2), None])
def test_a_second_reader_of_a_name_is_warned_and_never_moves_its_place(tmp_path, caplog, shard):
    with Server(tmp_path) as server:
        with shards(server, 2):
            assert not caplog.text
            second = server.stream(shard=shard)
            second.read_quota()
        assert "learner" in caplog.text
        with second, pytest.raises(InputError, match="name=None"):
            second.commit()
        consumers = server.status()["consumers"]
        assert [consumers.pop(f"learner[{i}/2]")["committed"] for i in (0, 1)] == [0, 0]
        assert not consumers


@pytest.mark.parametrize("shard", [(2, 2), (-1, 2), (0, 0), (0.5, 2), 3])
def test_a_shard_outside_its_count_is_refused(shard):
    with pytest.raises(InputError, match="shard"):
        GameStream("127.0.0.1:1", shard=shard)
