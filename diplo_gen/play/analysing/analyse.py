"""`analyse`: a player's values and its distribution over sets of orders, in many positions."""

import asyncio
import copy
import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from numpy.typing import ArrayLike

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_whole
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.data.targets.advantages import choose_advantage_fn
from diplo_gen.data.targets.rewards import choose_reward_fn
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.adapter_choice import choose_adapter
from diplo_gen.models.inference.asks import Decisions
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.models.inference.interfaces import Decision
from diplo_gen.models.inference.memory import given_memory, require_fitting_memory
from diplo_gen.play.analysing.analyst import Analyst, Finding, require_model
from diplo_gen.play.episode.own_models import shared_models
from diplo_gen.play.episode.setup import Cuts, GameSetup
from diplo_gen.play.players.players import ModelPlayer, make_player
from diplo_gen.play.players.seating import make_seating
from diplo_gen.play.search.decisions import Distribution, weights_at
from diplo_gen.protos.memory_spans import Memory

OrderSets = list[tuple[list[str], float]]

_BATCHES_AT_ONCE = 4  # Two are in flight while the answers to the others are read.
_MOST_DRAWS = 4096


@dataclass(frozen=True)
class Analysis:
    """What `analyse` makes of one position.

    Attributes:
        values: By power, what it can expect to earn from here: the model's value, or the search's
            at its root. A power that is out has none.
        order_sets: By power, pairs of a list of orders and its probability at the player's
            temperature, the likeliest first. The probabilities add up to 1. A power with nothing
            to order has one empty list.
        coverage: By power, the chance that the player plays one of `order_sets`. It is 1 for a
            search. A model has too many sets to list, so these are the ones that it drew, and a
            set's probability times this is the model's own. Builds that were drawn in several
            orders are one set, which counts only those orders.
        gamma: Of the values: what the model declares, or else the hparam.
        reward_id: Likewise, as in `Batch`.
        version: Of the model that answered.
        next_memory: float32 [7, H], for a model with memory: its state for the next phase.
    """

    values: dict[str, float]
    order_sets: dict[str, OrderSets]
    coverage: dict[str, float]
    gamma: float
    reward_id: int
    version: int
    next_memory: Memory | None


def analyse(
    player: ModelPlayer | str,
    games: Iterable[Game],
    seed: int | None = None,
    *,
    hparams: HParams | Mapping[str, Any] | None = None,
    nb_draws: int = 16,
    memories: Sequence[ArrayLike | None] | None = None,
) -> list[Analysis]:
    """Asks a model or a search about many positions, in batches. The games do not change.

    A search is one for all the powers, as in self-play. A folder of versions gives its newest.

    Args:
        player: Such as "model-2" or "search:runs/a/models(search_simulations=32)".
        games: On any maps. A model sees each one's position and latest movement phase.
        seed: With the position, it decides every draw. Random unless this or the hparam is set.
        hparams: May give `serving`, `batch_size`, `temperature`, `search_*` and the like. A search
            goes by `max_nb_years`, and by `reward_fn` and `gamma` if the model declares none.
        nb_draws: How many sets of orders a model without search draws for each power.
        memories: For a model with memory, each game's `next_memory` of the phase before, [7, H].
            Only in the first phase may it be None.

    Returns:
        An `Analysis` for each game, in their order.

    Raises:
        InputError: The player is neither a model nor a search, its model cannot be used, a game
            is over, or a memory is missing or does not fit.
        RunError: The model gave answers that cannot be used.
    """
    player = require_model(make_player(player) if isinstance(player, str) else player, "analyse")
    nb_draws = as_whole("nb_draws", nb_draws, 1, _MOST_DRAWS)
    positions = _checked(games, memories)
    settings = as_hparams(hparams).replace(mode="self-play", learner_seats=None)
    if positions:
        settings = settings.replace(map=positions[0].game.map_name)  # An adapter may read it.
    if seed is not None:
        settings = settings.replace(seed=seed)
    setup = GameSetup(
        "",
        secrets.randbits(32) if settings.seed is None else settings.seed,
        settings,
        make_seating([player], settings),
        choose_reward_fn(None, settings),
        choose_advantage_fn("monte_carlo", settings),
        choose_adapter(settings),
        Cuts(),
    )
    # The caller may have an event loop running, as in a notebook.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _analyse_all(setup, positions, nb_draws)).result()


class _GameWithMemory(NamedTuple):
    game: Game
    memory: Memory | None


