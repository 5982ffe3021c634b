import asyncio
import itertools

import numpy as np
import pytest

from diplo_gen import InputError, as_hparams, generate_trajectory
from diplo_gen.models.inference.backend import Prediction
from diplo_gen.models.inference.fixed_shapes import PaddingBackend, Shape, choose_shape, shapes_for
from diplo_gen.models.inference.native_adapter import SAMPLE_ORDERS
from diplo_gen.play.search.boards import set_temperatures
from tests.drawing_model import drawing_model
from tests.games import play, run, without_ids


async def play_many(players, **hparams):
    hparams = {"seed": 1, "max_nb_years": 2, "batch_size": 8, "search_candidates": 2} | hparams
    games = [
        generate_trajectory([player], None, None, hparams=hparams, game_number=number)
        for number, player in enumerate(players)
    ]
    return [without_ids(game) for game in await asyncio.gather(*games)]


@pytest.mark.slow
@pytest.mark.parametrize("draws_orders", [False, True])
def test_a_server_sees_at_most_twelve_shapes_and_no_game_changes(fake, draws_orders):
    if draws_orders:
        fake.signature, fake.model = SAMPLE_ORDERS, drawing_model
    model, seen = fake.model, set()

    def note_shape(inputs):
        seen.add(tuple(inputs[name].shape for name in sorted(inputs)))
        return model(inputs)

    fake.model, players = note_shape, ["model"] * 5 + ["search"] * 3
    expected = run(play_many(players, serving=fake.address))
    assert len(seen) > 12
    seen.clear()
    assert run(play_many(players, serving=fake.address, fixed_shapes=True)) == expected
    assert 1 < len(seen) <= 12


def test_padded_requests_get_smaller_for_a_server_that_finds_them_too_large(fake):
    expected = run(play_many(["model"] * 8, serving=fake.address))
    fake.most_rows = 5
    assert run(play_many(["model"] * 8, serving=fake.address, fixed_shapes=True)) == expected


@pytest.mark.parametrize(("batch_size", "nb_candidates"), [(1, 1), (64, 8), (1000, 256)])
def test_twelve_shapes_hold_any_request_of_a_run(batch_size, nb_candidates):
    hparams = as_hparams(
        {"fixed_shapes": True, "batch_size": batch_size, "search_candidates": nb_candidates}
        | {"players": "search"}
    )
    shapes, chosen = shapes_for(hparams), set()
    counts = range(1, batch_size + 1, 3)
    widths, nb_sets = (1, 1024, 1025, 2049, 4097, 32767), (1, len(set_temperatures(hparams)))
    for needed in itertools.product(counts, widths, nb_sets, (1, 18, 19, 34)):
        shape = choose_shape(shapes, Shape(*needed))
        assert np.greater_equal(shape[1:], needed[1:]).all()
        chosen.add(shape)
    assert len(chosen) <= 12


def test_a_request_of_rare_width_goes_in_parts_and_comes_back_whole():
    class Echo:
        async def predict(self, signature_name, inputs):
            sent.append(inputs["candidates"].shape)
            return Prediction({"logits": inputs["candidates"]}, 1)

    sent, candidates = [], np.arange(10 * 3000).reshape(10, 3000)
    backend = PaddingBackend(Echo(), shapes_for(as_hparams({"fixed_shapes": True})))
    prediction = run(backend.predict("", {"candidates": candidates}))
    assert sent == [(4, 4096)] * 3
    assert np.array_equal(prediction.outputs["logits"], candidates)


def test_it_is_refused_with_an_adapter(fake):
    with pytest.raises(InputError, match="pad in the request builder"):
        play("model", hparams={"serving": fake.address, "adapter": "dipnet", "fixed_shapes": True})
