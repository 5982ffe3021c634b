"""The throttle among simulated workers, model servers, consumers and learners, all of which fail.

SIMULATION_STEPS=1000000 is the long check. A step is a tenth of a second.
"""

import dataclasses
import os
import statistics
from collections import deque
from random import Random

import pytest

from diplo_gen.generator.throttle import BadVersion, Throttle

NB_STEPS, NB_WORLDS = int(os.environ.get("SIMULATION_STEPS", "300000")), 20
QUOTA, LARGEST_ITEM, WINDOW = 1000, 60, 4
LONGEST_WAIT = 100  # seconds that a learner may go without an update
STYLES = {  # how a learner reads, and what it says of each version
    "as in the README": ("a quota", "its number"),
    "with read_quota": ("all", "its number"),
    "without numbers": ("a quota", "that there is one"),
    "by publishing alone": ("a quota", "nothing"),
    "from replay alone": ("nothing", "its number"),
}


class ModelServer:
    def __init__(self, address):
        self.address, self.version, self.loads_at, self.is_away = address, 1, None, False


class World:
    def __init__(self, seed, make_throttle=Throttle):
        self.random = random = Random(seed)
        self.reads, self.says = list(STYLES.values())[seed % len(STYLES)]
        nb_servers = random.choice([0, 1, 1, 3] if self.says != "nothing" else [1, 3])
        self.servers = [ModelServer(f"server-{n}") for n in range(nb_servers)]
        # Only the embedded server goes back, and only it can help a learner that is never told.
        self.falls_back = nb_servers == 1 and random.random() < 0.7
        self.max_lag = random.choice([None, 0, 2]) if nb_servers else None
        self.ahead = random.choice([0, 0, 1, 2])
        self.disk_budget = random.choice([2 * QUOTA, 10**9])
        self.make_throttle, self.now = make_throttle, 0.0
        self.totals, self.versions = [0], [1]  # by offset; the second has each item's oldest
        self.on_their_way = deque()
        self.published, self.broken = 1, None
        self.archived = 0  # the offset that a second consumer has committed
        self.read = self.committed = self.count = self.replay_began_at = 0
        self.busy_until, self.announces_at, self.announced = None, None, None
        self.updated_at, self.nb_updates, self.disturbed_at = 0.0, 0, 0
        self.unread_when_calm = []
        self.start_server(None)
        self.throttle.note_opening("learner", 0, True)

    def chance(self, once_in):
        return self.random.random() * once_in < 1

    def start_server(self, marks):
        addresses = [server.address for server in self.servers]
        settings = QUOTA, addresses, self.max_lag, marks, self.totals[-1]
        self.throttle = self.make_throttle(*settings, lambda: self.now, self.ahead)
        self.on_their_way.clear()

    def step(self):
        self.now += 0.1
        for part in (self.fail, self.serve, self.play, self.learn, self.fill_disk):
            part()
            self.throttle.note_time(lambda name: name == "learner")

    def fail(self):
        if self.chance(1500):
            self.start_server(dataclasses.replace(self.throttle.marks))
            self.throttle.note_opening("learner", self.totals[self.read], None)
        elif self.chance(1500):
            self.read, self.count = self.committed, 0
            self.busy_until = self.announces_at = self.announced = None
            self.throttle.note_opening("learner", self.totals[self.read], self.chance(2))
            if self.chance(2) and self.published > 4:  # It goes back to an older checkpoint.
                self.published, self.broken = self.published - self.random.randint(1, 3), None
            if self.reads == "nothing":
                self.busy_until = self.now
        elif len(self.servers) > 1 and self.chance(1000):
            self.servers[0].is_away ^= True
        elif self.announced is not None and self.chance(300):
            self.announce(self.announced)
        else:
            return
        self.disturbed_at = self.nb_updates

    def serve(self):
        for server in self.servers:
            if server.version == self.published:
                server.loads_at = None
            elif server.loads_at is None:
                server.loads_at = self.now + self.random.choice([0, 0.3, 2, 2, 12])
            elif self.now >= server.loads_at and self.published != self.broken:
                server.version = self.published
            elif self.now >= server.loads_at:
                bad = BadVersion(self.broken, "it does not load")
                self.throttle.note_bad_version(bad, may_pass=True, falls_back=self.falls_back)
            if self.chance(2):
                self.throttle.note_server(
                    server.address, None if server.is_away else server.version
                )

    def play(self):
        throttle = self.throttle
        if self.on_their_way and (self.chance(2) or len(self.on_their_way) == WINDOW):
            size, oldest, newest = self.on_their_way.popleft()
            if self.servers:
                throttle.note_answer(newest)
            if throttle.admit(size, oldest if self.servers else None):
                assert self.max_lag is None or throttle.marks.version - oldest <= self.max_lag
                self.totals.append(self.totals[-1] + size)
                self.versions.append(oldest)
        ready = [
            it
            for it in self.servers
            if not it.is_away and it.address not in throttle.servers_behind
        ]
        if not throttle.is_holding and (ready or not self.servers):
            version = self.random.choice(ready).version if ready else 0
            size = self.random.randint(1, LARGEST_ITEM)
            self.on_their_way.append((size, version - self.chance(5), version))

    def learn(self):
        if self.announces_at is not None and self.now >= self.announces_at:
            self.announces_at = None
            self.announce(self.published if self.says == "its number" else None)
        notice = self.throttle.notice
        if notice and notice.version == self.announced and self.announces_at is None:
            self.published = max(self.published, self.throttle.marks.version)
            self.publish()
        elif self.busy_until is not None and self.now >= self.busy_until:
            self.busy_until, self.count, self.committed = None, 0, self.read
            self.updated_at, self.nb_updates = self.now, self.nb_updates + 1
            self.publish()
        elif self.busy_until is None and self.announces_at is None:
            self.gather()

    def gather(self):
        if self.reads == "nothing":
            is_done = self.totals[-1] - self.replay_began_at >= QUOTA
        else:
            end = len(self.totals) - 1
            # Like read_quota, it takes the overshoot only if that is less than another quota.
            is_overshoot = self.totals[-1] - self.totals[self.read] + self.count < 2 * QUOTA
            takes_rest = self.reads == "all" and self.throttle.is_holding and is_overshoot
            wanted = 2 * QUOTA if takes_rest else QUOTA
            while self.read < end and self.count < wanted:
                self.read += 1
                self.count += self.totals[self.read] - self.totals[self.read - 1]
            is_done = self.count >= QUOTA
            if self.chance(2) or is_done:
                self.throttle.note_progress("learner", self.totals[self.read], not is_done)
        if is_done:
            self.busy_until = self.now + self.random.choice([0, 0, 1, 15])

    def publish(self):
        self.published += self.random.choice([1, 1, 1, 7])
        can_recover = self.falls_back or self.says != "nothing"
        if self.servers and can_recover and self.chance(15) and self.broken != self.announced:
            self.broken, self.disturbed_at = self.published, self.nb_updates
        self.announced, self.replay_began_at = None, self.totals[-1]
        if self.says != "nothing":
            self.announces_at = self.now + self.random.choice([0, 0, 0.5, 5])

    def announce(self, version):
        self.announced = version
        self.throttle.note_learner(version, self.totals[self.read], "learner")

    def fill_disk(self):
        if self.chance(30):
            self.archived = len(self.totals) - 1
        needs = [(self.archived, "archiver")] + [(self.committed, "learner")] * (
            self.reads != "nothing"
        )
        offset, name = min(needs)
        backlog = self.totals[-1] - self.totals[offset]
        holder = name if backlog > self.disk_budget else None
        self.throttle.note_disk(holder, backlog if name == "learner" else None)

    def check(self):
        story = self.reads, self.says, self.now, vars(self.throttle)
        assert self.now - self.updated_at < LONGEST_WAIT, ("a deadlock", story)
        if self.reads != "nothing":
            unread = self.totals[-1] - self.totals[self.read]
            # A fault may release once more, but what that adds is used up within a few updates.
            is_calm = self.nb_updates - self.disturbed_at > 3
            most = ((2 if is_calm else 5) + self.ahead) * QUOTA + 3 * WINDOW * LARGEST_ITEM
            self.unread_when_calm += [unread - self.ahead * QUOTA] * is_calm
            assert unread <= most, ("the backlog grows", story)
            oldest_unread = self.versions[min(self.read + 1, len(self.versions) - 1)]
            nb_behind = len({v for v in self.versions[self.read + 1 :] if v > oldest_unread})
            assert nb_behind <= 8 + self.ahead, ("the learner reads old versions", story)


