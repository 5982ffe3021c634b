// How well one power's orders fit together, over a saved game.
#pragma once

#include "record/decoder.h"

namespace diplo {

struct OrderCounts {
  int orders = 0;             // executed, in all phases
  int dropped = 0;            // that the player gave and the engine did not execute, WAIVE aside
  int own_supports = 0;       // of the power's own units
  int void_own_supports = 0;  // of those, where the unit does something else
  int convoyed_moves = 0;
  int arrived = 0;  // of those
};

// Throws InputError for a game that cannot be read.
OrderCounts count_orders(const std::shared_ptr<const Variant>& variant, std::string_view saved_game,
                         Power power);

}  // namespace diplo
