import asyncio
import json
from collections import Counter

import numpy as np
import pytest

from diplo_gen import (
    Game,
    InputError,
    Query,
    as_hparams,
    generate_trajectory,
    make_batch,
    order_vocabulary,
    read_games,
)
from diplo_gen.base.errors import RunError
from diplo_gen.models.inference.dipnet_adapter import (
    BEAM_SIGNATURE,
    SAMPLING_SIGNATURE,
    DipNetReplyDecoder,
    DipNetRequestBuilder,
)
from diplo_gen.models.inference.interfaces import Adapter
from diplo_gen.models.inference.native_adapter import NativeReplyDecoder, NativeRequestBuilder
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import write_tensor
from tests.commands import Background, diplo_gen
from tests.games import POWERS, dipnet_games, lists, play, read_json, replay, run, without_ids
from tests.light_serving import light_serving

VOCABULARY = order_vocabulary()


@pytest.fixture(scope="module")
def dipnet(tmp_path_factory):
    from tests.models.inference.dipnet_model import write_dipnet_model  # It loads TensorFlow.

    folder = tmp_path_factory.mktemp("dipnet")
    write_dipnet_model(folder / "1")
    with Background("model-server", "--model_base_path", folder, "--port", 0) as server:
        yield {"serving": server.read_line().split()[-1], "adapter": "dipnet"}


def candidate_sets(values):
    return [set(step) - {0} for step in np.reshape(values, (-1, 240)).tolist()]


def test_it_builds_the_tensors_that_dipnet_sent(reference_data):
    captured = read_json(reference_data / "dipnet/serving/requests.json.gz")
    saved, game = dipnet_games(reference_data)["stub_game"], Game()
    builder, nb_checked = DipNetRequestBuilder(as_hparams({})), 0
    seeds = {power: saved.kwargs[power].player_seed for power in POWERS}
    for phase_ix, phase in enumerate(saved.phases[:-1]):
        assert game.get_current_phase() == phase.name
        for request in (own for own in captured if own["phase_ix"] == phase_ix):
            built = builder.build([Query(game, (request["power"],), 1.0, seeds)])
            assert (builder.signature.name, set(built)) == (
                request["signature"],
                set(request["inputs"]),
            )
            for name, sent in request["inputs"].items():
                write_tensor(tensor := pb.TensorProto(), built[name])
                assert pb.DataType.Name(tensor.dtype) == sent["dtype"]
                assert list(built[name].shape) == sent["shape"]
                assert getattr(tensor, sent["wire_field"][0])
                values = built[name].ravel().tolist()
                if name == "candidates":
                    assert candidate_sets(values) == candidate_sets(sent["values"])
                else:
                    assert values == ([b""] if name == "request_id" else sent["values"])
            nb_checked += 1
        for power, orders in lists(phase.orders).items():
            game.set_orders(power, orders)
        game.process()
    assert nb_checked == 138


@pytest.mark.parametrize("signature", [SAMPLING_SIGNATURE, BEAM_SIGNATURE])
def test_the_signatures_are_those_of_dipnets_export(reference_data, signature):
    path = reference_data / "dipnet/serving/saved_model_signatures.json"
    exported = json.loads(path.read_text())[signature.name]
    for specs, found in (
        (signature.inputs, exported["inputs"]),
        (signature.outputs, exported["outputs"]),
    ):
        assert set(specs) == set(found)
        for name, spec in specs.items():
            assert found[name]["dtype"] == spec.dtype
            assert found[name]["shape"] in (None, [size or -1 for size in spec.shape])
    builder = DipNetRequestBuilder(as_hparams({"use_beam": signature is BEAM_SIGNATURE}))
    built = builder.build([Query(Game(), ("ITALY",), 1, {"ITALY": 0})])
    assert built["decoder_type"].tolist() == [exported["decoder_type"]]


def test_a_game_records_the_models_orders_and_sends_it_the_hparams(dipnet):
    hparams = dipnet | {"temperature": 0.5, "noise": 0.25, "dropout_rate": 0.125, "max_nb_years": 8}
    saved = play("model", hparams=hparams)
    assert {phase.name[-1] for phase in saved.phases} >= {"M", "A"}
    for phase, game in replay(saved):
        assert not phase.sampled_orders or phase.name.endswith("A")
        for slot, power in enumerate(POWERS):
            policy = phase.policy[power]
            assert phase.state_value[power] == 0.5 + 2.5 + 12.5 + 1000
            assert (policy.draw_prob, policy.draw_action) == (slot / 8, slot >= 4)
            assert list(policy.log_probs) == [-token / 1024 for token in policy.tokens]
            assert bool(policy.tokens) == bool(game.get_orderable_locations(power))
            if phase.name.endswith("M"):
                assert len(lists(phase.orders)[power]) == len(phase.state.units[power].value)
    assert make_batch([saved]).has_policy[0].all()


