// Which of a saved game's values are values, and which of those are of its own returns.
#pragma once

#include "record/decoder.h"

namespace diplo {

struct Values {
  ByPower<float> given{};  // 0 where the player gave none
  PowerMask usable = 0;    // of the game's reward and gamma, so that a return may bootstrap from it
};

// `phase` is the game's `phases[index]`.
Values values_of(const DecodedGame& game, const DecodedPhase& phase, int index);

}  // namespace diplo
