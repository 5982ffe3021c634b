"""The commands, the messages and a seed's games, as the lines of text that are pinned."""

import re
import shlex
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from diplo_gen import read_games
from tests.released.commands import PINS, diplo_gen

PROTOS = Path(__file__).resolve().parents[2] / "proto"
GOLDEN = sorted((PINS / "games").glob("*.txt"))
# The games that `uniform` and `backplay` start from, which a seed gives too.
EXPERTS = "--players dumbbot,random --seed 40 --num-games 6 --max-nb-years 30"


def describe_game(game):
    seats = ", ".join(map(" ".join, zip(game.assigned_powers, game.players, strict=True)))
    # An id starts with that of its run, which is random.
    source = game.start_source.partition("-")[2] or "the opening"
    yield f"game {game.game_number}, from {source}: {seats}"
    for phase in game.phases[:-1]:
        for power, orders in sorted(phase.orders.items()):
            if orders.value:
                yield f"  {phase.name} {power[:3]}  {', '.join(orders.value)}"
    yield f"  {game.phases[-1].name} {game.done_reason}"
    for power in sorted(game.assigned_powers):
        centers = " ".join(sorted(game.phases[-1].state.centers[power].value))
        reward, first_return = sum(game.rewards[power].value), game.returns[power].value[0]
        yield f"    {power[:3]} reward {reward:.3f}, first return {first_return:.3f}: {centers}"


def record(flags, experts, folder):
    words = shlex.split(flags.replace("EXPERTS", f"'{experts}'"))
    diplo_gen("run", "--out", folder, *words, cwd=PINS)
    games = sorted(read_games(folder), key=lambda game: game.game_number)
    return [flags, *(line.rstrip() for game in games for line in describe_game(game))]


def describe_flags():
    """A line for each flag, which says whether it takes no value, one or several."""
    for command in re.findall(r"^  (\S+)", diplo_gen("--help"), re.M):
        usage = diplo_gen(command, "--help").partition("\n\n")[0]
        yield command
        for flag, rest in re.findall(r"(--[\w-]+)((?:\s+\[?[A-Z{][^\s\]]*| \.\.\.)*)", usage):
            yield f"{command} {flag}" + " VALUE" * bool(rest) + " ..." * ("..." in rest)


def describe_protos():
    """A line for each method, field and enum value of the messages that users' programs see."""
    sources = [f"diplo_gen/protos/{name}.proto" for name in ("game", "stream", "environment")]
    with tempfile.NamedTemporaryFile() as compiled:
        assert protoc.main(["protoc", f"-I{PROTOS}", f"-o{compiled.name}", *sources]) == 0
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file

    def describe(message, prefix):
        name = f"{prefix}{message.name}"
        for field in message.field:
            kind = field.type_name or field.Type.Name(field.type)
            yield f"{name}.{field.name} = {field.number} {field.Label.Name(field.label)} {kind}"
        for enum in message.enum_type:
            yield from (f"{name}.{value.name} = {value.number}" for value in enum.value)
        for nested in message.nested_type:
            yield from describe(nested, f"{name}.")

    for file in files:
        for service in file.service:
            for it in service.method:
                reply = "stream " * it.server_streaming + it.output_type
                yield f"/{file.package}.{service.name}/{it.name} {it.input_type} -> {reply}"
        for message in file.message_type:
            yield from describe(message, "")
