"""Serves a model as a run would, and goes through the properties that a run relies on."""

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.learning.arena.entrants import Entrants
from diplo_gen.learning.checking import draws
from diplo_gen.learning.checking.boards import KINDS, MOVEMENT, TrialBoard, make_boards, small_board
from diplo_gen.learning.checking.differences import find_difference, rounding_of
from diplo_gen.learning.checking.probe import (
    FINITE,
    SHAPES,
    Edit,
    FaultError,
    Probe,
    Readout,
    SilenceError,
    pad_as_a_server_may,
)
from diplo_gen.models.inference.adapter_choice import choose_adapter
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.asks import Origin
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.batcher import MOST_IN_FLIGHT
from diplo_gen.models.inference.codecs import (
    AdapterCodec,
    Codec,
    fit_codec,
    make_codecs,
    pick_codec,
)
from diplo_gen.models.inference.connecting import connected
from diplo_gen.models.inference.fixed_shapes import shapes_for
from diplo_gen.models.inference.interfaces import find_misfit
from diplo_gen.models.versions.trials import Verdict
from diplo_gen.play.players.model_servers import serve_models
from diplo_gen.play.players.model_versions import ModelVersions
from diplo_gen.play.players.players import ModelPlayer, parse_player, settings_of
from diplo_gen.play.players.seating import make_seating

SIGNATURE, TWICE = "signature", "the same answer twice"
AMONG_OTHERS = "the same answer alone and among other boards"
DRAWS = "log-probabilities that fit its draws"
PROPERTIES = (SIGNATURE, SHAPES, FINITE, *KINDS, TWICE, AMONG_OTHERS, DRAWS)

_SECONDS_TO_TIME = 1.0
_MOST_PHASES_A_YEAR = 5


@dataclass
class Findings:
    """Of one version on one server."""

    name: str
    signature: str
    # By property: None if it holds, or else what broke it. One that was not tried is left out.
    faults: dict[str, str | None] = field(default_factory=dict)
    origin: Origin | None = None
    memory_size: int = 0
    boards_per_second: float | None = None

    def note(self, name: str, fault: str | None) -> None:
        self.faults[name] = self.faults.get(name) or fault

    def note_error(self, name: str, where: str, error: FaultError) -> None:
        for broken in filter(None, (name, error.broken)):
            self.note(broken, f"{where}, {error}")

    @property
    def failed(self) -> list[str]:
        return [name for name in PROPERTIES if self.faults.get(name)]


def check_player(name: str, given: Mapping[str, Any]) -> list[Findings]:
    """One for each server of the hparam `serving`, or for the embedded one."""
    if not isinstance(parse_player(name), ModelPlayer):
        raise InputError(f"check tries a model, such as model:PATH, and {name} is not one")
    given = {hparam_key(key): value for key, value in given.items()}
    hparams = as_hparams(given | {"players": [name], "mode": "self-play", "learner_seats": None})
    hparams = settings_of(parse_player(name)).over(hparams)
    (player,) = Entrants([name], hparams).names
    codecs = make_codecs(choose_adapter(hparams), hparams)
    seating = make_seating([player], hparams)
    (model,) = seating.all_models
    with serve_models(seating, hparams) as served:
        servers = [""] if model.is_local else hparams.servers
        versions = ModelVersions(seating, hparams, served, servers, _take_untried)
        asyncio.run(versions.start())
        pins = [pin for server in servers for pin in versions.pins[server][model].values()]
        shown = player if model.is_local else None
        return [asyncio.run(_check(pin.endpoint, shown, codecs, hparams)) for pin in pins]


async def _take_untried(endpoint: Endpoint) -> Verdict:
    """What a trial would refuse is to be among the findings."""
    return Verdict("")


async def _check(
    endpoint: Endpoint, name: str | None, codecs: Sequence[Codec], hparams: HParams
) -> Findings:
    async with connected(endpoint, shapes=shapes_for(hparams)) as backend:
        signatures = await backend.get_signatures()
        findings = Findings(name or str(endpoint), pick_codec(codecs, signatures).signature.name)
        try:
            codec = fit_codec(codecs, signatures, hparams)
        except AnswerError as error:
            findings.note(SIGNATURE, str(error))
            return findings
        findings.memory_size = codec.memory_size
        findings.note(SIGNATURE, find_misfit(codec.signature, signatures))
        if not findings.failed:
            await _Trial(Probe(backend, codec), hparams, findings).run()
    return findings


