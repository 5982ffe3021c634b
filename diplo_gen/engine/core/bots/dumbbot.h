// David Norman's DumbBot, in the variant that DipNet was measured against.
#pragma once

#include "rules/game.h"
#include "rules/random.h"

namespace diplo {

// How much each power wants each place. All seven are worked out side by side, in vector lanes.
struct DumbbotScores {
  struct alignas(32) Lanes {
    float of[kNumPowers + 1];
  };

  DumbbotScores(const Map& map, const Position& position);

  ByLoc<Lanes> value;        // by location
  ByLoc<Lanes> competition;  // by province: the most units of any one other power that can enter
};

void give_dumbbot_orders(Game& game, Power power, const DumbbotScores& scores, Random& random);

}  // namespace diplo
