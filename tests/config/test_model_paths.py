"""Sweep tools put commas and equals signs in the names of folders."""

import pytest

from diplo_gen import as_hparams
from diplo_gen.config.values import parse_weights, weights_as_text


@pytest.mark.parametrize("path", ["lr=0.1,width=8/m", "m/lr=0.1,width=8", "a,b,c", "lr=0.1"])
def test_a_models_path_stays_whole_among_players_and_weights(tmp_path, path):
    (tmp_path / path).mkdir(parents=True)
    model = f"model:{tmp_path / path}"
    assert as_hparams({"players": f"{model},random,{model}"}).players == (model, "random", model)
    for text, weight in ((f"past=2,{model},easy", 1), (f"past=2,{model}=3,easy", 3)):
        weights = {"past": 2, model: weight, "easy": 1}
        assert parse_weights(text) == parse_weights(weights_as_text(text)) == weights


def test_a_path_that_is_not_there_yet_is_not_cut_before_a_slash():
    players = as_hparams({"players": "search:a=1,b=2/m,random,model:c/d,easy"}).players
    assert players == ("search:a=1,b=2/m", "random", "model:c/d", "easy")
