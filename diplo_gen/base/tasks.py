"""Running coroutines side by side."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import Any


async def run_until_first_ends(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Cancels the others and waits for them. Raises what the first raised."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


def on_stop_signal(callback: Callable[[signal.Signals], object]) -> None:
    """For Ctrl-C and SIGTERM, until the running loop closes."""
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, callback, number)
