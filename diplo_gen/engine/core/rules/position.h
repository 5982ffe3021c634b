// Everything that decides what can happen next.
#pragma once

#include <vector>

#include "rules/map.h"

namespace diplo {

constexpr int kFirstYear = 1901;
constexpr int kLastYear = 2000;

enum class Stage : uint8_t {
  kSpringMovement,
  kSpringRetreats,
  kFallMovement,
  kFallRetreats,
  kWinter,
  kCompleted,
};

struct Phase {
  int16_t year = kFirstYear;
  Stage stage = Stage::kSpringMovement;

  // Throws InputError unless the text is like "S1901M" or "COMPLETED".
  static Phase named(std::string_view text);
  std::string name() const;

  bool is_movement() const {
    return stage == Stage::kSpringMovement || stage == Stage::kFallMovement;
  }
  bool is_retreat() const {
    return stage == Stage::kSpringRetreats || stage == Stage::kFallRetreats;
  }
  bool is_winter() const { return stage == Stage::kWinter; }
  bool is_completed() const { return stage == Stage::kCompleted; }
  // Spring, fall, winter: 0, 1, 2. A completed game gives 0.
  int season() const { return is_completed() ? 0 : static_cast<int>(stage) / 2; }
};

struct Unit {
  Spot spot = kNoSpot;
  Power power = kNobody;
};

struct DislodgedUnit {
  Unit unit;
  LocSet options;
};

struct Adjustment {
  int count = 0;   // builds that can be made, or removals due if negative
  LocSet sites{};  // the empty, owned home centres, if `count` is positive
};

// What rewards are made of.
struct Tally {
  ByPower<int> centers;
  ByPower<int> homes;  // those of the centres that are the power's own homes
  ByPower<int> held;   // the centres that it would own if winter came now
};

// Those of `provinces` that each power holds, and last those that nobody does.
std::array<LocSet, kNumPowers + 1> by_holder(const ByLoc<Power>& holders, LocSet provinces);

struct Position {
  Position();
  static Position opening(const Map& map);

  void place(const Map& map, Unit unit) {
    const Loc province = map.province_at(unit.spot);
    units[province] = unit;
    occupied.add(province);
    influence[province] = unit.power;
  }
  void lift(Loc province) {
    units[province] = Unit{};
    occupied.remove(province);
  }

  ByPower<LocSet> units_by_power() const;
  // The owner of the unit in a province, failing that of its centre.
  Power holder(Loc province) const {
    const Power occupier = units[province].power, owner = owners[province];
    return occupier == kNobody ? owner : occupier;
  }
  ByPower<int> center_counts(const Map& map) const;
  Tally tally(const Map& map) const;
  // The powers that have a unit or a centre.
  PowerMask alive(const Map& map) const;
  const DislodgedUnit* dislodged_from(const Map& map, Loc province) const;
  // All zero before winter. A completed game keeps those of the winter that it ended in.
  ByPower<Adjustment> adjustments(const Map& map) const;
  // Of the units and the centres, not of the phase: a repeated position gives the same hash.
  uint64_t hash(const Map& map) const;

  Phase phase;
  LocSet occupied{};
  ByLoc<Unit> units;       // by province
  ByLoc<Power> owners;     // by province; kNobody where there is no centre
  ByLoc<Power> influence;  // by province: whose unit moved there last
  std::vector<DislodgedUnit> dislodged;
};

}  // namespace diplo
