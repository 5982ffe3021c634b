// DipNet's two arrays, bit for bit, and what they leave out. Arrays have one row a location.
#pragma once

#include "rules/game.h"

namespace diplo {

constexpr int kBoardColumns = 35;
constexpr int kPrevOrdersColumns = 40;
constexpr int kPhaseColumns = 3;

void write_board_state(const Map& map, const Position& position, uint8_t* out);

// All zeros for null, and for any phase but a movement phase.
void write_prev_orders_state(const Map& map, const PlayedPhase* phase, uint8_t* out);

// The season (spring, fall, winter), the type (movement, retreats, adjustments), years since 1901.
void write_phase_features(Phase phase, int32_t* out);

}  // namespace diplo