def test_games_in_one_request_are_those_played_alone(dipnet):
    hparams = dipnet | {"seed": 1, "max_nb_years": 4, "use_beam": True}

    async def together():
        games = [
            generate_trajectory(["model", "dumbbot"], None, None, hparams=hparams, game_number=n)
            for n in range(4)
        ]
        return await asyncio.gather(*games)

    for number, game in enumerate(run(together())):
        alone = play(["model", "dumbbot"], hparams=hparams, game_number=number)
        assert without_ids(game) == without_ids(alone)


@pytest.mark.parametrize(("temperature", "share"), [(0, 1), (1, 1 / (1 + np.exp(-1)))])
def test_a_beam_is_drawn_by_temperature_and_its_log_prob_spread(dipnet, temperature, share):
    hparams = dipnet | {"use_beam": True, "temperature": temperature, "max_nb_years": 20}
    totals = Counter()
    for phase in play("model", hparams=hparams).phases:
        for policy in phase.policy.values():
            if policy.tokens:
                assert len(set(policy.log_probs)) == 1
                totals[round(sum(policy.log_probs), 3)] += 1
    assert set(totals) <= {-1, -2}
    assert totals[-1] / totals.total() == pytest.approx(share, abs=0.08 * temperature)


def test_markers_and_a_second_build_in_one_place_are_dropped():
    game = Game()
    game.set_state(
        {"name": "W1901A", "units": {}, "centers": {"RUSSIA": ["STP", "MOS", "SEV", "WAR"]}}
    )
    tokens = [
        VOCABULARY.index(text) for text in ("A STP B", "<EOS>", "F STP/NC B", "WAIVE", "A MOS B")
    ]
    outputs = {
        "000_selected_tokens": np.array([tokens]),
        "001_log_probs": np.array([[-1, -2, -3, -4, -5]]),
        "002_draw_prob": np.zeros(1),
        "003_state_value": np.zeros(1),
    }
    decode = DipNetReplyDecoder(as_hparams({})).decode
    decision = decode([Query(game, ("RUSSIA",), 1, {})], outputs)[0]["RUSSIA"]
    assert (decision.orders, decision.log_probs) == (["A STP B", "WAIVE"], [-1, -4])
    outputs["000_selected_tokens"][0, 0] = 13_042
    with pytest.raises(RunError, match="id 13042"):
        decode([Query(game, ("RUSSIA",), 1, {})], outputs)


def test_run_takes_the_adapter_from_its_flag(dipnet, tmp_path):
    flags = [f"--{key}={value}" for key, value in dipnet.items()]
    done = diplo_gen(
        "run", "--out", tmp_path, "--num-games=2", "--max-nb-years=2", "--workers=1", *flags
    )
    assert done.returncode == 0, done.stderr
    assert [game.phases[0].policy["TURKEY"].draw_prob for game in read_games(tmp_path)] == [
        0.75
    ] * 2


class DoublesValues(NativeReplyDecoder):
    def decode(self, queries, outputs):
        return super().decode(queries, outputs | {"values": 2 * outputs["values"]})


OWN_ADAPTER = Adapter(NativeRequestBuilder, DoublesValues)


def test_an_adapter_of_ones_own_is_named_in_the_hparams():
    with light_serving() as model:
        hparams = {"serving": model.address, "adapter": f"{__name__}:OWN_ADAPTER"}
        assert play("model", hparams=hparams).phases[0].state_value["ITALY"] == 2


@pytest.mark.parametrize(
    ("player", "hparams", "message"),
    [
        ("model", {"adapter": "dipent"}, "did you mean 'dipnet'"),
        ("model", {"adapter": "tests.nowhere:ADAPTER"}, "cannot load the adapter"),
        ("model", {"adapter": "tests.games:POWERS"}, "is no adapter"),
        ("model", {"adapter": "native", "use_beam": True}, "cannot honour"),
        ("model", {"adapter": "native"}, "has no signature 'serving_default'"),
        ("search", {}, "needs logits"),
    ],
)
def test_what_an_adapter_cannot_do_is_refused(dipnet, player, hparams, message):
    with pytest.raises(InputError, match=message):
        play(player, hparams=dipnet | hparams)