def simulate(world, nb_steps):
    for _ in range(nb_steps):
        world.step()
        world.check()
    # The bound at each step has to allow for a quota more, but as a rule only an overshoot is left.
    usual = statistics.fmean(world.unread_when_calm or [0])
    assert usual < WINDOW * LARGEST_ITEM, "a backlog is the rule"
    return world


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(NB_WORLDS))
def test_play_never_deadlocks_and_the_backlog_and_the_lag_stay_bounded(seed):
    assert simulate(World(seed), NB_STEPS // NB_WORLDS).nb_updates > 10


class Forgetful(Throttle):
    """It counts each quota from the total, and so leaves each overshoot unread."""

    def _release(self):
        super()._release()
        self.marks.counted_from = self.total


class Generous(Throttle):
    """It plays most of a second quota, which is within the bound at every step."""

    @property
    def is_full(self):
        return self.pending >= self.quota * (1.6 + self.lead.quotas)


class Deaf(Throttle):
    def note_opening(self, name, position, is_new_process):
        return super().note_opening(name, position, None)

    def note_bad_version(self, *arguments, **options):
        pass


@pytest.mark.parametrize(
    ("broken", "symptom"),
    [(Forgetful, "backlog|old versions"), (Generous, "is the rule"), (Deaf, "deadlock")],
)
def test_the_simulation_catches_a_throttle_that_is_broken(broken, symptom):
    with pytest.raises(AssertionError, match=symptom):
        list(map(simulate, (World(seed, broken) for seed in range(NB_WORLDS)), [15000] * NB_WORLDS))
