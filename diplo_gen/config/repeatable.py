"""What cannot go with the hparam `repeatable`."""

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.start_entries import OwnGamesEntry

# These change no quota, so a restart may change them.
FREE_KEYS = frozenset(
    """
    workers games_per_worker worker_timeout pool ray_address batch_size quotas_ahead max_disk_gb
    """.split()
)


def unrepeatable(what: str, reason: str) -> InputError:
    return InputError(f"{what} cannot go with repeatable: {reason}")


def refuse_unrepeatable(hparams: HParams) -> None:
    """Raises InputError for a setting that would let the clock or the workers decide a quota."""
    if not hparams.repeatable:
        return
    if hparams.update_interval:
        raise unrepeatable("update_interval", "it cuts games by the clock; use update_phases")
    if hparams.max_policy_lag is not None:
        raise unrepeatable("max_policy_lag", "play is always exactly one version behind")
    if hparams.quotas_ahead > 1:
        raise unrepeatable("quotas_ahead above 1", "play is always exactly one quota ahead")
    if hparams.serving:
        reason = "a server merges requests as they come, which changes its rounding"
        raise unrepeatable("serving", f"{reason}; name the model's folder, as model:PATH")
    if any(isinstance(entry, OwnGamesEntry) for entry in hparams.start_entries):
        raise unrepeatable("the start own_games", "it draws on whichever games have ended by then")
