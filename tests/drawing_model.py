"""A model with the signature sample_orders, in plain loops, written from the manual."""

import numpy as np


def step_log_probs(inputs, board, power, step, earlier, temperature):
    """Of the step's options. `earlier` are the power's chosen options, which sway the scores."""
    start, size = (inputs[name][board, power, step] for name in ("step_starts", "step_sizes"))
    ids, provinces = (inputs[name][board] for name in ("options", "option_provinces"))
    scores = 2 * np.sin(ids[start : start + size].astype(int) + sum(int(ids[it]) for it in earlier))
    closed = [provinces[it] for it in earlier if provinces[it] >= 0]
    scores = np.where(np.isin(provinces[start : start + size], closed), -np.inf, scores)
    scores = scores.astype(np.float64) / (temperature or 1e-9)
    return scores - np.logaddexp.reduce(scores)


def drawing_model(inputs):
    """It follows `choices` if the inputs have them, and else draws."""
    shape = inputs["choices" if "choices" in inputs else "uniforms"].shape
    choices, log_probs = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for board, number, power in np.ndindex(shape[:3]):
        earlier, temperature = [], inputs["temperature"][board, number]
        for step in range(inputs["step_counts"][board, power]):
            own = step_log_probs(inputs, board, power, step, earlier, temperature)
            at = board, number, power, step
            if "choices" in inputs:
                choices[at] = inputs["choices"][at]
            else:
                sums = np.exp(own).cumsum()
                choices[at] = (sums <= inputs["uniforms"][at] * sums[-1]).sum()
            log_probs[at] = own[choices[at]] if temperature else 0
            earlier.append(inputs["step_starts"][board, power, step] + choices[at])
    centers = inputs["board_state"][:, :, 27:34].sum(axis=1)
    return {"choices": choices, "log_probs": log_probs, "values": centers.astype(np.float32)}
