// The baseline players. They give only legal orders, and no more builds or removals than are due.
#pragma once

#include "rules/game.h"
#include "rules/random.h"

namespace diplo {

enum class Bot : uint8_t { kNone, kHold, kRandom, kEasy, kDumbbot, kResponder };

// Throws InputError for an unknown name. The empty name is kNone.
Bot bot_named(std::string_view name);

// What a phase's random draws are keyed by. Each power draws from a stream of its own.
struct PhaseKey {
  uint64_t seed, game_number, phase_ix;

  Random for_orders(Power power) const { return {seed, game_number, phase_ix, power}; }
  Random for_draw_votes() const { return {seed, game_number, phase_ix, kNobody}; }
};

// Gives the orders of every power that has a bot. Those powers must have none yet.
void give_bot_orders(Game& game, const ByPower<Bot>& bots, PhaseKey key);

}  // namespace diplo
