"""What a learner should get from a saved game, worked out number by number.

It imports nothing from the product, and reads only what was played: the seats, positions and
orders, the values that players gave, and what the run and its models declared. It never reads the
stored rewards and returns, or the marks that the product derived.
"""

import math

POWERS = ["AUSTRIA", "ENGLAND", "FRANCE", "GERMANY", "ITALY", "RUSSIA", "TURKEY"]
HOMES = {
    "AUSTRIA": {"BUD", "TRI", "VIE"},
    "ENGLAND": {"EDI", "LON", "LVP"},
    "FRANCE": {"BRE", "MAR", "PAR"},
    "GERMANY": {"BER", "KIE", "MUN"},
    "ITALY": {"NAP", "ROM", "VEN"},
    "RUSSIA": {"MOS", "SEV", "STP", "WAR"},
    "TURKEY": {"ANK", "CON", "SMY"},
}
NEUTRALS = {"BEL", "BUL", "DEN", "GRE", "HOL", "NWY", "POR", "RUM", "SER", "SPA", "SWE", "TUN"}
CENTRES = NEUTRALS.union(*HOMES.values())
BOTS = {"hold", "random", "easy", "dumbbot", "responder"}
REWARDS = [  # in the order of their ids
    "nb_centers_reward",
    "norm_nb_centers_reward",
    "int_norm_nb_centers_reward",
    "custom_int_nb_centers_reward",
    "custom_int_unit_reward",
    "plus_one_minus_one_reward",
    "draw_size_reward",
    "proportional_reward",
    "sum_of_squares_reward",
    "survivor_win_reward",
    "mix_proportional_custom_int_unit",
]
WINNING, POT = 18, 34


def listed(by_power, power):
    return list(by_power[power].value) if power in by_power else []


def learners(game, mode="self-play"):
    seats = list(zip(game.assigned_powers, game.players, strict=False))
    if not seats:  # An imported game has no players.
        return set(game.phases[0].state.units)
    if mode != "self-play":
        return {seats[0][0]}
    return {power for power, player in seats if player == seats[0][1]}


def is_over(game):
    return bool(game.done_reason) or not game.is_partial_game


def is_alive(state, power):
    return bool(listed(state.units, power) or listed(state.centers, power))


def gave_orders(game, power):
    """For each phase played."""
    return [bool(listed(phase.orders, power)) for phase in game.phases[:-1]]


def count_transitions(game, powers):
    return sum(sum(gave_orders(game, power)[game.start_phase_ix :]) for power in powers)


def _held(state, power):
    """The centres that it would own if winter came now."""
    standing = {
        unit[2:5]: owner
        for owner in state.units
        for unit in state.units[owner].value
        if not unit.startswith("*")
    }
    own = set(listed(state.centers, power))
    return sum(standing.get(it, power if it in own else None) == power for it in CENTRES)


def _share_of_pot(name, counts, power):
    is_solo = max(counts.values()) >= WINNING
    if is_solo and name == "survivor_win_reward":
        weights = {who: min(count, WINNING) for who, count in counts.items()}
    elif is_solo:
        weights = {who: count >= WINNING for who, count in counts.items()}
    else:
        exponent = {"proportional_reward": 1, "sum_of_squares_reward": 2}.get(name, 0)
        weights = {who: count**exponent if count else 0 for who, count in counts.items()}
    return POT * weights[power] / sum(weights.values()) if weights[power] else 0


def reward(name, before, after, power, ending):
    if name == "mix_proportional_custom_int_unit":
        parts = ("proportional_reward", "custom_int_unit_reward")
        return sum(reward(part, before, after, power, ending) for part in parts) / 2
    if name.endswith(":PaysForUnits"):
        return len(listed(after.units, power)) / 10 - bool(ending)

    then, now = (set(listed(state.centers, power)) for state in (before, after))
    is_punished = ending == "thrashed" and now
    if name == "int_norm_nb_centers_reward":
        return -1 if is_punished else (len(now) - len(then)) / WINNING
    if name == "custom_int_nb_centers_reward":
        homes = len(now & HOMES[power]) - len(then & HOMES[power])
        return -WINNING if is_punished else len(now) - len(then) + homes
    if name == "custom_int_unit_reward":
        return -WINNING if is_punished else _held(after, power) - _held(before, power)

    if not ending:
        return 0
    if name == "plus_one_minus_one_reward":
        return 1 if now and ending != "thrashed" else -1
    if ending == "thrashed":
        return 0
    if name == "nb_centers_reward":
        return len(now)
    if name == "norm_nb_centers_reward":
        return min(1, len(now) / WINNING)
    return _share_of_pot(name, {who: len(listed(after.centers, who)) for who in POWERS}, power)


def rewards(game, power, name=None):
    states = [phase.state for phase in game.phases]
    endings = [""] * (len(states) - 2) + [(game.done_reason or "ended") if is_over(game) else ""]
    steps = zip(states, states[1:], endings, strict=False)
    name = name or game.meaning.reward
    return [reward(name, before, after, power, ending) for before, after, ending in steps]


