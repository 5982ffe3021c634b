#include "record/values.h"

namespace diplo {
namespace {

// Writers that do not state a meaning fill every gap: with the number of centres, with 0 for a
// power that has nothing to order, and with whatever a model says of a power that is out.
PowerMask fillers(const DecodedPhase& phase) {
  const Map& map = phase.variant.map;
  const Position& position = phase.state.unchecked();
  const PowerMask alive = position.alive(map);
  if (!alive) return 0;  // There is no board to tell them by.
  const ByPower<int> centers = position.center_counts(map);
  PowerMask found = map.playing & ~alive, ordered = 0;
  for (const auto& [power, order] : phase.orders) ordered |= mask_of(power);
  for (const Power power : map.powers) {
    if (phase.decisions.versions[power] != kNoVersion) continue;
    const float value = phase.decisions.values[power];
    if (value == static_cast<float>(centers[power]) || (value == 0 && !(ordered & mask_of(power))))
      found |= mask_of(power);
  }
  return found;
}

PowerMask foreign_at(const DecodedGame& game, int phase_ix) {
  PowerMask foreign = 0;
  for (const ModelSpan& span : game.models) {
    if (span.first_phase_ix > phase_ix) continue;
    foreign = span.has_foreign_values ? foreign | span.powers : foreign & ~span.powers;
  }
  return foreign;
}

}  // namespace

Values values_of(const DecodedGame& game, const DecodedPhase& phase, int index) {
  const Map& map = phase.variant.map;
  // Nothing comes after the end, although DipNet's files repeat the value before it.
  if (game.is_over() && index + 1 == static_cast<int>(game.phases.size())) return {{}, map.playing};
  const PowerMask valued = phase.decisions.valued & ~(game.meaning.empty() ? fillers(phase) : 0);
  Values values;
  for (const Power power : map.powers) {
    if (valued & mask_of(power)) values.given[power] = phase.decisions.values[power];
  }
  values.usable = valued & ~foreign_at(game, game.first_phase_ix + index);
  return values;
}

}  // namespace diplo
