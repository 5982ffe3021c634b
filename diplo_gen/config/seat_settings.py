"""The hparams that a seat may have for itself, in the place of the run's."""

from dataclasses import dataclass

import pydantic

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams, hparam_key
from diplo_gen.config.values import describe_mistake

SEARCH_KEYS = tuple(key for key in HParams.model_fields if key.startswith("search_"))
SEAT_KEYS = ("temperature", *SEARCH_KEYS)


@dataclass(frozen=True)
class SeatSettings:
    """Two spellings of the same settings are equal, and have the same text."""

    pairs: tuple[tuple[str, float], ...] = ()  # in the order of SEAT_KEYS

    def __bool__(self) -> bool:
        return bool(self.pairs)

    def __or__(self, other: "SeatSettings") -> "SeatSettings":
        return _in_order(dict(self.pairs) | dict(other.pairs))

    def __str__(self) -> str:
        return ",".join(f"{key}={str(value).removesuffix('.0')}" for key, value in self.pairs)

    def get(self, key: str) -> float | None:
        return dict(self.pairs).get(key)

    def only(self, key: str) -> "SeatSettings":
        return SeatSettings(tuple(pair for pair in self.pairs if pair[0] == key))

    def over(self, hparams: HParams) -> HParams:
        """The hparams as this seat has them."""
        return hparams.model_copy(update=dict(self.pairs)) if self.pairs else hparams


def parse_settings(text: str, player: str) -> SeatSettings:
    """From `key=value,…`. Raises InputError, which names the `player`."""
    given: dict[str, str] = {}
    for entry in filter(str.strip, text.split(",")):
        written, equals, value = entry.partition("=")
        key = hparam_key(written)
        if key not in SEAT_KEYS or not equals:
            fault = f"unknown setting {key!r:.80}" if equals else f"{key!r:.80} is not key=value"
            raise InputError(f"player {player:.300}: {fault}; a seat takes {', '.join(SEAT_KEYS)}")
        if key in given:
            raise InputError(f"player {player:.300}: {key} is set twice")
        given[key] = value.strip()
    if not given:
        return SeatSettings()
    try:
        checked = HParams.model_validate(given)
    except pydantic.ValidationError as error:
        raise InputError(describe_mistake(error, given, f"player {player:.300}: ")) from None
    return _in_order({key: getattr(checked, key) for key in given})


def _in_order(values: dict[str, float]) -> SeatSettings:
    return SeatSettings(tuple((key, values[key]) for key in SEAT_KEYS if key in values))
