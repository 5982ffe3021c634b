// Draws a power's orders from a model's logits.
#pragma once

#include "record/phase_record.h"
#include "rules/random.h"

namespace diplo {

// `logits` has one entry for each of game.legal_orders().all(). Each unit draws from the softmax
// of its orders' logits over the temperature. Builds and removals are drawn one at a time from
// those of the provinces not drawn yet, WAIVE always among the builds. At temperature 0 the best
// is taken, with log-probability 0. Gives the orders, and appends to `choices`.
// Throws InputError if the logits do not make a distribution.
void sample_orders(Game& game, Power power, const float* logits, float temperature, Random& random,
                   std::vector<Choice>& choices);

}  // namespace diplo
