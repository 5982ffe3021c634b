"""Keeps decisions that would be too old for the learner out of the stream."""

from collections import deque

from diplo_gen.data.store.item import Item
from diplo_gen.generator.throttle import Throttle

USUAL_LAG = 4  # the most updates between a decision and its use, unless the user says otherwise


class Freshness:
    """An item's lag is that of its oldest decision, in versions.

    Args:
        throttle: It knows the version that plays, and how long an item will wait in the stream.
        max_lag: The hparam `max_policy_lag`, which counts in version numbers.
        keeps_usual_lag: Whether to hold items to `USUAL_LAG`, beyond the quotas played ahead. That
            counts only versions that followed a quota, however the learner numbers them.
    """

    def __init__(self, throttle: Throttle, max_lag: int | None, keeps_usual_lag: bool) -> None:
        self._throttle = throttle
        self._max_lag = max_lag
        self.most_allowed = USUAL_LAG if max_lag is None else max_lag
        self._most_updates = USUAL_LAG + throttle.lead.quotas if keeps_usual_lag else None
        self._updates: deque[int] = deque(maxlen=USUAL_LAG + throttle.lead.quotas + 1)
        self._last_update_at = throttle.counters.done
        self.last_lag = 0  # as items joined the stream
        self.most_lag = 0
        self.nb_refused = 0

    def note_version(self) -> None:
        """Call it when the throttle's version has changed, and its release has been made."""
        counters = self._throttle.counters
        while self._updates and self._updates[-1] >= counters.version:  # It has gone back.
            self._updates.pop()
        if counters.done - self._last_update_at >= self._throttle.quota:
            self._updates.append(counters.version)
            self._last_update_at = counters.done

    def admit(self, item: Item, has_rolled_back: bool) -> bool:
        """Returns False if the item is too old, so that its phases are to be played again."""
        oldest = item.oldest_version
        if oldest is None or item.end == item.begin:
            return True
        # An outside actor's model server may be ahead of this run's, and it cannot play again.
        # After a rollback, though, a higher version may be an abandoned one, which counts as 0.
        playing = self._throttle.counters.version
        is_abandoned = has_rolled_back and (item.newest_version or 0) > playing
        lag = playing if is_abandoned else max(0, playing - oldest)
        is_own = item.game_number is not None
        wait = self._throttle.updates_to_wait if is_own else 0
        is_too_old = self._max_lag is not None and (is_abandoned or lag + wait > self._max_lag)
        if is_own and self._most_updates is not None:
            is_too_old = sum(it > oldest for it in self._updates) + wait > self._most_updates
        if is_too_old:
            self.nb_refused += 1
            return False
        self.last_lag = lag
        self.most_lag = max(self.most_lag, lag)
        return True
