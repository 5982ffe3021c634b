"""An agent's hparams: those of the run that it plays for, under its own."""

import logging
from collections.abc import Mapping
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.generator.job import with_seed

log = logging.getLogger(__name__)

_FROM_THE_RUN = frozenset(
    """
    map max_nb_years auto_draw nb_thrashing_states record adapter temperature
    reward_fn advantage_fn gamma lambda_ nb_steps c_bar p_bar penalty_per_phase
    """.split()
) | {key for key in HParams.model_fields if key.startswith("search_")}
_OF_THE_AGENT = frozenset(
    "players mode seed serving noise dropout_rate use_beam batch_size games_per_worker".split()
) | {key for key in HParams.model_fields if key.startswith("league")}
_OF_STARTS = frozenset(
    "power start_strategy expert_dataset backplay_window backplay_growth".split()
)


def own_hparams(given: HParams, draws_starts: bool) -> dict[str, Any]:
    """Those that were set, without those that only a server can honour."""
    checked = given.model_dump(exclude_unset=True)
    usable = _FROM_THE_RUN | _OF_THE_AGENT | (_OF_STARTS if draws_starts else set())
    if unused := sorted(set(checked) - usable):
        log.warning("the agent leaves these hparams to the server: %s", ", ".join(unused))
    return {"players": "search"} | {key: checked[key] for key in checked.keys() & usable}


def agent_hparams(own: Mapping[str, Any], of_run: Mapping[str, Any]) -> HParams:
    inherited = {key: of_run[key] for key in sorted(_FROM_THE_RUN & of_run.keys() - own.keys())}
    for key, value in inherited.items():
        if ":" in str(value):
            raise InputError(
                f"the run's {key} is the class {value!r:.100}, and an agent imports nothing that "
                f"a server names: install it here and give --{key} yourself"
            )
    hparams = with_seed(as_hparams(inherited | dict(own)))
    if hparams.map != of_run["map"]:
        raise InputError(f"the run is on the map {of_run['map']}, not {hparams.map}")
    return hparams