class _Trial:
    """A board whose answer is faulty when it is asked alone takes no part in the later steps.

    A recurrent model gets each board with the memory that it has left after the one before.
    """

    def __init__(self, probe: Probe, hparams: HParams, findings: Findings) -> None:
        self._probe, self._hparams, self._findings = probe, hparams, findings
        self._batch_size = max(2, hparams.batch_size)
        self._boards: list[TrialBoard] = []
        self._alone: list[Readout] = []
        self._rounding = 0.0

    async def run(self) -> None:
        findings = self._findings
        await self._ask_each_alone()
        findings.origin = self._probe.origin
        if not self._boards:
            return
        self._rounding = rounding_of(self._alone)
        for name, step in ((TWICE, self._twice), (AMONG_OTHERS, self._among), (DRAWS, self._draws)):
            try:
                await step()
            except FaultError as error:
                findings.note_error(name, "in a later request", error)
            if findings.faults.get(TWICE):  # Any other comparison would only show that again.
                break
        if findings.memory_size:
            await self._carry_memory()
        with contextlib.suppress(FaultError):
            findings.boards_per_second = await self._time()

    async def _ask_each_alone(self) -> None:
        for plain_board in make_boards(self._hparams):
            memory = self._alone[-1].next_memory if self._alone else None
            board = plain_board._replace(memory=memory)
            try:
                self._alone += await self._probe.read([board])
            except FaultError as error:
                # A fault that plain boards have too says nothing about the other kinds.
                is_general = board.kind == MOVEMENT or not self._boards
                kind = error.broken if is_general and error.broken else board.kind
                self._findings.note_error(kind, f"on {board.name}", error)
                if isinstance(error, SilenceError):
                    self._boards.clear()
                    return
            else:
                self._boards.append(board)
                for name in (SHAPES, FINITE, board.kind):
                    self._findings.note(name, None)

    async def _twice(self) -> None:
        again = [(await self._probe.read([board]))[0] for board in self._boards]
        self._findings.note(
            TWICE, find_difference(self._boards, self._alone, again, self._rounding)
        )

    async def _among(self) -> None:
        forward = list(range(len(self._boards)))
        requests: list[tuple[str, list[int], Edit | None]] = [
            ("among others", forward, None),
            ("among others", forward[::-1], None),
            ("among others", random.Random(0).sample(forward, len(forward)), None),
        ]
        if not isinstance(self._probe.codec, AdapterCodec):
            requests.append(("with padding that is not 0", forward, pad_as_a_server_may))
        for how, order, edit in requests:
            boards, alone = [self._boards[it] for it in order], [self._alone[it] for it in order]
            mixed = [
                it for some in self._batches(boards) for it in await self._probe.read(some, edit)
            ]
            fault = find_difference(boards, alone, mixed, self._rounding)
            self._findings.note(AMONG_OTHERS, fault and f"asked alone and then {how}: {fault}")

    async def _draws(self) -> None:
        probe, hparams, fault = self._probe, self._hparams, None
        if probe.codec.draws_sets:
            one_a_kind = {it.kind: it for it in reversed(self._boards) if it.temperatures}
            fault = await draws.judge_sampling(probe, [*one_a_kind.values()][::-1], self._rounding)
        elif any(it.draws for it in self._alone):
            if hparams.use_beam or hparams.noise or hparams.dropout_rate:
                return  # Its orders then do not come from one distribution.
            board = small_board(hparams)
            fault = await draws.judge_decisions(probe, board, self._batch_size, self._rounding)
        self._findings.note(DRAWS, fault)  # From logits, the worker itself draws.

    async def _carry_memory(self) -> None:
        """For as long as a game can last, since a state that grows overflows only late."""
        nb_phases = _MOST_PHASES_A_YEAR * self._hparams.max_nb_years
        memory = None
        for count, board in enumerate(itertools.islice(itertools.cycle(self._boards), nb_phases)):
            try:
                (readout,) = await self._probe.read([board._replace(memory=memory)])
            except FaultError as error:
                where = f"on {board.name}, with its memory of {counted(count, 'phase')}"
                self._findings.note_error(error.broken or board.kind, where, error)
                return
            memory = readout.next_memory

    async def _time(self) -> float:
        """With requests as a worker sends them, of a middle game."""
        size, moving = self._hparams.batch_size, [it for it in self._boards if it.kind == MOVEMENT]
        request = [(moving or self._boards)[0]._replace(temperatures=(1.0,))] * size
        await self._probe.play(request)
        began, nb_boards = time.monotonic(), 0
        while (seconds := time.monotonic() - began) < _SECONDS_TO_TIME:
            await asyncio.gather(*(self._probe.play(request) for _ in range(MOST_IN_FLIGHT)))
            nb_boards += MOST_IN_FLIGHT * size
        return nb_boards / seconds

    def _batches(self, boards: Sequence[TrialBoard]) -> Iterator[Sequence[TrialBoard]]:
        return (
            boards[at : at + self._batch_size] for at in range(0, len(boards), self._batch_size)
        )