def _checked(
    games: Iterable[Game], memories: Sequence[ArrayLike | None] | None
) -> list[_GameWithMemory]:
    if not isinstance(games, Iterable):
        raise InputError(f"the games should be a list of Games, not a {type(games).__name__}")
    copies = []  # An iterator may yield one Game again and again, as it is played.
    for index, game in enumerate(games):
        if core_of(game).is_done():
            raise InputError(f"game {index} is over")
        copies.append(copy.copy(game))
    states = [None] * len(copies) if memories is None else [*map(given_memory, memories)]
    if len(states) != len(copies):
        raise InputError(f"there are {len(copies)} games, but {len(states)} memories")
    return [*map(_GameWithMemory, copies, states)]


async def _analyse_all(
    setup: GameSetup, positions: Sequence[_GameWithMemory], nb_draws: int
) -> list[Analysis]:
    analyses: dict[int, Analysis] = {}
    waiting = enumerate(positions)

    async def keep_analysing(batchers: Batchers) -> None:
        for index, position in waiting:
            analyses[index] = await _analyse_one(setup, batchers, *position, nb_draws)

    nb_at_once = setup.hparams.games_per_worker or _BATCHES_AT_ONCE * setup.hparams.batch_size
    async with shared_models(setup) as (_, batchers):
        nb_tasks = min(len(positions), nb_at_once)
        await asyncio.gather(*(keep_analysing(batchers) for _ in range(nb_tasks)))
    return [analyses[index] for index in range(len(positions))]


async def _analyse_one(
    setup: GameSetup, batchers: Batchers, game: Game, memory: Memory | None, nb_draws: int
) -> Analysis:
    position, state = core_of(game), game.get_state()
    game_map, nb_years = load_map(game.map_name), setup.hparams.max_nb_years
    analyst = Analyst(setup, batchers, game_map, nb_years, setup.reward_fn, setup.meaning)
    key = f"{setup.seed}/{state['name']}/{state['zobrist_hash']}"
    inquiry = analyst.ask(position, key, memory, nb_draws)
    finding = await analyst.assess(inquiry)
    next_memory = finding.answer.next_memory
    require_fitting_memory(
        memory, 0 if next_memory is None else next_memory.shape[1], state["name"]
    )
    values, origin = finding.values, finding.answer.origin
    if finding.searched:
        values = {power: finding.searched.values[analyst.slots[power]] for power in values}
    order_sets, coverage = {}, {}
    for power in game.powers:
        weighed = _weighed_sets(analyst, inquiry.question, finding, game, power)
        sets, log_probs = zip(*weighed, strict=True)
        # A large power's sets can be too unlikely for a float, but their ratios are not.
        highest = max(log_probs)
        weights = [math.exp(log_prob - highest) for log_prob in log_probs]
        order_sets[power] = _as_shares(sets, weights)
        coverage[power] = min(1.0, sum(weights) * math.exp(highest))
    gamma = setup.meaning.gamma if origin.gamma is None else origin.gamma
    reward_id = setup.meaning.reward_id if origin.reward_id is None else origin.reward_id
    return Analysis(values, order_sets, coverage, gamma, reward_id, origin.version, next_memory)


def _weighed_sets(
    analyst: Analyst, question: _core.Question, finding: Finding, game: Game, power: str
) -> list[tuple[tuple[str, ...], float]]:
    """Different sequences of orders, each with its log-probability."""
    policy, texts = finding.answer.policy, load_map(game.map_name).order_texts
    if not game.get_orderable_locations(power):
        return [((), 0.0)]
    if isinstance(policy, Decisions):  # An adapter that draws for itself gives one set.
        decision = policy.by_power.get(power, Decision(()))
        return [(tuple(decision.orders), sum(decision.log_probs))]
    if finding.searched:
        drawn = _at_temperature(finding.searched.distributions[power], analyst.hparams.temperature)
    else:
        drawn = question.list_draws(cast(_core.Policy, policy), analyst.slots[power])
    distinct = {tuple(ids): log_prob for ids, log_prob in drawn}
    # Builds are the same in any order. WAIVE has the lowest id, and so comes last.
    is_winter = game.get_current_phase().endswith("A")
    return [
        (
            tuple(texts[order] for order in (sorted(ids, reverse=True) if is_winter else ids)),
            log_prob,
        )
        for ids, log_prob in distinct.items()
    ]


def _at_temperature(
    distribution: Distribution, temperature: float
) -> list[tuple[list[int], float]]:
    weights = weights_at(distribution, temperature)
    pairs = zip(distribution, weights, strict=True)
    return [(ids, math.log(weight / sum(weights))) for (ids, _), weight in pairs if weight]


def _as_shares(sets: Sequence[tuple[str, ...]], weights: Sequence[float]) -> OrderSets:
    shares: dict[tuple[str, ...], float] = {}
    total = sum(weights)
    for orders, weight in zip(sets, weights, strict=True):
        shares[orders] = shares.get(orders, 0) + weight / total
    return sorted(((list(it), shares[it]) for it in shares), key=lambda pair: -pair[1])
