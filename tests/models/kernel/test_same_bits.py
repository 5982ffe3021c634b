import hashlib

import numpy as np
import pytest

from diplo_gen import make_batch, read_games
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.model_folders import BUNDLED
from tests.commands import diplo_gen
from tests.models.kernel.boards import (
    bundled,
    lesson_for,
    request_for,
    slopes_for,
    varied_games,
    widened,
)


def everything(network, inputs):
    lesson = lesson_for(network, inputs)
    gradient = network.gradient(lesson, slopes_for(network, lesson))
    arrays = *network.draw(inputs), *network.offer(lesson), *gradient.values()
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize("name", BUNDLED)
def test_every_instruction_set_gives_the_same_answers_and_gradient(name, times):
    weights = bundled(name) if times == 1 else widened(bundled(name), times)
    inputs = request_for(varied_games()[:: 2 * times])
    *quicker, baseline = (weights.compiled(each) for each in _kernel.instruction_sets())
    expected = everything(baseline, inputs)
    for network in quicker:
        assert everything(network, inputs) == expected


def test_an_instruction_set_that_the_processor_lacks_is_refused():
    with pytest.raises(ValueError, match="lacks the instruction set mmx"):
        bundled("model-2").compiled("mmx")


@pytest.mark.parametrize("name", BUNDLED)
def test_a_boards_answer_is_the_same_alone_and_among_others(name):
    network, games = bundled(name).compiled(), varied_games()
    together = network.draw(request_for(games))
    for row, game in enumerate(games):
        for alone, whole in zip(network.draw(request_for([game], seed=row)), together, strict=True):
            assert alone[0].tobytes() == whole[row][..., : alone.shape[-1]].tobytes()


def test_padding_may_hold_any_number_and_an_array_may_have_any_strides():
    network, inputs = bundled("model-2").compiled(), request_for(varied_games()[:1])
    padded = dict(inputs)
    for name in ("options", "option_provinces", "step_starts", "step_sizes", "uniforms"):
        widths = [(0, 0)] * (inputs[name].ndim - 1) + [(0, 3)]
        padded[name] = np.asfortranarray(np.pad(inputs[name], widths, constant_values=-7))
    for plain, wide in zip(network.draw(inputs), network.draw(padded), strict=True):
        np.testing.assert_array_equal(wide[..., : plain.shape[-1]], plain)


def digest_of_run(folder, player, *flags):
    """Of each game's orders, and of every bit of its log-probabilities and values."""
    words = "run", "--out", folder, f"--players={player}", "--seed=29", "--num-games=12", *flags
    done = diplo_gen(*words, "--max-nb-years=12")
    assert done.returncode == 0, done.stderr
    batch = make_batch(sorted(read_games(folder), key=lambda game: game.game_number))
    arrays = batch.orders, batch.log_probs, batch.values
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


# As the first build played them. Any compiler and any processor must give the same.
DIGESTS = {
    "model-1": "49df2dba8979ed58",
    "model-2": "81ff2a664a9f8cb8",
    "model-3": "08f96e2e613ac4f9",
}


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(1, 64), (2, 1)], ids=str)
@pytest.mark.parametrize("player", DIGESTS)
def test_a_seed_gives_the_same_bits_at_any_worker_count_and_batch_size(player, sizes, tmp_path):
    workers, batch_size = sizes
    flags = f"--workers={workers}", f"--batch-size={batch_size}"
    assert digest_of_run(tmp_path, player, *flags) == DIGESTS[player]
