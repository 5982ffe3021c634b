// The ways in which a game is stopped before the rules end it.
#pragma once

#include "record/phase_record.h"
#include "rules/random.h"

namespace diplo {

struct EndingRules {
  int max_nb_years;
  bool auto_draw;
  int nb_thrashing_states;  // 0 turns it off
};

struct Ending {
  std::string reason;  // empty while the game goes on
  std::string note;
};

class Referee {
 public:
  explicit Referee(EndingRules rules) : rules_(rules) {}

  // Before a phase is processed. Sets the votes in `decisions`, and returns whether all said yes.
  bool vote_on_draw(const Map& map, const Position& position, Random random,
                    Decisions& decisions) const;
  // After a phase is processed, once for each phase.
  Ending judge(const Map& map, const Position& position, bool draw_agreed);
  // What the position alone decides: the end of the game, or the year limit.
  Ending judge_position(const Map& map, const Position& position) const;

 private:
  EndingRules rules_;
  std::vector<uint64_t> hashes_;
};

}  // namespace diplo
