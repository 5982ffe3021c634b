// The bytes of game.proto back into positions and orders, whoever wrote them.
// Results point into the bytes given. Everything throws InputError for what it cannot read.
#pragma once

#include "record/phase_record.h"
#include "rules/position_builder.h"

namespace diplo {

using Texts = std::vector<std::string_view>;

// From a State.
PositionBuilder decode_state(const Map& map, std::string_view bytes);

// From a PhaseHistory.
struct DecodedPhase {
  DecodedPhase(const Variant& variant, std::string_view bytes);

  // The position to play from. DipNet's states have no retreat options: its legal orders do.
  Position playable_position() const;
  // The position and the orders as written, legal or not: what features are made from.
  PlayedPhase as_written() const;
  // What the power's player chose, before the engine dropped anything.
  const Texts& as_sampled(Power power) const {
    return sampled_orders[power].empty() ? orders[power] : sampled_orders[power];
  }

  const Variant& variant;
  PositionBuilder state;
  ByPower<Texts> orders, sampled_orders;
  Decisions decisions;

 private:
  void read_policy(Power power, std::string_view bytes);

  Texts possible_orders_;  // the map's entries, still encoded
};

// From a SavedGame.
struct DecodedGame {
  DecodedGame(const Map& map, std::string_view bytes);

  Texts phases;  // still encoded
  int start_phase_ix = 0;
  std::vector<Power> assigned_powers;
  ByPower<std::vector<float>> rewards, returns;
};

// The map that a SavedGame names.
std::string_view decode_map_name(std::string_view saved_game);

}  // namespace diplo
