// From a model's answer to a power's orders. Both ways append to `choices`, one for each of the
// power's steps, and throw InputError if the answer is at fault.
#pragma once

#include "record/phase_record.h"
#include "rules/random.h"

namespace diplo {

// `logits` has one entry for each of game.legal_orders().all(). Each step draws from the softmax
// of its open options' logits over the temperature. At temperature 0 the best is taken, with
// log-probability 0.
void sample_orders(const Game& game, Power power, const float* logits, float temperature,
                   Random& random, std::vector<Choice>& choices);

// The model has drawn them itself. `picks` has the place of each among its step's options.
void check_orders(const Game& game, Power power, const int32_t* picks, const float* log_probs,
                  std::vector<Choice>& choices);

}  // namespace diplo
