#include "record/checks.h"

namespace diplo {
namespace {

bool have_same_units(const Position& a, const Position& b) {
  if (a.occupied != b.occupied) return false;
  for (const Loc province : a.occupied) {
    const Unit one = a.units[province], other = b.units[province];
    if (one.spot != other.spot || one.power != other.power) return false;
  }
  return true;
}

}  // namespace

void check_game(const std::shared_ptr<const Variant>& variant, std::string_view saved_game,
                bool follows_rules) {
  const DecodedGame decoded(variant->map, saved_game);
  Game game(variant);
  PlayedPhase played;
  for (size_t index = 0; index < decoded.phases.size(); ++index) {
    try {
      const DecodedPhase phase(*variant, decoded.phases[index]);
      const Position written = phase.state.as_written();
      if (follows_rules && index > 0 && !have_same_units(game.position(), written)) {
        throw InputError("the units are not where the orders of the phase before put them");
      }
      if (index + 1 == decoded.phases.size()) break;
      game.set_position(phase.playable_position());
      if (!follows_rules) continue;
      for (const auto& [power, order] : phase.orders) game.give(power, order);
      game.process(played);
    } catch (const InputError& error) {
      throw InputError("phase " + std::to_string(index) + ": " + error.what());
    }
  }
}

}  // namespace diplo
