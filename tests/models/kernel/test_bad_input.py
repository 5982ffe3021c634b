"""Whatever the kernel is given, it answers or refuses. scripts/sanitize runs these too."""

import contextlib
import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diplo_gen import Game, InputError
from diplo_gen.models.kernel.weights import read_weights, write_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE
from tests.models.kernel.boards import bundled, lesson_for, request_for, slopes_for, varied_games

SOUND_FILE = BUNDLED["model-3"] / KERNEL_FILE
SOUND = SOUND_FILE.read_bytes()


def changed(inputs, name, place, number):
    array = inputs[name].copy()
    array[place] = number
    return inputs | {name: array}


@pytest.mark.parametrize(
    ("name", "place", "number"),
    [
        ("board_state", (1, 5, 0), 2),
        ("board_state", (1, 5, slice(3, 5)), 1),
        ("prev_orders_state", (1, 80, 39), 255),
        ("phase", (1, 0), 3),
        ("options", (1, 4), -1),
        ("options", (1, 4), 19367),
        ("option_provinces", (1, 4), 81),
        ("option_provinces", (1, 4), -2),
        ("step_counts", (1, 2), 5),
        ("step_starts", (1, 2, 0), 30000),
        ("step_sizes", (1, 2, 0), 0),
        ("temperature", (1, 0), -1),
        ("temperature", (1, 0), np.nan),
        ("uniforms", (1, 0, 2, 0), 1.5),
        ("candidates", (1, 0), 10**6),
        ("candidate_counts", 1, 10**6),
    ],
)
def test_a_number_out_of_range_is_refused_by_its_inputs_name(name, place, number):
    network = bundled("model-1" if name.startswith("candidate") else "model-2").compiled()
    with pytest.raises(ValueError, match=f"the input '{name}'"):
        network.draw(changed(request_for([Game(), Game()]), name, place, number))


def test_an_input_that_is_missing_or_of_another_type_or_shape_is_refused_by_name():
    network, inputs = bundled("model-2").compiled(), request_for([Game()])
    faults = {
        "should be an array of int32": inputs | {"phase": inputs["phase"].astype(np.int64)},
        r"has the shape \[1, 2\], not \[1, 3\]": inputs | {"phase": inputs["phase"][:, :2]},
        "is missing": {name: inputs[name] for name in inputs.keys() - {"phase"}},
    }
    for fault, request in faults.items():
        with pytest.raises(ValueError, match=f"the input 'phase' {fault}"):
            network.draw(request)


def test_the_highest_uniform_never_draws_an_option_that_is_closed():
    inputs = request_for([Game()], [1])
    # Austria orders its first unit twice, and only the first option names no province.
    for name in ("step_starts", "step_sizes"):
        inputs[name][0, 0, 1] = inputs[name][0, 0, 0]
    inputs["option_provinces"][0, 0] = -1
    inputs["uniforms"][:] = 1
    choices, log_probs, _ = bundled("model-2").compiled().draw(inputs)
    assert choices[0, 0, 0, 0] > 0
    assert (choices[0, 0, 0, 1], log_probs[0, 0, 0, 1]) == (0, 0)


@pytest.mark.parametrize("temperature", [0, 1])
def test_weights_that_overflow_give_log_probabilities_that_are_no_numbers(temperature):
    weights = bundled("model-2")
    arrays = {name: 1e30 * array for name, array in weights.arrays.items()}
    inputs = request_for([Game()], [temperature])
    _, log_probs, values = weights._replace(arrays=arrays).compiled().draw(inputs)
    assert np.isnan(log_probs[0, 0, :, :3]).all()
    assert not np.isfinite(values).any()


@pytest.mark.parametrize("name", BUNDLED)
@given(data=st.data())
def test_a_request_with_any_numbers_is_answered_within_its_steps_or_refused(name, data):
    network, first = bundled(name).compiled(), data.draw(st.integers(0, len(varied_games()) - 2))
    lesson = lesson_for(network, request_for(varied_games()[first : first + 2], [1]))
    slopes = slopes_for(network, lesson)
    for key in data.draw(st.lists(st.sampled_from(sorted(lesson)), min_size=1, max_size=3)):
        cells = lesson[key].copy().reshape(-1).view(np.uint8)
        for place in data.draw(st.lists(st.integers(0, len(cells) - 1), min_size=1, max_size=4)):
            cells[place] = data.draw(st.integers(0, 3) | st.integers(0, 255))
        lesson[key] = cells.view(lesson[key].dtype).reshape(lesson[key].shape)
    with contextlib.suppress(ValueError):
        choices = network.draw(lesson)[0][:, 0]
        is_real = np.arange(choices.shape[2]) < lesson["step_counts"][..., None]
        assert ((choices >= 0) & (choices < lesson["step_sizes"]))[is_real].all()
    for call in (network.score, network.offer, lambda inputs: network.gradient(inputs, slopes)):
        with contextlib.suppress(ValueError):
            call(lesson)


def test_a_file_is_read_as_it_was_written(tmp_path):
    write_weights(tmp_path / "again", read_weights(SOUND_FILE))
    assert (tmp_path / "again").read_bytes() == SOUND


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("version") / "kernel_weights"


@given(
    place=st.integers(0, len(SOUND) - 1), size=st.integers(0, len(SOUND)), put=st.binary(max_size=9)
)
def test_a_file_with_any_damage_is_refused_by_name(file, place, size, put):
    damaged = SOUND[:place] + put + SOUND[place + size :]
    file.write_bytes(damaged if damaged != SOUND else b"")
    with pytest.raises(InputError, match="kernel_weights is damaged"):
        read_weights(file)


numbers = st.integers(-2, 70) | st.integers() | st.floats()
anything = numbers | st.none() | st.booleans() | st.text(max_size=3) | st.lists(numbers, max_size=3)


@given(data=st.data())
def test_a_file_that_is_wrong_in_spite_of_its_checksum_is_refused_by_name_or_runs(file, data):
    line, _, payload = SOUND[:-32].partition(b"\n")
    header = json.loads(line)
    part = data.draw(st.sampled_from([header, header["shapes"], header["declared"]]))
    key = data.draw(st.sampled_from(range(4) if isinstance(part, list) else sorted(part)))
    if data.draw(st.booleans()):
        part[key] = data.draw(anything)
    else:
        place = data.draw(st.integers(0, len(payload)))
        payload = payload[:place] + data.draw(st.binary(max_size=8)) + payload[place + 4 :]
    content = json.dumps(header).encode() + b"\n" + payload
    file.write_bytes(content + hashlib.sha256(content).digest())
    try:
        network = read_weights(file).weights.compiled()
    except InputError as error:
        assert str(error).startswith(f"{file} is damaged")  # noqa: PT017
    else:
        assert network.draw(request_for([Game()]))[2].shape == (1, 7)


def test_weights_that_are_not_finite_are_refused_by_name(file):
    stored = read_weights(SOUND_FILE)
    arrays = dict(stored.weights.arrays, own_1=stored.weights.arrays["own_1"] * np.inf)
    write_weights(file, stored._replace(weights=stored.weights._replace(arrays=arrays)))
    with pytest.raises(InputError, match="the array 'own_1' is not finite"):
        read_weights(file)
