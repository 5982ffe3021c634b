"""`start_game_generator` in a thread."""

import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor

import psutil

from diplo_gen import SavedGame, start_game_generator
from tests.commands import wait_for, wait_until_idle


def workers():
    """Of either pool, that this process has started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            words = process.cmdline()
            if "diplo_gen.generator" in words or "".join(words).startswith("ray::RayWorker"):
                found.append(process)
    return found


class Running:
    def __init__(self, threads, hparams, pool, constructors, reward_fn, maxsize):
        self.games, self.counts = queue.Queue(maxsize), queue.Queue()
        hparams = {"players": "random", "seed": 1, "workers": 1, "max_nb_years": 4} | hparams
        arguments = (*constructors, reward_fn, None, hparams, None, pool, self.games, self.counts)
        self.future = threads.submit(start_game_generator, *arguments)

    def take(self, timeout=60):
        is_full_game, count, data = self.games.get(timeout=timeout)
        game = SavedGame.FromString(data)
        assert is_full_game != game.is_partial_game
        return count, game

    def take_complete(self, count):
        messages = []
        while sum(not game.is_partial_game for game in messages) < count:
            messages.append(self.take()[1])
        return messages

    def learn_until_paused(self, least, most):
        """Play has paused once its workers are idle and nothing is left to take."""
        total = 0
        while total < most:
            try:
                count, _ = self.take(0.1 if total >= least else 60)
            except queue.Empty:
                assert total >= least
                wait_until_idle(workers(), unless=lambda: not self.games.empty())
                if self.games.empty():
                    break
            else:
                self.counts.put(count)
                total += count
        return total


@contextlib.contextmanager
def generating(executor=None, constructors=(None, None), reward_fn=None, maxsize=4, **hparams):
    is_on_ray = hparams.get("pool") == "ray"
    with ThreadPoolExecutor(1) as threads:
        running = Running(threads, hparams, executor, constructors, reward_fn, maxsize)
        try:
            yield running
        finally:
            running.counts.put(None)
    running.future.result()
    wait_for(lambda: not workers(), 30 if is_on_ray else 0)  # Ray takes a moment.
