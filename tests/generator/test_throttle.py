from diplo_gen.generator.throttle import Lead, Throttle


def play(throttle, *sizes):
    """Returns the totals at which quotas ended."""
    ends = [throttle.count(throttle.counters.offset + 1, size) for size in sizes]
    return [end.total for end in ends if end]


def fill(throttle, size=10):
    ends = []
    while not throttle.is_holding:
        ends += play(throttle, size)
    return ends


def test_a_quota_ends_with_the_item_that_fills_it_and_the_overshoot_opens_the_next():
    throttle = Throttle(100)
    assert (play(throttle, 60, 39), throttle.is_holding) == ([], False)
    assert (play(throttle, 0, 5, 0, 30), throttle.is_holding) == ([104], True)
    throttle.release(104)
    assert (throttle.pending, fill(throttle)) == (30, [204])


def test_a_repeated_or_an_earlier_release_changes_nothing():
    throttle = Throttle(100)
    throttle.release(*fill(throttle))
    fill(throttle)
    for done in (100, 0, 100):
        throttle.release(done)
        assert (throttle.is_holding, throttle.counters.released) == (True, 1)


def test_a_learner_that_is_done_in_mid_quota_gets_just_one_quota_from_there():
    throttle = Throttle(100)
    fill(throttle)
    throttle.release(30)
    assert fill(throttle) == [130]
    throttle.release(130)
    assert fill(throttle) == [230]


def test_a_learner_that_reads_nothing_gets_a_whole_quota_beyond_the_overshoot():
    throttle = Throttle(100)
    play(throttle, 100, 40)
    throttle.release_for_version(None)
    assert fill(throttle)[-1] == 240


def test_a_raised_quota_is_filled_up_and_a_lowered_one_ends_with_the_next_item():
    throttle = Throttle(100)
    fill(throttle)
    throttle.set_quota(250)
    play(throttle, 50)
    assert not throttle.is_holding
    throttle.set_quota(20)
    assert fill(throttle) == [160]


def test_an_announced_release_waits_for_its_version():
    throttle = Throttle(100)
    throttle.announce(2, *fill(throttle))
    throttle.follow(is_loading=True)
    assert throttle.is_holding
    throttle.follow(is_loading=False)
    assert fill(throttle) == [200]


def test_a_learner_that_plays_ahead_cannot_outrun_a_slow_model_server():
    throttle = Throttle(100, Lead.within(1, None))
    throttle.begin_version(1)
    assert fill(throttle) == [100, 200]
    for version, expected in ((2, [300]), (3, []), (4, [])):
        throttle.announce(version, 100 * (version - 1))
        throttle.follow(is_loading=True)
        assert fill(throttle) == expected
    throttle.begin_version(2)
    throttle.follow(is_loading=True)
    assert fill(throttle) == [400]


def test_max_policy_lag_bounds_how_far_play_is_ahead():
    leads = [Lead.within(2, lag) for lag in (0, 1, 2, 3, None)]
    assert leads == [(0, 0), (1, 0), (2, 0), (2, 1), (2, 1)]


def test_a_top_up_is_a_quarter_of_a_quota():
    throttle = Throttle(200)
    fill(throttle)
    throttle.top_up()
    assert fill(throttle) == [250]
