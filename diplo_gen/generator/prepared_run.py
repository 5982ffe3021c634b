"""Gets everything ready that a run needs before its first game."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.idle_settings import mention_idle_settings
from diplo_gen.generator.pools import LocalPool, Pool
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.generator.sizing import Purpose, Sizes, choose_sizes
from diplo_gen.generator.weights import checked_weights
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.versions.trials import Verdict, try_version
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.model_servers import ServedModels, serve_models
from diplo_gen.play.players.model_versions import ModelVersions
from diplo_gen.play.players.seating import Seating
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.play.starts.own_games import OwnFolder


class PreparedRun(NamedTuple):
    spec: RunSpec
    setup: GameSetup
    sizes: Sizes
    starts: Starts
    pool: Pool
    models: ServedModels
    versions: ModelVersions

    def server_of(self, worker_ix: int) -> str:
        """The workers are dealt out among the outside servers in turn."""
        servers = self.spec.hparams.servers
        return servers[worker_ix % len(servers)]


@contextlib.contextmanager
def prepare_run(
    spec: RunSpec,
    purpose: Purpose,
    nb_games: int | None = None,
    folder: RunFolder | None = None,
    pool: Pool | None = None,
    has_played: bool = False,
) -> Iterator[PreparedRun]:
    """Blocks, so enter it before the event loop starts. The `folder` keeps past versions, and
    has the run's own games. If it `has_played`, a bad version is no mistake in the settings.

    Raises InputError for whatever is wrong, and makes the quick checks first.
    """
    hparams, setup = spec.hparams, spec.make_setup()
    _check_serving_is_used(hparams, setup.seating)
    weights = checked_weights(folder, setup.seating, purpose) if folder else {}
    codecs = setup.make_codecs()
    with contextlib.ExitStack() as stack:
        pool = pool or _open_pool(hparams, stack)
        sizes = choose_sizes(hparams, setup.seating, pool, purpose, nb_games)
        starts = Starts(hparams, OwnFolder(folder.path, folder.index) if folder else None)
        mention_idle_settings(setup, purpose)
        models = stack.enter_context(serve_models(setup.seating, hparams, folder))
        is_patient = nb_games is None  # A learner will follow a bad version with another.

        async def trial(endpoint: Endpoint) -> Verdict:
            if pool.spans_machines and models.embedded.has(endpoint):
                raise AnswerError(
                    "workers on other machines cannot reach the embedded model server: serve the "
                    "models yourself, give --serving, and name them `model`, without a path"
                )
            return await try_version(endpoint, codecs, hparams, is_patient, setup.shapes)

        versions = ModelVersions(
            setup.seating,
            hparams,
            models,
            hparams.servers[: sizes.workers],
            trial,
            folder=folder,
            is_patient=is_patient,
            has_played=has_played,
        )
        asyncio.run(versions.start())
        if folder:
            folder.record_command(purpose=purpose, models=weights)
        yield PreparedRun(spec, setup, sizes, starts, pool, models, versions)


def _check_serving_is_used(hparams: HParams, seating: Seating) -> None:
    """If only a user's own class could be asking that server, there is no telling."""
    is_asked = any(not model.is_local for model in seating.all_models)
    if hparams.serving and not is_asked and (seating.local_paths or seating.has_only_bots):
        raise InputError(
            f"no seat would ask the server {hparams.serving:.200}: only the players `model` and "
            "`search`, without a path, play through it; name one of them, or leave serving out"
        )


def _open_pool(hparams: HParams, stack: contextlib.ExitStack) -> Pool:
    if hparams.pool == "local":
        return LocalPool()
    require_extra("ray", "ray", "the pool ray")
    from diplo_gen.generator.ray_pool import RayPool, joined_cluster

    stack.enter_context(joined_cluster(hparams.ray_address))
    return RayPool()
