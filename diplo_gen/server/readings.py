"""The streams that are open, and how far each has been read."""

from dataclasses import dataclass

from diplo_gen.data.store.index import Selection
from diplo_gen.server.consumers import Reader


@dataclass(eq=False)
class Reading:
    """One call of `Stream.Read`. It lasts as long as the call, and nothing of it is stored."""

    reader: Reader
    reader_id: str
    selection: Selection
    handover: str
    resume_phases: dict[str, int]  # as in Consumer
    sent: int  # offsets, both
    reported: int
    has_reported: bool = False
    is_of_loader: bool = False  # It is known once it has asked for more.


class Readings(list[Reading]):
    def of(self, reader: Reader) -> list[Reading]:
        return [reading for reading in self if reading.reader == reader]

    def count_of(self, key: str) -> int:
        return sum(reading.reader.key == key for reading in self)

    def rival_of(self, reader: Reader, reader_id: str) -> Reader | None:
        """Somebody else who is reading this reader's items under its name, if anybody is."""
        rivals = [
            reading
            for reading in self
            if reader.name
            and reading.reader.name == reader.name
            and (reading.reader == reader or reading.reader.nb_shards != reader.nb_shards)
        ]
        is_among_them = any(reading.reader_id == reader_id for reading in rivals)
        return rivals[0].reader if rivals and not is_among_them else None