def span_at(game, power, index):
    begun = [it for it in game.models if it.first_phase_ix <= game.first_phase_ix + index]
    return max(
        (it for it in begun if power in it.powers), key=lambda it: it.first_phase_ix, default=None
    )


def _means_the_same(model, run):
    stated = {field.name: value for field, value in model.ListFields()}
    if "reward_id" in stated:
        stated.setdefault("penalty_per_phase", 0)
        if REWARDS[stated["reward_id"]] != run.reward:
            return False
    names = ("gamma", "penalty_per_phase")
    return all(abs(stated[name] - getattr(run, name)) < 1e-6 for name in names if name in stated)


def values(game, power):
    """For each phase: a value that the game's returns may bootstrap from, or None."""
    is_bot = dict(zip(game.assigned_powers, game.players, strict=False)).get(power) in BOTS
    found = []
    for index, phase in enumerate(game.phases):
        model = span_at(game, power, index)
        is_usable = not is_bot and is_alive(phase.state, power)
        is_usable = is_usable and (model is None or _means_the_same(model, game.meaning))
        found.append(phase.state_value.get(power) if is_usable else None)
    if is_over(game):
        found[-1] = 0
    return found


def is_cut_short(game, power):
    """It has no value at the cut, and is not known to have nothing more to earn."""
    run = game.meaning
    pays_the_out = run.reward == "plus_one_minus_one_reward" or run.reward not in REWARDS
    may_earn = is_alive(game.phases[-1].state, power) or pays_the_out or run.penalty_per_phase
    return values(game, power)[-1] is None and bool(may_earn)


def discounted(terms, gamma):
    return sum(term * gamma**step for step, term in enumerate(terms))


def vtrace(earned, worth, ratios, gamma, lambda_, c_bar, p_bar):
    """Equation 1 of Espeholt et al., summed as it is written. `worth` has one more entry."""
    targets = []
    for start in range(len(earned)):
        total, weight = worth[start], 1
        for step in range(start, len(earned)):
            error = earned[step] + gamma * worth[step + 1] - worth[step]
            total += weight * min(p_bar, ratios[step]) * error
            weight *= gamma * lambda_ * min(c_bar, ratios[step])
        targets.append(total)
    return [*targets, worth[-1]]


def returns(game, power):
    run = game.meaning
    gamma, earned = run.gamma, [it - run.penalty_per_phase for it in rewards(game, power)]
    last, worth = len(earned), values(game, power)
    worth[-1] = worth[-1] or 0
    for step in reversed(range(last)):
        if worth[step] is None:
            worth[step] = earned[step] + gamma * worth[step + 1]

    def n_step(start, count):
        end = min(last, start + count)
        return discounted([*earned[start:end], worth[end]], gamma)

    if run.advantage_fn == "v_trace":
        targets = vtrace(earned, worth, [1] * last, gamma, run.lambda_, run.c_bar, run.p_bar)
        return [earned[step] + gamma * targets[step + 1] for step in range(last)]
    if run.advantage_fn == "gae":  # the mixture of all n-step returns
        return [
            sum(
                (1 - run.lambda_) * run.lambda_ ** (n - 1) * n_step(t, n)
                for n in range(1, last - t)
            )
            + run.lambda_ ** (last - t - 1) * n_step(t, last)
            for t in range(last)
        ]
    counts = {"monte_carlo": last, "n_step": run.nb_steps, "tests.oracle.cast:OneStep": 1}
    return [n_step(step, counts[run.advantage_fn]) for step in range(last)]


def learners_vtrace(messages, power, present, log_ratios):
    """By phase of the game: the advantage and the value's target.

    `messages` are of one game, and `present` and `log_ratios` have the phases in the batch.
    """
    run, facts = messages[0].meaning, {}
    for game in messages:
        paid, worth, returned = rewards(game, power), values(game, power), returns(game, power)
        for index in range(game.start_phase_ix, len(paid)):
            earned, following = paid[index] - run.penalty_per_phase, worth[index + 1]
            alone = returned[index] if following is None else earned + run.gamma * following
            alive = is_alive(game.phases[index].state, power)
            facts[game.first_phase_ix + index] = earned, alone, alive

    found = {}
    for start in present:
        stretch = [start]
        while stretch[-1] + 1 in present:
            stretch.append(stretch[-1] + 1)
        # What follows the stretch counts as part of its last reward.
        earned = [facts[phase][0] for phase in stretch[:-1]] + [facts[stretch[-1]][1]]
        worth = [
            present[phase] if facts[phase][2] else discounted(earned[step:], run.gamma)
            for step, phase in enumerate(stretch)
        ]
        ratios = [math.exp(log_ratios[phase]) for phase in stretch]
        targets = vtrace(earned, [*worth, 0], ratios, run.gamma, run.lambda_, run.c_bar, run.p_bar)
        found[start] = earned[0] + run.gamma * targets[1] - worth[0], targets[0]
    return found
