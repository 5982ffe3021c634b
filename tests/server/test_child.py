import contextlib
import socket

import pytest

from diplo_gen import InputError, as_hparams
from diplo_gen.base.access import Access
from diplo_gen.server.child import ServerChild
from diplo_gen.server.serve import Ports


def test_a_status_port_that_is_taken_moves_unless_the_user_asked_for_it(tmp_path):
    hparams = as_hparams({"players": "random", "workers": 1, "nb_transitions_per_update": 10})
    access = Access("127.0.0.1", None)
    with socket.create_server((access.host, 0)) as other:
        taken = other.getsockname()[1]
        with pytest.raises(InputError, match="see --http-port"):
            ServerChild(tmp_path, hparams, access, Ports(0, taken))
        child = ServerChild(tmp_path, hparams, access, Ports(0, taken, may_move_http=True))
        with contextlib.closing(child):
            assert child.ports.http != taken
            socket.create_connection((access.host, child.ports.http)).close()
