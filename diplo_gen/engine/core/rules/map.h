// The board: names, terrain, borders, centres and the opening units. Immutable once built.
#pragma once

#include <algorithm>
#include <vector>

#include "rules/loc_set.h"
#include "rules/order.h"

namespace diplo {

struct PlaceSpec {
  std::string name;                  // "SPA", or "SPA/NC" for a coast
  std::vector<std::string> aliases;  // full names and other abbreviations
  std::string terrain;               // "inland", "coast" or "sea"
  bool is_center;
  std::vector<std::string> army_borders;
  std::vector<std::string> fleet_borders;
};

struct PowerSpec {
  std::string name;
  bool plays;
  std::vector<std::string> homes;
  std::vector<std::string> units;
};

struct MapSpec {
  std::string name;
  std::vector<PlaceSpec> places;
  std::vector<std::string> impassable;
  std::vector<PowerSpec> powers;
};

constexpr int kMostBorders = 12;  // of one province

// One entry for each border, or fewer.
template <typename T>
struct BorderList {
  void add(T item) {
    if (size == kMostBorders) throw InputError("a place on the map has too many borders");
    items[size++] = item;
  }
  const T* begin() const { return items.data(); }
  const T* end() const { return items.data() + size; }

  std::array<T, kMostBorders> items{};
  int size = 0;
};

struct Map {
  explicit Map(const MapSpec& spec);

  // These ignore letter case and surrounding space, and throw InputError for an unknown name.
  Loc loc_named(std::string_view text) const;
  Spot spot_named(std::string_view text) const;
  // The complaint about a name that all those provinces have.
  std::string ambiguity(std::string_view name, LocSet meant) const;
  Power power_named(std::string_view text) const;
  // kNoLoc unless the spelling is exact. Decoding a phase does this about a hundred times.
  Loc find_loc(std::string_view text) const {
    const int index = letters_index(text);
    if (index < 0) return kNoLoc;
    const Loc found = provinces_by_letters_[index];
    return text.size() == kNameLength ? found : find_coast(found, text);
  }

  Loc province_at(Spot spot) const { return province[loc_of(spot)]; }
  bool plays(Power power) const { return playing & mask_of(power); }

  std::string name;
  int nb_locs = 0;
  ByLoc<std::string> loc_names;
  BySpot<std::string> spot_names;
  std::vector<std::string> impassable;
  std::vector<std::pair<std::string, Loc>> aliases;

  ByLoc<Loc> province{};
  ByLoc<LocSet> coasts{};  // by province: its named coasts
  LocSet provinces{}, named_coasts{}, seas{}, shores{}, centers{};
  std::vector<Loc> alphabetical;  // the provinces
  int centers_to_win = 0;

  BySpot<bool> can_stand{};
  BySpot<LocSet> moves{};   // the locations that a unit can move to
  BySpot<LocSet> reach{};   // the same, as provinces
  ByLoc<LocSet> borders{};  // by province: the provinces next to it, by land or water
  // `moves` and `reach` again, in the form that is quickest for listing legal orders.
  BySpot<BorderList<Order>> move_orders;
  BySpot<BorderList<Loc>> reach_lists;
  // Where a unit can come from, once for each type that can. Armies count for named coasts too.
  ByLoc<std::vector<Loc>> approaches;
  int most_direct_orders = 0;  // a bound on one unit's legal orders, those of convoys aside

  ByPower<std::string> power_names;
  PowerMask playing = 0;
  std::vector<Power> powers;  // those that play
  ByPower<LocSet> homes{};
  ByPower<std::vector<Spot>> opening_units;

 private:
  static constexpr unsigned kNameLength = 3, kNumLetters = 26;

  // The number that three capital letters spell in base 26, or -1.
  static int letters_index(std::string_view name) {
    if (name.size() < kNameLength) return -1;
    const unsigned first = name[0] - 'A', second = name[1] - 'A', third = name[2] - 'A';
    if (std::max({first, second, third}) >= kNumLetters) return -1;
    return static_cast<int>((first * kNumLetters + second) * kNumLetters + third);
  }
  Loc find_coast(Loc of_province, std::string_view text) const;
  void add_places(const MapSpec& spec);
  void add_borders(const MapSpec& spec);
  void add_powers(const MapSpec& spec);

  std::vector<Loc> provinces_by_letters_;
  std::array<Power, 256> powers_by_initial_{};  // a guess, to be checked
};

// Upper case, without surrounding space.
std::string tidy_name(std::string_view text);

}  // namespace diplo
