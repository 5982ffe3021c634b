"""NumPy's numbers and arrays give the same results as Python's, in every public argument."""

import numpy as np
import pytest

from diplo_gen import (
    Game,
    HParams,
    InputError,
    as_hparams,
    draw_board,
    get_reward_fn,
    make_batch,
    mila,
    model_inputs,
    sampling_inputs,
)
from diplo_gen.config.hparams import POWERS
from tests.games import play


@pytest.fixture(scope="module")
def game():
    return play(["random"], hparams={"max_nb_years": 80, "seed": 1})


def moves(**arguments):
    saved = play(["random"], hparams={"max_nb_years": 1, "seed": 1}, **arguments)
    return list(saved.assigned_powers), [phase.orders["ITALY"].value[:] for phase in saved.phases]


def starts(entry):
    return as_hparams({"start_strategy": [entry]}).start_strategy


WITH_A_NUMBER = {
    "minibatches": lambda game, n: list(map(len, make_batch([game]).minibatches(n, True, n))),
    "sequences": lambda game, n: str(make_batch([game]).sequences(n)),
    "draw_board": draw_board,
    "play_out": lambda game, n: Game().play_out("random", n, last_year=n),
    "game_number": lambda game, n: moves(game_number=n),
    "a reward's parameter": lambda game, n: repr(get_reward_fn("SumOfSquares", pot_size=n)),
    "a class's argument": lambda game, n: starts({"kind": "mine:Start", "years": [n]}),
    "temperatures": lambda game, n: str(sampling_inputs([Game()], [n], seed=n)),
    "HParams": lambda game, n: HParams(seed=n, max_nb_years=n).model_dump_json(),
}
WITH_A_LIST = {
    "powers": lambda game, kind: str(make_batch([game], kind(["FRANCE", "ITALY"]))),
    "players": lambda game, kind: as_hparams({"players": kind(["dumbbot", "random"])}),
    "years": lambda game, kind: starts({"kind": "uniform", "years": kind([1902, 1904])}),
    "power_assignments": lambda game, kind: moves(power_assignments=kind(POWERS[::-1])),
}


@pytest.mark.parametrize("argument", WITH_A_NUMBER)
def test_a_numpy_number_is_as_good_as_an_int(game, argument):
    call = WITH_A_NUMBER[argument]
    # Sums with so small a type overflow, unless it is converted first.
    for number in (np.int64(100), np.int8(100), np.array(100)):
        assert call(game, number) == call(game, 100)


@pytest.mark.parametrize("argument", WITH_A_LIST)
def test_an_array_is_as_good_as_a_list(game, argument):
    assert WITH_A_LIST[argument](game, np.array) == WITH_A_LIST[argument](game, list)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda game: Game().play_out("random", last_year=1902.5), "last_year should be a whole"),
        (lambda game: Game().play_out(None), "bots should be a name"),
        (lambda game: draw_board(game, 1.5), "no phase 1.5"),
        (lambda game: model_inputs([mila.Game()]), "not a diplo_gen.mila"),
        (lambda game: get_reward_fn("SumOfSquares", pot=1), "it takes pot_size"),
        (lambda game: get_reward_fn("SumOfSquares", pot_size="1"), "pot_size should be a finite"),
    ],
)
def test_a_value_of_another_kind_is_refused_by_name(game, call, cause):
    with pytest.raises(InputError, match=cause):
        call(game)
