from collections import Counter

import pytest

from diplo_gen import InputError, State, as_hparams, read_games
from diplo_gen.play.starts.mixture import Starts
from tests.games import play, position_of, state_dict


def strategy(name, dataset, **hparams):
    return Starts(as_hparams({"start_strategy": name, "expert_dataset": dataset} | hparams))


def phases_from_the_end(folder, requests):
    games = {game.id: game for game in read_games(folder)}
    for request in requests:
        game_id, name = request.start_source.split("@")
        phases = games[game_id].phases
        index = [phase.name for phase in phases].index(name)
        start = State.FromString(request.state)
        assert position_of(state_dict(start)) == position_of(state_dict(phases[index].state))
        yield game_id, len(phases) - 1 - index


@pytest.mark.slow
def test_uniform_draws_every_game_and_phase_but_never_the_end(experts):
    starts = strategy("uniform", experts)
    drawn = list(phases_from_the_end(experts, (starts.request(1, n, 0) for n in range(600))))
    assert list(Counter(game for game, _ in drawn).values()) == pytest.approx([100] * 6, abs=35)
    assert {1, 2, 20} <= {distance for _, distance in drawn}
    assert min(distance for _, distance in drawn) == 1


@pytest.mark.parametrize(("version", "window"), [(0, 5), (2, 5), (3, 6), (10, 8)])
def test_backplay_seats_the_winner_in_a_window_that_grows(experts, version, window):
    starts = strategy("backplay", experts)
    requests = [starts.request(1, number, version) for number in range(150)]
    assert {(t.powers[0], t.start_version) for t in requests} == {("TURKEY", version)}
    assert {n for _, n in phases_from_the_end(experts, requests)} == set(range(1, window + 1))


def test_a_file_of_a_run_gives_the_same_starts_as_its_folder(experts):
    from_folder, from_file = (
        strategy("uniform", p) for p in (experts, next(experts.glob("games/*")))
    )
    assert [from_folder.request(1, n, 0) for n in range(20)] == [
        from_file.request(1, n, 0) for n in range(20)
    ]


def test_generate_trajectory_follows_the_strategy(experts):
    hparams = {"start_strategy": "backplay", "expert_dataset": experts, "max_nb_years": 35}
    saved = play("hold", hparams=hparams)
    assert saved.start_source.endswith(f"@{saved.phases[0].name}")
    assert len(saved.phases[0].state.centers["TURKEY"].value) > 10


def test_human_games_give_playable_starts_for_the_powers_that_did_well(reference_data):
    humans = reference_data / "human/games.jsonl.gz"
    starts = strategy("backplay", humans)
    firsts = {starts.request(1, number, 0).powers[0] for number in range(100)}
    assert firsts == {"AUSTRIA", "ENGLAND", "FRANCE", "TURKEY"}
    hparams = {"start_strategy": "uniform", "expert_dataset": humans, "max_nb_years": 6}
    firsts = [play(hparams=hparams, game_number=number).phases[0] for number in range(100)]
    assert {phase.name[-1] for phase in firsts} == set("MRA")
    assert all(any(own.value for own in phase.possible_orders.values()) for phase in firsts)


def test_dipnets_retreat_phases_are_started_from_with_their_legal_orders(reference_data):
    starts = strategy("uniform", reference_data / "dipnet/games/03_dumbbot_phase_limit.pb.zlib")
    states = [State.FromString(starts.request(1, number, 0).state) for number in range(100)]
    assert any(state.retreats for state in states)


@pytest.mark.parametrize(
    ("hparams", "named"),
    [
        ({"power": "ITALY"}, "no expert game, of 6, did ITALY end with 16"),
        ({"max_nb_years": 2}, "year limit"),
        ({"map": "standard_france_austria"}, "only 6 on other maps"),
        ({"expert_dataset": []}, "set expert_dataset"),
        ({"expert_dataset": "no_press"}, "no file or folder no_press"),
    ],
)
def test_a_strategy_without_games_is_refused_with_the_reason(experts, hparams, named):
    with pytest.raises(InputError, match=named):
        strategy("backplay", experts, **hparams)
