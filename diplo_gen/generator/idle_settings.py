"""Names the settings that have no effect on a run, given its players and its purpose."""

from diplo_gen.config.hparams import Role, keys_with
from diplo_gen.config.idle import LEAGUE_KEYS, Need, mention_idle, unmet_needs
from diplo_gen.config.seat_settings import SEARCH_KEYS, SEAT_KEYS
from diplo_gen.data.targets.advantages import NStep
from diplo_gen.generator.sizing import Purpose
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.league import draws_past_versions
from diplo_gen.play.players.players import is_search, keys_read_by, settings_of
from diplo_gen.play.players.seating import OPPONENT

_MODEL_KEYS = ("adapter", "noise", "dropout_rate", "use_beam")


def mention_idle_settings(setup: GameSetup, purpose: Purpose) -> None:
    hparams, seating = setup.hparams, setup.seating
    needs = unmet_needs(hparams)
    # A roster and a caller's own estimator take the place of what the hparams name.
    if any(map(is_search, seating.roster.values())):
        needs = {key: need for key, need in needs.items() if key not in SEARCH_KEYS}
    if isinstance(setup.advantage_fn, NStep):
        needs.pop("nb_steps", None)
    if not seating.all_models:
        needs |= dict.fromkeys(_MODEL_KEYS, Need("where no model plays"))
    if seating.has_only_bots:
        needs["temperature"] = Need("on bots")
    for key in SEAT_KEYS:
        readers = [player for player in seating.all_players if key in keys_read_by(player)]
        if readers and all(settings_of(player).only(key) for player in readers):
            needs[key] = Need("where each seat has its own")
    if all(model.is_local for model in seating.all_models):
        needs["serving"] = Need("unless a player is model or search, without a path")
    if hparams.mode == "staggered" and OPPONENT not in [it.name for it in seating.all_models]:
        needs["staggered_versions"] = Need("where no opponent has the learner's versions")
    if hparams.mode == "league" and not draws_past_versions(hparams):
        needs |= dict.fromkeys(LEAGUE_KEYS[1:], Need("unless league has a weight for past"))
    if purpose in ("games", "gate"):
        needs |= dict.fromkeys(("max_policy_lag", "max_disk_gb"), Need("outside serve and train"))
    elif hparams.max_policy_lag is not None and hparams.quotas_ahead > hparams.max_policy_lag:
        needs["quotas_ahead"] = Need("beyond max_policy_lag")
    if purpose in ("stream", "training"):
        if hparams.repeatable:
            needs["games_per_worker"] = Need("with repeatable, where the quota decides the games")
        for key in needs.keys() & keys_with(Role.AGENT_INHERITS) - {"nb_steps"}:
            needs[key] = Need("on the server's own players; agents inherit it")
    mention_idle(hparams, needs)
