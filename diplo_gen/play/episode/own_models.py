"""For games that have no generator: the owner of their versions runs on their own event loop."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Hashable

from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.models.versions.trials import try_version
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.model_servers import keep_serving
from diplo_gen.play.players.model_versions import ModelVersions

# Games that differ in one of these hparams cannot share a request, or an owner of versions.
_SETTINGS = (
    *("serving", "adapter", "batch_size", "noise", "dropout_rate", "use_beam", "map"),
    *("mode", "staggered_versions", "league_size", "league_interval"),
)


@contextlib.asynccontextmanager
async def following(setup: GameSetup, versions: ModelVersions) -> AsyncIterator[Batchers]:
    """Batchers that have the pins of `versions`, which has been started, and now keeps polling."""
    on_trouble = versions.note_trouble if versions.is_patient else None
    batchers = Batchers(setup.make_codecs(), setup.hparams.batch_size, on_trouble, setup.shapes)

    def pass_pins_on() -> None:
        batchers.set_pins(versions.pins[setup.hparams.servers[0]])

    async def poll() -> None:
        try:
            await versions.keep_polling()
        except Exception as error:
            batchers.fail(error)

    pass_pins_on()
    versions.listeners.append(pass_pins_on)
    polling = asyncio.create_task(poll())
    try:
        yield batchers
    finally:
        polling.cancel()
        await asyncio.wait([polling])
        await batchers.close()


class _SharedModels:
    def __init__(self, setup: GameSetup) -> None:
        self.nb_users = 0
        self.stack = contextlib.AsyncExitStack()
        self.opening = asyncio.create_task(self._open(setup))

    async def _open(self, setup: GameSetup) -> tuple[ModelVersions, Batchers]:
        seating, hparams = setup.seating, setup.hparams
        # The games are asked for now, so a trial request would only make them wait.
        trial = functools.partial(
            try_version, codecs=setup.make_codecs(), hparams=hparams, asks_a_board=False
        )
        served = keep_serving(seating, hparams)
        versions = ModelVersions(seating, hparams, served, hparams.servers[:1], trial)
        await versions.start()
        return versions, await self.stack.enter_async_context(following(setup, versions))


_shared: dict[Hashable, _SharedModels] = {}


@contextlib.asynccontextmanager
async def shared_models(setup: GameSetup) -> AsyncIterator[tuple[int, Batchers]]:
    """The first seat's version, and batchers that this loop's games with the same models share.

    Raises InputError if a model cannot be used. The last game to leave closes them.
    """
    seating, hparams = setup.seating, setup.hparams
    if not seating.all_models:
        yield 0, Batchers((), hparams.batch_size)
        return
    models = seating.models[0], *seating.all_models, *seating.local_paths.values()
    settings = setup.shapes, *(getattr(hparams, name) for name in _SETTINGS)
    key = asyncio.get_running_loop(), setup.adapter, seating.past_source, *models, *settings
    if key not in _shared:
        _shared[key] = _SharedModels(setup)
    shared = _shared[key]
    shared.nb_users += 1
    try:
        versions, batchers = await asyncio.shield(shared.opening)
        yield versions.playing, batchers
    finally:
        shared.nb_users -= 1
        if shared.nb_users == 0:
            del _shared[key]
            if shared.opening.cancel():
                await asyncio.wait([shared.opening])
            await shared.stack.aclose()
