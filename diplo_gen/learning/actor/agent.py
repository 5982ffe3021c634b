"""Plays whole games with a served model, and saves them to a server's replay buffer."""

import asyncio
import contextlib
import dataclasses
import itertools
import logging
import re
import secrets
import signal
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from diplo_gen.base.errors import GameError, InputError
from diplo_gen.base.tasks import on_stop_signal, run_until_first_ends
from diplo_gen.client.channel import Channel, LostGameError, StaleGameError
from diplo_gen.config.hparams import HParams, Role, as_hparams, keys_with
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.layout import game_id_of
from diplo_gen.data.targets.rewards import id_of_reward
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.learning.actor.services import call_when_free, connect, get_hparams, open_remote_game
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.play.episode.episode import play_game
from diplo_gen.play.episode.own_models import following
from diplo_gen.play.players.model_versions import NoVersionError
from diplo_gen.play.players.players import ModelPlayer, parse_player
from diplo_gen.protos.codecs import proto_to_zlib, zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.protos.stream_pb2 import SaveRequest

log = logging.getLogger(__name__)


def own_hparams(given: HParams, draws_starts: bool) -> dict[str, Any]:
    """Those that were set, without those that only a server can honour."""
    checked = given.model_dump(exclude_unset=True)
    roles = Role.AGENT_INHERITS | Role.AGENT_SETS
    usable = keys_with(roles | Role.START if draws_starts else roles)
    if unused := sorted(set(checked) - usable):
        log.warning("the agent leaves these hparams to the server: %s", ", ".join(unused))
    return {"players": "search"} | {key: checked[key] for key in checked.keys() & usable}


def agent_hparams(own: Mapping[str, Any], of_run: Mapping[str, Any]) -> HParams:
    keys = keys_with(Role.AGENT_INHERITS) & of_run.keys() - own.keys()
    inherited = {key: of_run[key] for key in sorted(keys)}
    for key, value in inherited.items():
        if ":" in str(value):
            raise InputError(
                f"the run's {key} is the class {value!r:.100}, and an agent imports nothing that "
                f"a server names: install it here and give --{key} yourself"
            )
    hparams = with_seed(as_hparams(inherited | dict(own)))
    if hparams.map != of_run["map"]:
        raise InputError(f"the run is on the map {of_run['map']}, not {hparams.map}")
    for key in own.keys() & {"reward_fn", "gamma", "penalty_per_phase"}:
        if _as_compared(own[key]) != _as_compared(of_run[key]):
            raise InputError(f"the run's games have {key} {of_run[key]}, not {own[key]}")
    return hparams


def _as_compared(setting: str | float) -> str | float:
    """A built-in reward has several names."""
    return id_of_reward(setting) if isinstance(setting, str) and ":" not in setting else setting


LONGEST_NAME = 100


@dataclass(frozen=True)
class Servers:
    replay_buffer: str
    environment: str | None = None  # None: the agent's own engine and start strategy
    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None


class AgentGame(NamedTuple):
    game: SavedGame
    seconds: float
    is_saved: bool  # False if it was too old for the run's max_policy_lag


