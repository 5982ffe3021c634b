#include "rules/position_builder.h"

#include <algorithm>

namespace diplo {
namespace {

bool strip_star(std::string_view& unit) {
  const size_t start = unit.find_first_not_of(' ');
  if (start == std::string_view::npos || unit[start] != '*') return false;
  unit.remove_prefix(start + 1);
  return true;
}

}  // namespace

void PositionBuilder::set_phase(std::string_view name) {
  position_.phase = Phase::named(name);
  has_phase_ = true;
}

void PositionBuilder::add_unit(Power power, std::string_view unit) {
  const bool is_dislodged = strip_star(unit);
  const Spot spot = map_.spot_named(unit);
  const Loc province = map_.province_at(spot);
  if (is_dislodged) {
    add_dislodged(power, spot);
  } else if (position_.occupied.has(province)) {
    throw InputError("two units in " + map_.loc_names[province] + ": " +
                     map_.spot_names[position_.units[province].spot] + " and " +
                     map_.spot_names[spot]);
  } else {
    position_.place(map_, {spot, power});
  }
}

DislodgedUnit& PositionBuilder::add_dislodged(Power power, Spot spot) {
  const Loc province = map_.province_at(spot);
  for (DislodgedUnit& entry : position_.dislodged) {
    if (map_.province_at(entry.unit.spot) != province) continue;
    if (entry.unit.spot == spot && (power == kNobody || entry.unit.power == power)) return entry;
    throw InputError("two dislodged units in " + map_.loc_names[province]);
  }
  if (power == kNobody) {
    throw InputError(map_.spot_names[spot] + " has retreat options but is not dislodged");
  }
  return position_.dislodged.emplace_back(DislodgedUnit{{spot, power}, LocSet{}});
}

void PositionBuilder::add_center(Power power, std::string_view name) {
  const Loc center = map_.province[map_.loc_named(name)];
  if (!map_.centers.has(center)) throw InputError(quoted(name) + " is not a supply centre");
  Power& owner = position_.owners[center];
  if (owner != kNobody && owner != power) {
    throw InputError(map_.loc_names[center] + " is owned by both " + map_.power_names[owner] +
                     " and " + map_.power_names[power]);
  }
  owner = power;
}

void PositionBuilder::add_influence(Power power, std::string_view name) {
  const Loc province = map_.province[map_.loc_named(name)];
  influence_.emplace_back(province, power);
}

void PositionBuilder::add_retreats(std::string_view power_name, std::string_view unit,
                                   const std::vector<std::string_view>& options) {
  strip_star(unit);
  const Spot spot = map_.spot_named(unit);
  const Power power = power_name.empty() ? kNobody : map_.power_named(power_name);
  DislodgedUnit& entry = add_dislodged(power, spot);
  has_options_.add(map_.province_at(spot));
  for (const std::string_view option : options) {
    const Loc named = map_.loc_named(option);
    const LocSet meant =
        is_fleet(spot) ? LocSet::of(named) | map_.coasts[named] : LocSet::of(map_.province[named]);
    if (!(meant & map_.moves[spot])) {
      throw InputError(map_.spot_names[spot] + " cannot retreat to " + quoted(option));
    }
    entry.options |= meant & map_.moves[spot];
  }
}

Position PositionBuilder::as_written() const {
  if (!has_phase_) throw InputError("the state has no phase name");
  if (!position_.dislodged.empty() && !position_.phase.is_retreat()) {
    throw InputError(map_.spot_names[position_.dislodged[0].unit.spot] + " is dislodged, but " +
                     position_.phase.name() + " is not a retreat phase");
  }
  Position position = position_;
  std::sort(position.dislodged.begin(), position.dislodged.end(),
            [&](const DislodgedUnit& a, const DislodgedUnit& b) {
              return map_.province_at(a.unit.spot) < map_.province_at(b.unit.spot);
            });
  for (const auto& [province, power] : influence_) position.influence[province] = power;
  for (const Loc center : map_.centers) {
    Power& influence = position.influence[center];
    if (influence == kNobody) influence = position.owners[center];
  }
  return position;
}

Position PositionBuilder::playable() const {
  Position position = as_written();
  std::vector<DislodgedUnit> with_options;
  for (DislodgedUnit entry : position.dislodged) {
    if (!has_options_.has(map_.province_at(entry.unit.spot))) {
      throw InputError("the state of " + position.phase.name() + " does not say where " +
                       map_.spot_names[entry.unit.spot] + " may retreat: it needs 'retreats'");
    }
    for (const Loc option : entry.options) {
      if (position.occupied.has(map_.province[option])) entry.options.remove(option);
    }
    if (entry.options) with_options.push_back(entry);
  }
  position.dislodged = std::move(with_options);
  return position;
}

}  // namespace diplo
