// Everything but movement: retreats, adjustments and the sequence of phases.

#include "rules/adjudication.h"

#include <algorithm>
#include <tuple>

namespace diplo {
namespace {

// Steps to the nearest home centre: armies over land and sea alike, fleets by their own moves.
int distance_home(const Map& map, Unit unit) {
  LocSet goal = map.homes[unit.power];
  for (const Loc home : goal) goal |= map.coasts[home];
  LocSet seen = LocSet::of(loc_of(unit.spot));
  int distance = 0;
  for (LocSet frontier = seen; frontier; ++distance) {
    if (frontier & goal) return distance;
    LocSet next{};
    for (const Loc loc : frontier) {
      next |= is_fleet(unit.spot) ? map.moves[fleet_at(loc)] : map.borders[loc];
    }
    frontier = next - seen;
    seen |= next;
  }
  return kMaxLocs;
}

// The civil disorder rule: farthest from home, then fleets, then by abbreviation.
Loc first_to_remove(const Map& map, const Position& position, Power power) {
  Loc chosen = kNoLoc;
  std::tuple<int, bool> highest{-1, false};
  for (const Loc province : map.alphabetical) {
    const Unit unit = position.units[province];
    if (unit.power != power) continue;
    const std::tuple<int, bool> rank{distance_home(map, unit), is_fleet(unit.spot)};
    if (rank > highest) std::tie(highest, chosen) = std::tie(rank, province);
  }
  return chosen;
}

// Returns whether a power has won.
bool capture_centers(const Map& map, Position& position) {
  const ByPower<int> before = position.center_counts(map);
  if (before == ByPower<int>{}) {
    for (const Power power : map.powers) {
      for (const Loc home : map.homes[power]) position.owners[home] = power;
    }
  }
  for (const Loc center : map.centers & position.occupied) {
    position.owners[center] = position.units[center].power;
  }
  const ByPower<int> after = position.center_counts(map);
  return std::any_of(map.powers.begin(), map.powers.end(), [&](Power power) {
    return after[power] >= map.centers_to_win && after[power] > before[power];
  });
}

bool has_adjustments(const Map& map, const Position& position) {
  const ByPower<Adjustment> due = position.adjustments(map);
  return std::any_of(due.begin(), due.end(), [](const Adjustment& own) { return own.count != 0; });
}

}  // namespace

void add_result(std::vector<UnitResult>& results, Spot unit, uint8_t labels) {
  for (UnitResult& result : results) {
    if (result.unit != unit) continue;
    result.labels |= labels;
    return;
  }
  results.push_back({unit, labels});
}

void resolve_retreats(const Map& map, const std::vector<PowerOrder>& orders, Position& position,
                      std::vector<UnitResult>& results) {
  LocSet wanted{}, contested{}, retreating{};
  for (const PowerOrder& given : orders) {
    if (given.order.kind != OrderKind::kRetreat) continue;
    const Loc to = map.province[given.order.to];
    (wanted.has(to) ? contested : wanted).add(to);
    retreating.add(map.province_at(given.order.unit));
  }
  for (const PowerOrder& given : orders) {
    const Order order = given.order;
    if (order.kind != OrderKind::kRetreat) continue;
    const bool collides = contested.has(map.province[order.to]);
    if (!collides) position.place(map, {spot_of(order.to, is_fleet(order.unit)), given.power});
    add_result(results, order.unit, collides ? kBounce | kDisband : 0);
  }
  for (const DislodgedUnit& entry : position.dislodged) {
    const Spot spot = entry.unit.spot;
    if (!retreating.has(map.province_at(spot))) add_result(results, spot, kDisband);
  }
  position.dislodged.clear();
}

void resolve_adjustments(const Map& map, std::vector<PowerOrder>& orders, Position& position,
                         std::vector<UnitResult>& results) {
  ByPower<Adjustment> due = position.adjustments(map);
  for (auto& [order, power, executed] : orders) {
    const Loc province = map.province_at(order.unit);
    const bool is_occupied = position.occupied.has(province);
    int& count = due[power].count;
    executed = true;
    if (order.kind == OrderKind::kBuild && count > 0 && !is_occupied) {
      const Power influence = position.influence[province];  // Only moves change it.
      position.place(map, {order.unit, power});
      position.influence[province] = influence;
      --count;
    } else if (order.kind == OrderKind::kDisband && count < 0 && is_occupied) {
      position.lift(province);
      ++count;
    } else {
      executed = false;
    }
    if (order.kind != OrderKind::kWaive)
      add_result(results, order.unit, executed ? kAdjusted : kVoid);
  }
  for (const Power power : map.powers) {
    for (int count = due[power].count; count < 0; ++count) {
      const Loc province = first_to_remove(map, position, power);
      add_result(results, position.units[province].spot, kAdjusted);
      position.lift(province);
    }
  }
}

void advance_phase(const Map& map, Position& position) {
  Phase& phase = position.phase;
  while (true) {
    if (phase.is_winter()) {
      const auto next_year = static_cast<int16_t>(phase.year + 1);
      phase = phase.year < kLastYear ? Phase{next_year} : Phase{phase.year, Stage::kCompleted};
      return;
    }
    phase.stage = static_cast<Stage>(static_cast<int>(phase.stage) + 1);
    if (phase.is_winter() && (capture_centers(map, position) || phase.year == kLastYear)) {
      phase.stage = Stage::kCompleted;
      return;
    }
    if (phase.is_movement() || !position.dislodged.empty() || has_adjustments(map, position))
      return;
  }
}

}  // namespace diplo
