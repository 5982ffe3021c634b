"""The state machine alone, on a clock that the test moves."""

import dataclasses

import pytest

from diplo_gen.generator.throttle import BadVersion, Throttle

QUOTA = 100


class Script:
    """Each method is one word of a test's script."""

    def __init__(self, nb_servers, max_lag=None, ahead=0):
        self.now, self.settings = 0.0, (QUOTA, [f"server-{n}" for n in range(nb_servers)], max_lag)
        self.ahead = ahead
        self.throttle = Throttle(*self.settings, clock=lambda: self.now, quotas_ahead=ahead)

    def run(self, script):
        for step in script.split("; "):
            word, *numbers = step.split()
            getattr(self, word)(*map(int, numbers))
            self.throttle.note_time(lambda name: name == "learner")
        return self.throttle

    def play(self, nb_transitions, oldest_version=None):
        self.throttle.admit(nb_transitions, oldest_version)

    def serve(self, version, server=0):
        self.throttle.note_server(f"server-{server}", version)

    def answer(self, version):
        self.throttle.note_answer(version)

    def announce(self, version, position=None):
        self.throttle.note_learner(
            version, self.throttle.total if position is None else position, "learner"
        )

    def read(self, position):
        self.throttle.note_progress("learner", position)

    def starve(self):
        self.throttle.note_progress("learner", self.throttle.total, is_starved=True)

    def fail(self, version, falls_back):
        self.throttle.note_bad_version(BadVersion(version, "broken"), True, falls_back)

    def release(self, position=None):
        self.announce(None, position)

    def wait(self, seconds):
        self.now += seconds

    def restart_learner(self, position):
        self.throttle.note_opening("learner", position, is_new_process=True)

    def reopen(self, position):
        self.opening = self.throttle.note_opening("learner", position, is_new_process=False)

    def close(self):
        self.throttle.note_closing(self.opening)

    def open_monitor(self, position):
        self.throttle.note_opening("monitor", position, is_new_process=True)

    def restart_server(self):
        marks, total = dataclasses.replace(self.throttle.marks), self.throttle.total
        self.throttle = Throttle(*self.settings, marks, total, lambda: self.now, self.ahead)


def outcome(throttle):
    assert throttle.is_holding == (throttle.pending >= QUOTA)
    return throttle.pending, throttle.marks.nb_releases, throttle.marks.version


# Each row is a claim, a script, and then the pending transitions, the releases and the version.
WITHOUT_A_MODEL = [
    ("play goes on below the quota", "play 99", (99, 0, 0)),
    ("play is held at the quota", "play 100", (100, 0, 0)),
    ("a release counts a version", "play 120; release; play 5", (5, 1, 1)),
    ("a number is taken as the version", "play 100; announce 6", (0, 1, 6)),
    ("a lower number frees a learner that waits", "announce 6; play 100; announce 3", (0, 2, 3)),
    ("the count cannot overflow", f"announce {2**63 - 1}; release", (0, 2, 2**63 - 1)),
    ("a number releases once", "announce 6; play 100; announce 6", (100, 1, 6)),
    (
        "a restarted learner may go back",
        "announce 6; play 100; restart_learner 0; announce 3",
        (0, 2, 3),
    ),
    ("a restarted learner gets a full quota", "play 100; restart_learner 60", (40, 0, 0)),
    ("going back in the stream takes none away", "play 100; release; restart_learner 0", (0, 1, 1)),
    ("a new stream has ten seconds to release", "play 100; reopen 60; wait 9", (100, 0, 0)),
    ("then it gets a full quota", "play 100; reopen 60; wait 10", (40, 0, 0)),
    ("unless it has released", "play 50; reopen 50; release; play 100; wait 10", (100, 1, 1)),
    ("or has closed", "play 100; reopen 60; close; wait 10", (100, 0, 0)),
    ("another reader changes nothing", "play 100; open_monitor 100; wait 10", (100, 0, 0)),
    ("the count survives a restart", "announce 2; play 70; restart_server; announce 2", (70, 1, 2)),
]
WITH_A_MODEL = [
    ("the first version is no release", "play 100; serve 1", (100, 0, 1)),
    ("a new version is", "serve 1; play 100; serve 2; serve 2", (0, 1, 2)),
    ("a worker may see it first", "serve 1; play 100; answer 2; play 7; serve 2", (7, 1, 2)),
    ("a number waits for the model", "serve 1; play 100; announce 2", (100, 0, 1)),
    ("and then releases once", "serve 1; announce 2; serve 2; play 100; announce 2", (100, 1, 2)),
    ("no number releases at once", "serve 1; play 100; release", (0, 1, 1)),
    (
        "a model just before is the same",
        "serve 1; play 100; serve 2; play 9; release 100",
        (9, 1, 2),
    ),
    ("but not once the learner has read on", "serve 1; serve 2; play 100; release", (0, 2, 2)),
    (
        "a model within ten seconds is the same",
        "serve 1; release; play 9; wait 9; serve 2",
        (9, 1, 2),
    ),
    ("a later one is not", "serve 1; release; play 9; wait 10; serve 2", (0, 2, 2)),
    ("nor is a second one", "serve 1; release; serve 2; play 9; serve 3", (0, 2, 3)),
    ("two servers release once", "serve 1 0; serve 1 1; serve 2 1; play 9; serve 2 0", (9, 1, 2)),
    ("a restart releases nothing", "serve 4; play 100; restart_server; serve 4", (100, 0, 4)),
    (
        "but a version that came meanwhile does",
        "serve 4; play 100; restart_server; serve 5",
        (0, 1, 5),
    ),
]
WITH_A_READER = [
    (claim, f"serve 1; restart_learner 0; play 130; {script}", expected)
    for claim, script, expected in [
        ("what is unread counts towards the next quota", "announce 2 105; serve 2", (25, 1, 2)),
        ("also if the model comes first", "serve 2; play 9; announce 2 105", (34, 1, 2)),
        ("or the learner only publishes", "read 105; serve 2", (25, 1, 2)),
        (
            "reading on while a version loads changes nothing",
            "announce 2 105; read 130; serve 2",
            (25, 1, 2),
        ),
        ("a learner that reads no stream gets a whole quota", "announce 2 0; serve 2", (0, 1, 2)),
        (
            "so does one that starves on less",
            "announce 2 105; serve 2; play 80; starve",
            (80, 1, 2),
        ),
        ("but no more than that", "announce 2 105; serve 2; play 100; starve", (100, 1, 2)),
        ("a lower version is not believed at once", "serve 9; serve 1; play 100", (100, 1, 9)),
        ("if it lasts, it is a release", "serve 9; serve 1; play 100; wait 1; serve 1", (0, 2, 1)),
        (
            "and the next one is too",
            "serve 9; serve 1; wait 1; serve 1; answer 9; play 5; serve 2",
            (0, 3, 2),
        ),
        ("a version may still be being copied", "announce 2; fail 2 1; wait 9", (130, 0, 1)),
        (
            "after ten seconds the last good one plays on",
            "announce 2; fail 2 1; wait 10",
            (0, 1, 1),
        ),
        (
            "an outside server's play waits for the next",
            "announce 2; fail 2 0; wait 10",
            (130, 0, 1),
        ),
    ]
]


