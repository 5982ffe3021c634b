"""Prints the phases and the CPU seconds of `make_batch` on a folder's games, a quota at a time.

It imports nothing of the benchmarks, so that any install can run it by its path.
"""

import sys
import time

from diplo_gen import make_batch, proto_to_zlib, read_games

if __name__ == "__main__":
    games = [proto_to_zlib(game) for game in read_games(sys.argv[1])]
    make_batch(games)  # A process's first memory costs more, on a virtual machine much more.
    nb_phases, start = 0, time.process_time()
    while time.process_time() - start < 2:
        nb_phases += len(make_batch(games))
    print(nb_phases, time.process_time() - start)
