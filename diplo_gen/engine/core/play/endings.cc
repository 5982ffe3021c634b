#include "play/endings.h"

#include <algorithm>
#include <cmath>

#include "record/encoder.h"

namespace diplo {
namespace {

// DipNet's chance that a game is drawn in a given year of play, from the sixth on.
constexpr int kFirstDrawYear = 6, kForcedDrawYear = 50;
constexpr std::array kDrawChances = {.01766, .02576, .04069, .05184, .05178, .05015, .04069, .03304,
                                     .02495, .01942, .01434, .00979, .00670, .00572, .00390, .00218,
                                     .00189, .00133, .00130, .00094, .00055, .00059, .00020, .00026,
                                     .00023, .00003, .00007, .00007, .00003};
constexpr double kPhasesPerYear = 3;

}  // namespace

bool Referee::vote_on_draw(const Map& map, const Position& position, Random random,
                           Decisions& decisions) const {
  decisions.draw_votes = 0;
  if (!rules_.auto_draw) {
    for (const Power power : map.powers) {
      if (decisions.draw_probs[power] >= 0.5f) decisions.draw_votes |= mask_of(power);
    }
    return false;
  }
  const int year = position.phase.year - kFirstYear + 1;
  if (year < kFirstDrawYear) return false;
  const size_t row = year - kFirstDrawYear;
  const double chance = row < kDrawChances.size() ? kDrawChances[row] : 0;
  const ByPower<int> centers = position.center_counts(map);
  const auto nb_voters = kNumPowers - std::count(centers.begin(), centers.end(), 0);
  if (nb_voters == 0) return false;
  const double each = std::pow(chance / kPhasesPerYear, 1.0 / static_cast<double>(nb_voters));

  bool all_agree = true;
  for (const Power power : map.powers) {
    if (centers[power] == 0) continue;
    const float own = decisions.draw_probs[power];
    const bool agrees = random.fraction() < (own == 0 ? each : (each + own) / 2);
    if (agrees || year >= kForcedDrawYear) {
      decisions.draw_votes |= mask_of(power);
    } else {
      all_agree = false;
    }
  }
  return all_agree;
}

Ending Referee::judge_position(const Map& map, const Position& position) const {
  if (position.phase.is_completed()) return {"game_engine", victory_note(map, position)};
  if (position.phase.year < kFirstYear + rules_.max_nb_years) return {};
  return {"phase_limit", "Limit reached (" + std::to_string(rules_.max_nb_years) + " years)."};
}

Ending Referee::judge(const Map& map, const Position& position, bool draw_agreed) {
  if (Ending ending = judge_position(map, position); !ending.reason.empty()) return ending;
  if (draw_agreed) return {"auto_draw", "Drawn by vote."};
  if (rules_.nb_thrashing_states == 0) return {};
  hashes_.push_back(position.hash(map));
  const auto times_seen = std::count(hashes_.begin(), hashes_.end(), hashes_.back());
  if (times_seen < rules_.nb_thrashing_states) return {};
  return {"thrashed", "The position came up " + std::to_string(times_seen) + " times."};
}

}  // namespace diplo