@pytest.mark.parametrize(
    ("nb_servers", "script", "expected"),
    [
        pytest.param(int(rows is not WITHOUT_A_MODEL), script, expected, id=claim)
        for rows in (WITHOUT_A_MODEL, WITH_A_MODEL, WITH_A_READER)
        for claim, script, expected in rows
    ],
)
def test_events_lead_to_this_count_and_version(nb_servers, script, expected):
    assert outcome(Script(nb_servers).run(script)) == expected


# Each row is a claim, max_policy_lag, a script, and then what is pending and whether play is held.
A_QUOTA_AHEAD = [
    ("play goes on past the learner's quota", None, "play 199", (199, False)),
    ("and is held at the second", None, "play 200", (200, True)),
    (
        "a release frees the quota that was read",
        None,
        "play 210; announce 2 100; serve 2",
        (110, False),
    ),
    ("play goes on while the version loads", None, "play 200; announce 2 100", (100, False)),
    ("for one quota", None, "play 200; announce 2 100; play 100", (200, True)),
    (
        "which the load does not add to",
        None,
        "play 200; announce 2 100; play 100; serve 2",
        (200, True),
    ),
    ("a restart keeps the lead", None, "play 150; restart_server; serve 1", (150, False)),
    ("a lag of 1 leaves no play during a load", 1, "play 200; announce 2 100", (200, True)),
    ("a lag of 0 leaves no lead", 0, "play 100", (100, True)),
]


@pytest.mark.parametrize(
    ("max_lag", "script", "expected"), [pytest.param(*row[1:], id=row[0]) for row in A_QUOTA_AHEAD]
)
def test_play_is_at_most_so_many_quotas_ahead(max_lag, script, expected):
    throttle = Script(1, max_lag, ahead=1).run(f"serve 1; restart_learner 0; {script}")
    assert (throttle.pending, throttle.is_holding) == expected


def test_a_learner_is_told_of_a_version_that_stays_bad_until_a_later_one_comes():
    script = Script(1)
    assert script.run("serve 1; play 100; announce 2; fail 2 0; wait 9").notice is None
    assert script.run("wait 1").notice == (2, "broken")
    assert script.run("serve 3").notice is None


def test_a_learner_that_announces_a_version_below_the_served_one_is_told_the_way_out():
    throttle = Script(1).run("serve 8; restart_learner 0; play 100; announce 3; starve; wait 10")
    assert throttle.notice.version == 3
    assert "delete the versions above it, or number on from 9" in throttle.notice.cause


def test_the_workers_of_a_server_wait_until_it_has_the_newest_version():
    script = Script(2)
    assert script.run("serve 1 0; serve 2 1").servers_behind == {"server-0"}
    assert script.run("serve 2 0").servers_behind == set()


def test_an_item_that_is_too_old_is_refused_and_not_counted():
    throttle = Script(2, max_lag=1).run("serve 5; play 10 4; play 20 3; play 1 6")
    assert (throttle.total, throttle.lag.most, throttle.lag.nb_replayed) == (11, 1, 1)


@pytest.mark.parametrize(
    ("learners_backlog", "is_holding"), [(None, True), (QUOTA - 1, False), (QUOTA, True)]
)
def test_a_full_disk_holds_play_but_lets_a_learner_get_its_quota(learners_backlog, is_holding):
    throttle = Throttle(QUOTA)
    throttle.note_disk("slow", learners_backlog)
    assert throttle.is_holding == is_holding
