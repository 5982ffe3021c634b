"""The loop of a decoder for `sample_orders`, and a module's way into a program that can be
served."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from diplo_gen.base.errors import unknown_name
from diplo_gen.engine.features import model_inputs, sampling_inputs
from diplo_gen.engine.game import Game
from diplo_gen.models.inference.memory import (
    MEMORY,
    add_memory,
    explaining_missing_memory,
    stack_memories,
)
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS

_CLOSED = -1e30  # Minus infinity would give a step without options NaN.


def decode_orders(
    inputs: Mapping[str, Tensor],
    options: Tensor,
    state: Tensor,
    score: Callable[[Tensor, Tensor], Tensor],
    advance: Callable[[Tensor, Tensor], Tensor],
) -> dict[str, Tensor]:
    """Goes through the steps of all the powers and all the sets side by side.

    It applies the masks and the temperature, and draws. It can be differentiated and exported, so
    one `forward` serves and trains.

    Args:
        inputs: Those of `sample_orders`. It draws from `uniforms`, unless there are `choices` to
            follow, as in `Batch.steps()`.
        options: Your features of each option, [B, N, D].
        state: Each power's before its first step, [B, 7, H].
        score: Takes the state, [B, R, 7, H], and the features of a step's options, [B, 1, 7, W, D].
            Returns their logits, [B, R, 7, W], with minus infinity for an order that you forbid.
        advance: Takes the state, and the features of the option that was chosen, [B, R, 7, D].
            Returns the next state.

    Returns:
        int32 `choices`, and float32 `log_probs` and `entropies`. Each is [B, R, 7, S], and 0 where
        there is no step.
    """
    starts, sizes = inputs["step_starts"].long(), inputs["step_sizes"].long()
    places = torch.arange(starts.shape[2], device=starts.device)
    is_step = places < inputs["step_counts"][..., None]  # A server may pad with any number.
    starts, sizes = starts * is_step, sizes * is_step
    provinces, temperature = (
        inputs["option_provinces"].long(),
        inputs["temperature"][..., None, None],
    )
    boards = torch.arange(starts.shape[0], device=starts.device)[:, None, None]
    forced = inputs.get("choices")
    given = inputs["uniforms"] if forced is None else forced

    def step(
        number: Tensor, state: Tensor, ordered: Tensor, *results: Tensor
    ) -> tuple[Tensor, ...]:
        start, size, own = (it.index_select(-1, number[None]) for it in (starts, sizes, given))
        # At least 1, even if there is no board.
        width = torch.cat([size.flatten(), size.new_ones(1)]).max().item()
        torch._check(width >= 1)
        offsets = torch.arange(width, device=size.device)
        offered = (start + offsets) * (offsets < size)
        # A province is closed once it has an order. WAIVE has the province -1, and never closes.
        is_taken = (provinces[boards, offered][:, None, ..., None] == ordered[..., None, :]).any(-1)
        is_open = (offsets < size)[:, None] & ~is_taken
        scores = score(state, options[boards, offered][:, None])
        is_open = is_open & (scores != -torch.inf)  # That is how a model forbids an order.
        logits = torch.where(is_open, scores, 0) / temperature.clamp(min=1e-6)
        log_probs = torch.where(is_open, logits, _CLOSED).log_softmax(-1)
        if forced is None:
            sums = log_probs.exp().cumsum(-1)
            drawn = (sums <= own * sums[..., -1:]).sum(-1, keepdim=True)
            choice = torch.where(temperature > 0, drawn, log_probs.argmax(-1, keepdim=True))
        else:
            choice = own.long()
        choice = choice * (size > 0)[:, None]
        chosen = start[:, None] + choice
        province = provinces[boards[..., None], chosen]
        is_now, is_drawn = places == number, (size > 0)[:, None] & (temperature > 0)
        entropy = -(log_probs.exp() * log_probs * is_open).sum(-1, keepdim=True)
        news = choice, log_probs.gather(-1, choice) * is_drawn, entropy * is_drawn
        return (
            number + 1,
            advance(state, options[boards, chosen[..., 0]]),
            torch.where(is_now & (province >= 0), province, ordered),
            *(torch.where(is_now, new, old) for new, old in zip(news, results, strict=True)),
        )

    zeros = torch.zeros_like(given, dtype=torch.long)
    state = state[:, None].expand(-1, zeros.shape[1], -1, -1).contiguous()
    carried = places.new_zeros(()), state, zeros - 2, zeros, zeros.float(), zeros.float()
    if torch.compiler.is_exporting():
        nb_steps = inputs["step_counts"].max()
        carried = torch.while_loop(lambda number, *_: number < nb_steps, step, carried)
    else:
        for _ in places:
            carried = step(*carried)
    return {"choices": carried[3].int(), "log_probs": carried[4], "entropies": carried[5]}


def export_program(
    module: torch.nn.Module, signature: str = "sample_orders", *, memory_size: int = 0
) -> Any:
    """Traces a module once, for requests of any size. Then `torch.export.save` each version.

    Args:
        module: Takes one dict with that signature's inputs, and returns a dict of its outputs. Its
            own mode stays as it is.
        signature: `sample_orders` or `serving_default`.
        memory_size: H, if the module is recurrent. It then also takes `memory` and returns
            `next_memory`, both float32 [B, 7, H].

    Returns:
        An `ExportedProgram` of the module in evaluation mode, without dropout. It shares the
        module's weights, so it follows their training.

    Raises:
        InputError: The signature is unknown, or `memory_size` is missing or above 4,096.
    """
    specs = {it.name: it for it in (SAMPLE_ORDERS, NATIVE_SIGNATURE)}
    if signature not in specs:
        raise unknown_name("signature", signature, specs)
    wanted = add_memory(specs[signature], memory_size)
    games = [Game()] * 2  # PyTorch would take a size of 1 for a constant.
    arrays = (
        sampling_inputs(games, [1] * 3) if signature == SAMPLE_ORDERS.name else model_inputs(games)
    )
    if memory_size:
        arrays[MEMORY] = stack_memories([None] * len(games), memory_size)
    device = next(module.parameters(), torch.empty(0)).device
    inputs = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
    shapes = {
        name: {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(spec.shape) if not size}
        for name, spec in wanted.inputs.items()
    }
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad(), explaining_missing_memory():
            return torch.export.export(module.eval(), (inputs,), dynamic_shapes=(shapes,))
    finally:
        for part, is_training in modes.items():
            part.training = is_training
