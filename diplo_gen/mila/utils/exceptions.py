"""MILA's `diplomacy.utils.exceptions`. Every mistake of a program raises InputError here."""

from diplo_gen.base.errors import InputError

DiplomacyException = MapPowerException = InputError
