// The draws that a learner has to score: which candidate was taken, out of which others.
#pragma once

#include "record/decoder.h"

namespace diplo {

struct ScoredChoice {
  Power power;
  bool may_waive;
  int candidate;  // an index into game.legal_orders().all()
  float log_prob;
};

// The choices that a province's candidates were open to, counted from the board's first.
struct Offer {
  int8_t first = 0, last = -1;
};

// Appends a power's choices in a phase, whose position `game` is in. They are those of its policy
// if it has one, and otherwise its orders with log-probability 0. Orders that are not legal or
// not due are left out. They come in the order of steps.h; in winter a policy's own order is kept,
// since its log-probabilities depend on it. `board_start` is where this board's choices start in
// `choices`. Returns whether there was a policy.
bool list_choices(const Game& game, const DecodedPhase& phase, Power power, size_t board_start,
                  std::vector<ScoredChoice>& choices, ByLoc<Offer>& offers);

}  // namespace diplo
