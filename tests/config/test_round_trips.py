import json
import pickle

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from diplo_gen import HParams, as_hparams
from diplo_gen.cli.arguments import Parser, add_hparam_flags, given_hparams
from diplo_gen.play.players.seating import make_seating

PATHS = st.from_regex(r"[a-zé0-9]([a-zé0-9 ./#:'\"\t\xa0*\[-]{0,6}[a-z])?", fullmatch=True)
SCHEDULES = st.floats(1, 99) | st.dictionaries(st.integers(0, 999), st.floats(1, 99), min_size=1)
ENTRIES = st.one_of(
    st.fixed_dictionaries({"kind": st.just(kind)} | needed, optional={"weight": SCHEDULES} | own)
    for kind, needed, own in (
        ("beginning", {}, {"name": st.sampled_from(["Main", "007", "no", "1e3"])}),
        ("random_opening", {}, {"phases": SCHEDULES}),
        ("backplay", {}, {"window": SCHEDULES, "years": st.just("1903-1905")}),
        ("positions", {"files": st.lists(PATHS, min_size=1, max_size=2)}, {}),
        ("own:Start", {}, {"year": st.sampled_from([1904, "1904", 0.5, True, "no", [1], None])}),
    )
)
CHOICES = {
    "players": st.sampled_from(["model", "search,model", "model-1,model", "model,easy", "Easy"]),
    "mode": st.sampled_from(["self-play", "supervised", "Staggered"]),
    "league": st.dictionaries(st.sampled_from(["past", "easy"]), st.floats(1e-6, 9), min_size=1),
    "power": st.just("france"),
    "map": st.sampled_from(["standard", "standard_france_austria"]),
    "start_strategy": st.lists(ENTRIES, min_size=1, max_size=3, unique_by=lambda it: it["kind"]),
    "expert_dataset": st.lists(PATHS, max_size=2),
    "adapter": st.sampled_from(["auto", "native", "dipnet"]),
    "serving": st.sampled_from(["localhost:1", "a:1,b:2"]),
    "seed": st.integers(0, 2**64 - 1),
    "learner_seats": st.integers(1, 2),
    "update_phases": st.integers(0, 9),
    "record": st.just("compact"),
}
BY_TYPE = {bool: st.booleans(), int: st.integers(1, 30), float: st.floats(1e-9, 0.999)}
HPARAMS = st.fixed_dictionaries(
    {},
    optional={
        key: BY_TYPE[field.annotation]
        for key, field in HParams.model_fields.items()
        if field.annotation in BY_TYPE and key != "worker_timeout"
    }
    | CHOICES,
).map(as_hparams)


def parsed(*words):
    parser = Parser()
    add_hparam_flags(parser)
    return as_hparams(given_hparams(parser.parse([*map(str, words)])))


def as_flags(hparams):
    for key, value in hparams.model_dump(mode="json").items():
        if key == "expert_dataset":
            yield from (f"--{key}={path}" for path in value)
        elif key == "players":
            yield f"--{key}={','.join(value)}"
        elif value is not None:
            yield f"--{key}={value if isinstance(value, str) else json.dumps(value)}"


def seated(hparams):
    seating = make_seating(hparams.players, hparams)
    return seating.players, seating.models, seating.local_paths, seating.learner_seats


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(hparams=HPARAMS)
@example(hparams=as_hparams({"expert_dataset": ["games"], "start_strategy": "beginning"}))
def test_hparams_survive_every_round_trip_and_seat_the_same_models(tmp_path_factory, hparams):
    def through_a_file(text):
        path = tmp_path_factory.getbasetemp() / "round_trip"
        path.write_text(text, encoding="utf-8")
        return parsed("--hparams", path)

    for twin in (
        as_hparams(hparams.model_dump()),
        HParams(**hparams.model_dump(exclude_unset=True)),
        HParams(**hparams.model_dump(exclude_defaults=True)),
        HParams.model_validate_json(hparams.model_dump_json()),
        hparams.replace(),
        pickle.loads(pickle.dumps(hparams)),
        through_a_file(hparams.model_dump_json()),
        through_a_file(yaml.dump(hparams.model_dump())),
        through_a_file(yaml.safe_dump(hparams.model_dump(mode="json"), allow_unicode=True)),
        parsed(*as_flags(hparams)),
    ):
        assert (twin, seated(twin)) == (hparams, seated(hparams))
