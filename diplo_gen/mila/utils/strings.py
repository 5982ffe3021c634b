"""MILA's `diplomacy.utils.strings`, as far as a local game uses them."""

from diplo_gen.mila import power, settings

ALL_GAME_STATUSES = settings.ALL_GAME_STATUSES
FORMING, ACTIVE, PAUSED, COMPLETED, CANCELED = ALL_GAME_STATUSES
DUMMY = power.DUMMY
SERVER_TYPE = power.SERVER_TYPE
