// A game in play with its history. Phases are numbered from 0; the position reached has the
// number nb_phases(). A phase is played by giving each power's decision, then calling step().
#pragma once

#include "bots/bots.h"
#include "play/endings.h"
#include "record/decoder.h"
#include "record/wire.h"

namespace diplo {

class Trajectory {
 public:
  // Throws InputError if the game is over, or at its year limit, before it starts.
  Trajectory(const Game& start, uint64_t seed, uint64_t game_number, EndingRules rules,
             ByPower<Bot> bots);

  Game& game() { return game_; }
  const Map& map() const { return game_.map(); }
  int nb_phases() const { return nb_forgotten_ + static_cast<int>(history_.size()); }
  const Ending& ending() const { return ending_; }
  bool is_done() const { return !ending_.reason.empty(); }
  const PhaseRecord& record(int phase_ix) const { return history_.at(phase_ix - nb_forgotten_); }
  const Position& position(int phase_ix) const;
  const Decisions& decisions(int phase_ix) const;
  PhaseKey key() const { return {seed_, game_number_, static_cast<uint64_t>(nb_phases())}; }
  // From now on only the latest phase is kept, and asking for an earlier one throws.
  void forget_history();

  // A model's checked answer for these powers. `values` has one for each slot. The orders stay out
  // of the game until the phase is played, so that no other player can see them.
  void take_choices(PowerMask powers, const std::vector<Choice>& choices, const float* values,
                    int64_t version);
  // A player's own orders. `log_probs` is empty, or has one for each order.
  void give(Power power, const Texts& orders, const std::vector<float>& log_probs);
  // Without this, a power has no value.
  void assess(Power power, std::optional<float> value, float draw_prob, int64_t version);
  void note_search(SearchRecord search);

  // Adds the bots' orders, processes the phase and sees whether the game has ended.
  void step();
  // Plays a phase again as it was recorded.
  void replay(const DecodedPhase& phase);
  // For an environment: changes the position reached, or ends the game there.
  void set_position(Position position);
  void end(std::string reason);

  // The latest movement phase before `phase_ix`, whose orders its features need; else `phase_ix`.
  int history_start(int phase_ix) const;
  // By power, the phases of [begin, end) in which it had an order executed.
  ByPower<int> count_transitions(int begin, int end) const;
  // These append the field `phases` of a SavedGame.
  void encode_phases(int begin, int end, std::string_view game_id, bool is_compact,
                     WireWriter& out) const;
  void encode_last_phase(std::string_view game_id, bool is_compact, WireWriter& out) const;

 private:
  void require_play() const;
  void require_finite(Power power, const char* what, float number) const;
  void start_decision(Power power);
  void open_phase();
  void process();

  Game game_;
  uint64_t seed_, game_number_;
  Referee referee_;
  ByPower<Bot> bots_;
  std::vector<PhaseRecord> history_;
  bool keeps_history_ = true;
  int nb_forgotten_ = 0;
  Decisions pending_;
  PowerMask has_decided_ = 0, has_choices_ = 0, alive_ = 0;
  Ending ending_;
};

}  // namespace diplo
