// Resolves one phase. Orders must be legal, and outside winter at most one for each unit.
// Each function changes the units of `position`, not its phase, and appends to `results`.
#pragma once

#include "rules/order.h"
#include "rules/position.h"

namespace diplo {

void resolve_movement(const Map& map, const std::vector<PowerOrder>& orders, Position& position,
                      std::vector<UnitResult>& results);

void resolve_retreats(const Map& map, const std::vector<PowerOrder>& orders, Position& position,
                      std::vector<UnitResult>& results);

// Orders count in the order given. Those that do not are marked as not executed.
void resolve_adjustments(const Map& map, std::vector<PowerOrder>& orders, Position& position,
                         std::vector<UnitResult>& results);

// Moves on to the next phase in which somebody has something to order, or ends the game.
void advance_phase(const Map& map, Position& position);

// Adds labels to the unit's entry, making one if need be.
void add_result(std::vector<UnitResult>& results, Spot unit, uint8_t labels);

}  // namespace diplo
