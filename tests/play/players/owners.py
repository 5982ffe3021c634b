"""The owner of a server's versions, without the server, polled step by step."""

import asyncio
import contextlib
import time

from diplo_gen import as_hparams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.prepared_run import prepare_run
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.models.inference.pins import ModelRef


class Owner:
    def __init__(self, versions, loop):
        self.versions, self._loop = versions, loop

    def poll(self):
        self._loop.run_until_complete(self.versions.poll())
        return self.versions

    def poll_until(self, is_reached):
        give_up_at = time.monotonic() + 60
        while not is_reached(self.poll()):
            assert time.monotonic() < give_up_at
            time.sleep(0.02)

    def pins(self, name):
        """Of the first server's workers."""
        pins = next(iter(self.versions.pins.values()))
        return pins.get(ModelRef(name, is_local=True)) or pins.get(ModelRef(name, False), {})

    def lines(self, name):
        return {version: pin.line for version, pin in self.pins(name).items()}


@contextlib.contextmanager
def owner_of(out, **hparams):
    hparams = as_hparams({"seed": 1, "workers": 2} | hparams)
    with (
        RunFolder(out) as folder,
        prepare_run(RunSpec("run", hparams), "stream", folder=folder, has_played=True) as run,
        contextlib.closing(asyncio.new_event_loop()) as loop,
    ):
        try:
            yield Owner(run.versions, loop)
        finally:
            loop.run_until_complete(run.versions.disconnect())
        folder.commit()
