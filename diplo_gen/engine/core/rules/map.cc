#include "rules/map.h"

#include <algorithm>

namespace diplo {

std::string tidy_name(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  std::string name(text.substr(0, text.find_last_not_of(kSpace) + 1));
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return name;
}

Map::Map(const MapSpec& spec) : name(spec.name), impassable(spec.impassable) {
  if (spec.places.size() > kNoLoc) throw InputError("the map has too many locations");
  if (spec.powers.size() != kNumPowers) throw InputError("a map needs seven slots for powers");
  add_places(spec);
  add_borders(spec);
  add_powers(spec);
}

void Map::add_places(const MapSpec& spec) {
  provinces_by_letters_.assign(kNumLetters * kNumLetters * kNumLetters, kNoLoc);
  for (const PlaceSpec& place : spec.places) {
    const Loc loc = static_cast<Loc>(nb_locs++);
    const int index = letters_index(place.name);
    if (index < 0) throw InputError(quoted(place.name) + " should start with three capitals");
    if (place.name.size() == kNameLength) provinces_by_letters_[index] = loc;
    loc_names[loc] = place.name;
    spot_names[army_at(loc)] = "A " + place.name;
    spot_names[fleet_at(loc)] = "F " + place.name;
    for (const std::string& alias : place.aliases) aliases.emplace_back(alias, loc);
  }
  province[kNoLoc] = kNoLoc;
  for (Loc loc = 0; loc < nb_locs; ++loc) {
    const PlaceSpec& place = spec.places[loc];
    province[loc] = loc_named(place.name.substr(0, place.name.find('/')));
    if (province[loc] != loc) {
      coasts[province[loc]].add(loc);
      named_coasts.add(loc);
      continue;
    }
    provinces.add(loc);
    if (place.terrain == "sea") seas.add(loc);
    if (place.terrain == "coast") shores.add(loc);
    if (place.is_center) centers.add(loc);
  }
  for (const Loc loc : provinces_by_letters_) {
    if (loc != kNoLoc) alphabetical.push_back(loc);
  }
  centers_to_win = centers.size() / 2 + 1;
}

void Map::add_borders(const MapSpec& spec) {
  for (Loc loc = 0; loc < nb_locs; ++loc) {
    const PlaceSpec& place = spec.places[loc];
    for (const Spot spot : {army_at(loc), fleet_at(loc)}) {
      for (const std::string& other : is_fleet(spot) ? place.fleet_borders : place.army_borders) {
        const Loc to = loc_named(other);
        can_stand[spot] = true;
        moves[spot].add(to);
        reach[spot].add(province[to]);
        borders[province[loc]].add(province[to]);
      }
      for (const Loc to : moves[spot]) move_orders[spot].add(Order::move(spot, to));
      for (const Loc to : reach[spot]) reach_lists[spot].add(to);
    }
  }
  for (Loc loc = 0; loc < nb_locs; ++loc) {
    for (const Loc from : moves[army_at(province[loc])]) approaches[loc].push_back(from);
    for (const Loc from : moves[fleet_at(loc)]) approaches[loc].push_back(from);
  }
  for (const Loc from : provinces) {
    if (borders[from].size() > kMostBorders) {
      throw InputError(loc_names[from] + " has too many borders");
    }
    int most = 1;
    for (const Loc to : borders[from]) {
      // For the province and each coast: a move, and a support for each unit there or beside it.
      most += (1 + coasts[to].size()) * (2 + borders[to].size());
    }
    most_direct_orders = std::max(most_direct_orders, most);
  }
}

void Map::add_powers(const MapSpec& spec) {
  for (Power power = 0; power < kNumPowers; ++power) {
    const PowerSpec& given = spec.powers[power];
    power_names[power] = given.name;
    if (!given.plays) continue;
    playing |= mask_of(power);
    powers.push_back(power);
    powers_by_initial_[static_cast<uint8_t>(given.name[0])] = power;
    for (const std::string& home : given.homes) homes[power].add(loc_named(home));
    for (const std::string& unit : given.units) opening_units[power].push_back(spot_named(unit));
  }
}

Loc Map::find_coast(Loc of_province, std::string_view text) const {
  for (const Loc coast : coasts[of_province]) {
    if (loc_names[coast] == text) return coast;
  }
  return kNoLoc;
}

Loc Map::loc_named(std::string_view text) const {
  Loc loc = find_loc(text);
  if (loc != kNoLoc) return loc;
  std::string name = tidy_name(text);
  const std::string start = name.substr(0, name.find('/'));
  LocSet meant{};
  for (const auto& [alias, place] : aliases) {
    if (tidy_name(alias) == start) meant.add(place);
  }
  if (meant.size() > 1) throw InputError(ambiguity(start, meant));
  if (meant) name.replace(0, start.size(), loc_names[meant.first()]);
  loc = find_loc(name);
  if (loc == kNoLoc) throw InputError("unknown location " + quoted(text));
  return loc;
}

std::string Map::ambiguity(std::string_view name, LocSet meant) const {
  std::string choices;
  for (const Loc loc : alphabetical) {
    if (meant.has(loc)) choices += (choices.empty() ? "" : " or ") + loc_names[loc];
  }
  return quoted(name) + " is ambiguous; write " + choices;
}

Spot Map::spot_named(std::string_view text) const {
  if (text.size() > 2 && (text[0] == 'A' || text[0] == 'F') && text[1] == ' ') {
    const Spot exact = spot_of(find_loc(text.substr(2)), text[0] == 'F');
    if (can_stand[exact]) return exact;
  }
  const std::string unit = tidy_name(text);
  if (unit.size() < 3 || (unit[0] != 'A' && unit[0] != 'F') || unit[1] != ' ') {
    throw InputError(quoted(text) + " is not a unit, such as 'A PAR' or 'F STP/SC'");
  }
  const Spot spot = spot_of(loc_named(std::string_view(unit).substr(2)), unit[0] == 'F');
  if (can_stand[spot]) return spot;
  if (!is_fleet(spot)) throw InputError(quoted(text) + ": an army cannot stand there");
  if (coasts[loc_of(spot)]) throw InputError(quoted(text) + ": a fleet there must name its coast");
  throw InputError(quoted(text) + ": a fleet cannot stand inland");
}

Power Map::power_named(std::string_view text) const {
  const Power guess = powers_by_initial_[text.empty() ? 0 : static_cast<uint8_t>(text[0])];
  if (plays(guess) && text == power_names[guess]) return guess;
  const std::string wanted = tidy_name(text);
  for (const Power power : powers) {
    if (power_names[power] == wanted) return power;
  }
  std::string known;
  for (const Power power : powers) known += (known.empty() ? "" : ", ") + power_names[power];
  throw InputError("unknown power " + quoted(text) + "; the map " + name + " has " + known);
}

}  // namespace diplo
