"""The network with its optimiser: one gradient step for a batch."""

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
from diplo_gen.learning.training.losses import StepPolicy, Term
from diplo_gen.learning.training.optimisers import OPTIMISERS
from diplo_gen.learning.training.returns import meaning_of, vtrace_targets
from diplo_gen.learning.training.trainables import Floats, Offer, Trainable

Figures = dict[str, float]

_ANCHOR = "anchor_"  # before the names of its weights, in a checkpoint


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
        self._optimiser = OPTIMISERS[settings.optimizer](shapes, learner.library)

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

    @np.errstate(all="ignore")
    def reinforce(self, batch: Batch) -> Figures:
        if not batch.is_learner.any():
            return {}
        # The games of bots have no policy to improve, but they still teach values.
        offer, of_policy, value_loss, figures = self._assess(batch, self._settings.epsilon)
        value_coeff = self._settings.value_coeff
        figures = {"loss": of_policy.loss + value_coeff * value_loss.loss} | figures
        return self._descend(offer, of_policy.slopes, value_coeff * value_loss.slopes, figures)

    @np.errstate(all="ignore")
    def imitate(self, batch: Batch, is_learning: bool = True) -> Figures:
        """The `loss` and the `accuracy` on so many `orders`."""
        examples = imitation_examples(batch)
        if not examples["is_scored"].any():
            return {}
        offer = self.learner.offer(examples)
        policy = StepPolicy(offer.logits, examples)
        term = losses.imitation_loss(policy)
        figures = {
            "loss": term.loss,
            "accuracy": policy.mean(policy.weights * policy.is_best),
            "orders": float(policy.weights.sum()),
        }
        if not is_learning:
            return figures
        return self._descend(offer, term.slopes, np.zeros_like(offer.values), figures)

    @np.errstate(all="ignore")
    def policy_gradient(self, batch: Batch) -> Floats:
        """With all the weights end to end. Nothing is learnt.

        It has the bonuses, which a settled policy's gradient balances. It lacks PPO's clip, whose
        pull toward the policy that played would pass for signal.
        """
        offer, of_policy, _, _ = self._assess(batch, epsilon=math.inf)
        gradients = offer.gradient(of_policy.slopes, np.zeros_like(offer.values))
        return np.concatenate([np.ravel(part) for part in gradients.values()])

    def anchor_here(self) -> None:
        if self._anchor:
            self._anchor.assign(self.learner.weights())

    def state(self) -> dict[str, NDArray[Any]]:
        tensors = {**self.learner.weights(), **self._optimiser.state}
        if self._anchor:
            tensors |= {_ANCHOR + name: each for name, each in self._anchor.weights().items()}
        tensors["temperature"] = self.learner.network.temperature
        return {name: np.asarray(tensor) for name, tensor in tensors.items()}

    def is_finite(self) -> bool:
        """A step with a finite gradient can still overflow the weights or the optimiser."""
        return all(np.isfinite(array).all() for array in self.state().values())

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """A state that has no anchor is its own. One of another optimiser leaves this one new."""
        weights = {name: state[name] for name in self.learner.weights()}
        self.learner.assign(weights)
        self.learner.network.temperature.assign(state["temperature"])
        if self._anchor:
            self._anchor.assign(
                {name: state.get(_ANCHOR + name, weights[name]) for name in weights}
            )
        optimiser = self._optimiser
        if ("soap_steps" in state) == ("soap_steps" in optimiser.state):
            optimiser.state = {name: state[name] for name in optimiser.state}

    def _assess(self, batch: Batch, epsilon: float) -> tuple[Offer, Term, Term, Figures]:
        """With all of the loss that is the policy's, the values' loss, and their parts."""
        settings, examples = self._settings, examples_of(batch, meaning_of(self._hparams))
        offer = self.learner.offer(examples)
        policy = StepPolicy(offer.logits, examples)
        advantages, targets = self._targets(examples, policy, offer.values)
        stakes = losses.stakes_of(examples, settings.size_exponent)
        policy_loss = losses.policy_loss(policy, advantages / stakes, epsilon)
        value_loss = losses.value_loss(offer.values, targets, stakes, examples)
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
        if self._anchor and settings.kl_coeff:
            anchored = StepPolicy(self._anchor.offer(examples).logits, examples)
            divergence = policy.mean_of(policy.divergences_from(anchored))
            of_policy = of_policy.plus(settings.kl_coeff, divergence)
            figures["kl_from_init"] = divergence.loss
        return offer, of_policy, value_loss, figures

    def _targets(
        self, examples: Examples, policy: StepPolicy, values: Floats
    ) -> tuple[Floats, Floats]:
        """The advantages and the values to learn."""
        log_ratios = np.bincount(policy.seats, policy.log_ratios, values.size).reshape(values.shape)
        advantages, targets = vtrace_targets(examples, values, log_ratios, self._hparams)
        # A search knows more than one game's luck does, and one game's outcome more than a search.
        targets += examples["has_search_value"] * (examples["search_values"] - targets) / 2
        return advantages, targets

    def _descend(
        self, offer: Offer, logit_slopes: Floats, value_slopes: Floats, figures: Figures
    ) -> Figures:
        gradients, library = offer.gradient(logit_slopes, value_slopes), self.learner.library
        norm = math.hypot(*(float(library.linalg.norm(part)) for part in gradients.values()))
        if not math.isfinite(figures["loss"] + norm):
            return {"skipped": 1.0}
        longest = self._settings.max_gradient_norm
        cut = {name: longest / max(norm, longest) * part for name, part in gradients.items()}
        steps = self._optimiser.steps(cut, self._learning_rate)
        weights = self.learner.weights()
        self.learner.assign({name: weights[name] - steps[name] for name in weights})
        return figures | {"gradient_norm": norm, "skipped": 0.0}
