#include "rules/position.h"

#include <algorithm>

#include "rules/random.h"

namespace diplo {
namespace {

constexpr std::string_view kCompletedName = "COMPLETED";
constexpr std::string_view kSeasonLetters = "SSFFW";
constexpr std::string_view kTypeLetters = "MRMRA";

}  // namespace

Phase Phase::named(std::string_view text) {
  const std::string name = tidy_name(text);
  if (name == kCompletedName) return {kLastYear, Stage::kCompleted};
  if (name.size() == 6 && name.find_first_not_of("0123456789", 1) == 5) {
    const int year = std::stoi(name.substr(1, 4));
    for (size_t stage = 0; stage < kSeasonLetters.size(); ++stage) {
      if (name[0] != kSeasonLetters[stage] || name[5] != kTypeLetters[stage]) continue;
      if (year < kFirstYear || year > kLastYear) {
        throw InputError("the phase " + quoted(text) + " is outside the years 1901 to 2000");
      }
      return {static_cast<int16_t>(year), static_cast<Stage>(stage)};
    }
  }
  throw InputError(quoted(text) + " is not a phase, such as 'S1901M', 'F1901R' or 'W1901A'");
}

std::string Phase::name() const {
  if (is_completed()) return std::string(kCompletedName);
  const auto index = static_cast<size_t>(stage);
  return kSeasonLetters[index] + std::to_string(year) + kTypeLetters[index];
}

std::array<LocSet, kNumPowers + 1> by_holder(const ByLoc<Power>& holders, LocSet provinces) {
  std::array<LocSet, kNumPowers + 1> held{};
  for (const Loc province : provinces) held[holders[province]].add(province);
  return held;
}

Position::Position() {
  owners.fill(kNobody);
  influence.fill(kNobody);
}

Position Position::opening(const Map& map) {
  Position position;
  for (const Power power : map.powers) {
    for (const Loc home : map.homes[power]) position.owners[home] = power;
    for (const Spot spot : map.opening_units[power]) position.place(map, {spot, power});
  }
  return position;
}

ByPower<LocSet> Position::units_by_power() const {
  ByPower<LocSet> sets{};
  for (const Loc province : occupied) sets[units[province].power].add(province);
  return sets;
}

ByPower<int> Position::center_counts(const Map& map) const {
  std::array<int, kNumPowers + 1> with_neutral{};
  for (const Loc center : map.centers) ++with_neutral[owners[center]];
  ByPower<int> counts;
  std::copy_n(with_neutral.begin(), kNumPowers, counts.begin());
  return counts;
}

PowerMask Position::alive(const Map& map) const {
  unsigned holders = 0;
  for (const Loc center : map.centers) holders |= 1u << owners[center];
  if ((holders & map.playing) == map.playing) return map.playing;
  for (const Loc province : occupied) holders |= 1u << units[province].power;
  for (const DislodgedUnit& entry : dislodged) holders |= 1u << entry.unit.power;
  return static_cast<PowerMask>(holders & map.playing);
}

Tally Position::tally(const Map& map) const {
  Tally tally{center_counts(map), {}, {}};
  for (const Loc center : map.centers) {
    const Power owner = owners[center];
    if (owner != kNobody) tally.homes[owner] += map.homes[owner].has(center);
    if (holder(center) != kNobody) ++tally.held[holder(center)];
  }
  return tally;
}

const DislodgedUnit* Position::dislodged_from(const Map& map, Loc province) const {
  for (const DislodgedUnit& entry : dislodged) {
    if (map.province_at(entry.unit.spot) == province) return &entry;
  }
  return nullptr;
}

ByPower<Adjustment> Position::adjustments(const Map& map) const {
  ByPower<Adjustment> due;
  if (phase.stage < Stage::kWinter) return due;
  ByPower<int> surplus = center_counts(map);
  for (const Loc province : occupied) --surplus[units[province].power];
  for (const Power power : map.powers) {
    Adjustment& own = due[power];
    own.count = surplus[power];
    if (own.count <= 0) continue;
    for (const Loc home : map.homes[power] - occupied) {
      if (owners[home] == power) own.sites.add(home);
    }
    own.count = std::min(own.count, own.sites.size());
  }
  return due;
}

uint64_t Position::hash(const Map& map) const {
  const auto piece = [](uint64_t kind, uint64_t place, uint64_t power) {
    return scramble(kind << 16 | place << 8 | power);
  };
  uint64_t sum = 0;
  for (const Loc province : occupied) sum ^= piece(1, units[province].spot, units[province].power);
  for (const DislodgedUnit& entry : dislodged) sum ^= piece(2, entry.unit.spot, entry.unit.power);
  for (const Loc center : map.centers) sum ^= piece(3, center, owners[center]);
  return sum >> 1;  // Readers parse it as a signed 64-bit number.
}

}  // namespace diplo
