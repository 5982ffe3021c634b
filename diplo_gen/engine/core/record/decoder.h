// The bytes of game.proto back into positions and orders, whoever wrote them.
// Results point into the bytes given. Everything throws InputError for what it cannot read.
#pragma once

#include "record/phase_record.h"
#include "rules/position_builder.h"

namespace diplo {

using Texts = std::vector<std::string_view>;

// From a State.
PositionBuilder decode_state(const Map& map, std::string_view bytes);

// Influence and a player's own text take time to read, and no model sees them.
enum class Detail { kAll, kForLearning };

// From a PhaseHistory.
struct DecodedPhase {
  DecodedPhase(const Variant& variant, std::string_view bytes, Detail detail = Detail::kAll);

  // The position to play from. DipNet's states have no retreat options: its legal orders do.
  Position playable_position() const;
  // The position and the orders as written, legal or not: what features are made from.
  PlayedPhase as_written() const;

  const Variant& variant;
  PositionBuilder state;
  std::vector<std::pair<Power, WrittenOrder>> orders;
  ByPower<Texts> as_sampled;  // what each player chose, before the engine dropped anything
  Decisions decisions;

 private:
  void read_policy(Power power, std::string_view bytes);
  void read_search(Power power, std::string_view bytes);

  std::string_view bytes_;
};

struct ModelSpan {
  PowerMask powers = 0;
  int64_t first_phase_ix = 0;
  bool has_foreign_values = false;
};

// From a SavedGame.
struct DecodedGame {
  DecodedGame(const Map& map, std::string_view bytes);

  bool is_over() const { return has_ending || !is_partial; }

  std::string_view id;
  uint64_t seed = 0, game_number = 0;
  std::string_view meaning;  // a ReturnMeaning; empty if the game does not say
  std::vector<ModelSpan> models;
  Texts phases, memories;              // still encoded
  std::string_view previous_movement;  // likewise; empty if there is none
  int start_phase_ix = 0, first_phase_ix = 0;
  bool is_partial = false, has_ending = false;
  PowerMask learners = 0;  // all, if the game does not say
  PowerMask cut_short = 0;
  // Of a reanalysed game, whose search records do not show it: whose orders a search chose.
  std::optional<PowerMask> searchers;
  ByPower<float> temperatures{};
  ByPower<std::vector<float>> rewards, returns;
};

// The name of a PhaseHistory, which is much quicker to read than its position.
Phase decode_phase_name(std::string_view phase);

// The map that a SavedGame names.
std::string_view decode_map_name(std::string_view saved_game);

}  // namespace diplo
