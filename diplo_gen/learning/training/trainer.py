"""The network with its optimiser: one gradient step for a batch."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.data.batches.batch import Batch
from diplo_gen.learning.training import losses
from diplo_gen.learning.training.examples import Examples, examples_of, imitation_examples
from diplo_gen.learning.training.losses import StepPolicy
from diplo_gen.learning.training.optimisers import OPTIMISERS
from diplo_gen.learning.training.returns import meaning_of, vtrace_targets
from diplo_gen.learning.training.trainables import Assessment, Floats, Loss, Outputs, Trainable

Figures = dict[str, float]

_ANCHOR = "anchor_"  # before the names of its weights, in a checkpoint
# The forecast's own weights have no other loss, so this only sets its pull on the first blocks.
_FORECAST_COEFF = 0.1


class Trainer:
    """A step whose loss or gradient is not finite changes nothing, and reports `skipped`.

    `kl_coeff` pulls the policy toward that of `anchor`, another network of the kind.
    """

    def __init__(
        self,
        learner: Trainable,
        settings: LearnerSettings,
        hparams: HParams,
        anchor: Trainable | None = None,
    ) -> None:
        self.learner, self._anchor = learner, anchor
        self._settings, self._hparams = settings, hparams
        self._learning_rate = settings.learning_rate
        self._entropy_coeff = settings.entropy_coeff
        shapes = {name: tuple(weights.shape) for name, weights in learner.weights().items()}
        self._optimiser = OPTIMISERS[settings.optimizer_name()](shapes, learner.library)

    def follow_schedule(self, progress: float) -> Figures:
        """`progress` goes from 0 to 1 over the budget."""
        settings = self._settings
        entropy_coeffs = settings.entropy_coeff, settings.final_entropy_coeff
        share_of_rate = float(np.interp(progress, [0.5, 1], [1, 0.05]))
        self._learning_rate = settings.learning_rate * share_of_rate
        self._entropy_coeff = float(np.interp(progress, [0, 1], entropy_coeffs))
        temperature = float(np.interp(progress, [0, 1], settings.temperatures()))
        for trainable in filter(None, (self.learner, self._anchor)):
            trainable.network.temperature.assign(temperature)
        return {
            "learning_rate": self._learning_rate,
            "entropy_coeff": self._entropy_coeff,
            "temperature": temperature,
        }

    def reinforce(self, batch: Batch) -> Figures:
        if not batch.is_learner.any():
            return {}
        # The games of bots have no policy to improve, but they still teach values.
        settings = self._settings
        return self._descend(
            *self._lesson(batch, settings.epsilon, settings.value_coeff, _FORECAST_COEFF)
        )

    def imitate(self, batch: Batch, is_learning: bool = True) -> Figures:
        """The `loss` and the `accuracy` on so many `orders`."""
        examples = imitation_examples(batch)
        if not examples["is_scored"].any():
            return {}
        loss = functools.partial(_judge_imitation, examples)
        if is_learning:
            return self._descend(examples, loss)
        return loss(self.learner.offer(examples)).figures

    def policy_gradient(self, batch: Batch) -> Floats:
        """With all the weights end to end. No step is taken.

        It has the bonuses, which a settled policy's gradient balances. It lacks PPO's clip, whose
        pull toward the policy that played would pass for signal.
        """
        gradients, _ = self.learner.gradient(
            *self._lesson(batch, math.inf, value_coeff=0, forecast_coeff=0)
        )
        return np.concatenate([np.ravel(part) for part in gradients.values()])

    def anchor_here(self) -> None:
        if self._anchor:
            self._anchor.restore(self.learner.state())

    def state(self) -> dict[str, NDArray[Any]]:
        tensors = {**self.learner.state(), **self._optimiser.state}
        if self._anchor:
            tensors |= {_ANCHOR + name: each for name, each in self._anchor.state().items()}
        tensors["temperature"] = self.learner.network.temperature
        return {name: np.asarray(tensor) for name, tensor in tensors.items()}

    def is_finite(self) -> bool:
        """A step with a finite gradient can still overflow the weights or the optimiser."""
        tensors = *self.learner.weights().values(), *self._optimiser.state.values()
        return all(np.isfinite(tensor).all() for tensor in tensors)

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """A state that has no anchor is its own. One of another optimiser leaves this one new."""
        self.learner.restore(state)
        self.learner.network.temperature.assign(state["temperature"])
        if self._anchor:
            anchored = [name for name in state if name.startswith(_ANCHOR)]
            self._anchor.restore(
                {name.removeprefix(_ANCHOR): state[name] for name in anchored or state}
            )
        optimiser = self._optimiser
        if ("soap_steps" in state) == ("soap_steps" in optimiser.state):
            optimiser.state = {name: state[name] for name in optimiser.state}

    def _lesson(
        self, batch: Batch, epsilon: float, value_coeff: float, forecast_coeff: float
    ) -> tuple[Examples, Loss]:
        examples, anchored = examples_of(batch, meaning_of(self._hparams)), None
        if self._anchor and self._settings.kl_coeff:
            anchored = StepPolicy(self._anchor.offer(examples).logits, examples)
        return examples, functools.partial(
            self._judge, examples, anchored, epsilon, value_coeff, forecast_coeff
        )

    @np.errstate(all="ignore")
    def _judge(
        self,
        examples: Examples,
        anchored: StepPolicy | None,
        epsilon: float,
        value_coeff: float,
        forecast_coeff: float,
        outputs: Outputs,
    ) -> Assessment:
        logits, values, surprises = outputs
        settings, policy = self._settings, StepPolicy(logits, examples)
        advantages, targets = self._targets(examples, policy, values)
        stakes = losses.stakes_of(examples, settings.size_exponent)
        policy_loss = losses.policy_loss(policy, advantages / stakes, epsilon)
        value_loss = losses.value_loss(values, targets, stakes, examples)
        entropies = policy.entropies()
        figures = {
            "policy_loss": policy_loss.loss,
            "value_loss": value_loss.loss,
            "entropy": policy.mean(policy.weights * entropies.amounts),
            "kl": policy.mean(policy.log_ratios**2) / 2,
            **losses.entropy_by_year(policy, entropies),
        }
        emphasis = losses.opening_emphasis(policy, settings.opening_exploration)
        of_policy = policy_loss.plus(-self._entropy_coeff, policy.mean_of(entropies, emphasis))
        if settings.spread_coeff:
            spread = policy.mean_of(policy.spreads(), emphasis)
            of_policy = of_policy.plus(-settings.spread_coeff, spread)
        if anchored:
            divergence = policy.mean_of(policy.divergences_from(anchored))
            of_policy = of_policy.plus(settings.kl_coeff, divergence)
            figures["kl_from_init"] = divergence.loss
        forecast_loss = losses.forecast_loss(policy, surprises)
        if forecast_loss.loss:
            figures["forecast_loss"] = forecast_loss.loss
        terms = of_policy, value_loss.times(value_coeff), forecast_loss.times(forecast_coeff)
        figures = {"loss": sum(term.loss for term in terms)} | figures
        return Assessment(Outputs(*(term.slopes for term in terms)), figures)

    def _targets(
        self, examples: Examples, policy: StepPolicy, values: Floats
    ) -> tuple[Floats, Floats]:
        """The advantages and the values to learn."""
        log_ratios = np.bincount(policy.seats, policy.log_ratios, values.size).reshape(values.shape)
        advantages, targets = vtrace_targets(examples, values, log_ratios, self._hparams)
        # A search knows more than one game's luck does, and one game's outcome more than a search.
        targets += examples["has_search_value"] * (examples["search_values"] - targets) / 2
        return advantages, targets

    @np.errstate(all="ignore")
    def _descend(self, examples: Examples, loss: Loss) -> Figures:
        gradients, assessment = self.learner.gradient(examples, loss)
        norm, longest = self._optimiser.norm(gradients), self._settings.max_gradient_norm
        if not math.isfinite(assessment.figures["loss"] + norm):
            return {"skipped": 1.0}
        scale = longest / max(norm, longest)
        self.learner.subtract(self._optimiser.steps(gradients, self._learning_rate, scale))
        return assessment.figures | {"gradient_norm": norm, "skipped": 0.0}


@np.errstate(all="ignore")
def _judge_imitation(examples: Examples, outputs: Outputs) -> Assessment:
    policy = StepPolicy(outputs.logits, examples)
    term = losses.imitation_loss(policy)
    figures = {
        "loss": term.loss,
        "accuracy": policy.mean(policy.weights * policy.is_best),
        "orders": float(policy.weights.sum()),
    }
    of_forecast = losses.forecast_loss(policy, outputs.surprises).times(_FORECAST_COEFF)
    slopes = Outputs(term.slopes, np.zeros_like(outputs.values), of_forecast.slopes)
    return Assessment(slopes, figures)
