"""Progress bars, on standard error."""

import functools
import threading

from tqdm import tqdm

# tqdm's own lock is multiprocessing's, which from Python 3.14 starts a process to track it.
tqdm.set_lock(threading.RLock())

# It shows only on a terminal, and only once the work has lasted a while.
games_bar = functools.partial(tqdm, unit="game", delay=2, disable=None)