def run_agent(
    name: str,
    servers: Servers,
    given: HParams,
    num_games: int | None,
    on_played: Callable[[AgentGame], object],
) -> signal.Signals | None:
    """The hparam `serving` is the network. Returns the signal, if one stopped the agent."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"--name should have 1 to {LONGEST_NAME} printable characters")
    own = own_hparams(given, draws_starts=servers.environment is None)
    players = map(parse_player, as_hparams(own).players)
    if "serving" not in own and any(isinstance(it, ModelPlayer) and not it.path for it in players):
        raise InputError("give --network HOST:PORT, the server that has the model")
    with contextlib.ExitStack() as stack:

        def dial(address: str) -> Channel:
            channel = connect(address, servers.token, servers.tls_ca)
            return stack.enter_context(contextlib.closing(channel))

        replay = dial(servers.replay_buffer)
        environment = dial(servers.environment) if servers.environment else None
        hparams = _settle_with_servers(own, replay, environment)
        # The random part keeps apart the games of two agents of one name.
        agent_id = f"{re.sub(r'[^A-Za-z0-9.-]', '_', name)}-{secrets.token_hex(6)}"
        try:
            run = stack.enter_context(prepare_run(RunSpec(agent_id, hparams), "agent"))
        except NoVersionError as error:
            raise InputError(f"the network (--network): {error}") from None
        return asyncio.run(_Agent(name, run, replay, environment, on_played).run(num_games))


def _settle_with_servers(
    own: Mapping[str, Any], replay: Channel, environment: Channel | None
) -> HParams:
    with ThreadPoolExecutor() as threads:
        asked = {
            "replay buffer (--replay_buffer)": threads.submit(get_hparams, replay, replay.replay)
        }
        if environment:
            answer = threads.submit(get_hparams, environment, environment.environment)
            asked["environment (--environment)"] = answer
    if problems := [f"the {name}: {a.exception()}" for name, a in asked.items() if a.exception()]:
        raise InputError("; ".join(problems))
    of_run, *of_environment = (answer.result() for answer in asked.values())
    if any(other["map"] != of_run["map"] for other in of_environment):
        raise InputError("the environment and the replay buffer are on different maps")
    return agent_hparams(own, of_run)


class _KeepingOutlet:
    async def wait_for_turn(self) -> None:
        await asyncio.sleep(0)

    async def deliver(self, make_item: Callable[[], Item]) -> None:
        self.game = zlib_to_proto(make_item().zlib, SavedGame)


class _Agent:
    """Plays `games_per_worker` games at once on one event loop, and saves each as it ends.

    Its calls to the server wait in threads. If it stops, only the games not yet saved are lost.
    """

    def __init__(
        self,
        name: str,
        run: PreparedRun,
        replay: Channel,
        environment: Channel | None,
        on_played: Callable[[AgentGame], object],
    ) -> None:
        self._name, self._run, self._on_played = name, run, on_played
        self._replay, self._environment = replay, environment
        self._batchers: Batchers
        self._nb_at_once = run.sizes.games_per_worker

    async def run(self, num_games: int | None) -> signal.Signals | None:
        # A game that is stopped while one call of its own waits must still be able to close.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * self._nb_at_once))
        signals: asyncio.Queue[signal.Signals] = asyncio.Queue()
        on_stop_signal(signals.put_nowait)
        stopping = asyncio.create_task(signals.get())
        try:
            await run_until_first_ends(self._play_all(num_games), asyncio.wait([stopping]))
        finally:
            # The loop cannot close while a thread still waits for a server to come back.
            for service in filter(None, (self._replay, self._environment)):
                service.close()
        return stopping.result() if stopping.done() else None

    async def _play_all(self, num_games: int | None) -> None:
        numbers = itertools.islice(itertools.count(), num_games)

        async def keep_playing() -> None:
            for number in numbers:
                await self._play_and_save(number)

        # The model did fit at the start, so a later fault is the learner's to mend.
        self._run.versions.has_played = True
        async with following(self._run.setup, self._run.versions) as self._batchers:
            try:
                async with asyncio.TaskGroup() as games:
                    for _ in range(self._nb_at_once):
                        games.create_task(keep_playing())
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None

    async def _play_and_save(self, number: int) -> None:
        game = None
        while game is None:
            try:
                game, seconds = await self._play(number)
            except GameError as error:
                if not isinstance(error.__cause__, LostGameError):
                    error.add_note("".join(traceback.format_exception(error.__cause__)).rstrip())
                    raise
                log.warning("%s; starting it again", error.__cause__)
        game.actor = self._name
        try:
            request = SaveRequest(zlib=proto_to_zlib(game))
            await call_when_free(self._replay, self._replay.replay.Save, request)
        except StaleGameError:
            self._on_played(AgentGame(game, seconds, is_saved=False))
        else:
            self._on_played(AgentGame(game, seconds, is_saved=True))

    async def _play(self, number: int) -> tuple[SavedGame, float]:
        setup, outlet = self._run.setup, _KeepingOutlet()
        async with contextlib.AsyncExitStack() as stack:
            if self._environment:
                game_id = game_id_of(setup.run_id, number)
                request, remote = await stack.enter_async_context(
                    open_remote_game(self._environment, game_id, setup.seed, number)
                )
                setup = dataclasses.replace(setup, env_constructor=lambda hparams: remote)
            else:
                version = self._run.versions.playing
                request = self._run.starts.request(setup.seed, number, version)
            started = time.monotonic()
            await play_game(setup, request, self._batchers, outlet)
            return outlet.game, time.monotonic() - started
