// Convoy routes: chains of fleets at sea from which no fleet can be left out.
#pragma once

#include "rules/map.h"

namespace diplo {
namespace internal {

// `passed` is everything that the army or an earlier fleet touches: going there is a detour.
template <typename Visit>
void extend_route(const Map& map, LocSet fleets, LocSet route, Loc last, LocSet passed,
                  Visit& visit) {
  const LocSet ahead = map.borders[last] - passed;
  visit(route, ahead & map.shores);
  for (const Loc next : ahead& fleets) {
    extend_route(map, fleets, route | LocSet::of(next), next, passed | ahead, visit);
  }
}

}  // namespace internal

// Calls visit(fleets of the route, provinces that it leads to) for each route from a shore.
template <typename Visit>
void for_each_route(const Map& map, Loc from, LocSet fleets_at_sea, Visit visit) {
  const LocSet passed = (map.borders[from] & map.seas) | LocSet::of(from);
  for (const Loc first : map.borders[from] & fleets_at_sea) {
    internal::extend_route(map, fleets_at_sea, LocSet::of(first), first, passed, visit);
  }
}

inline bool has_route(const Map& map, Loc from, Loc to, LocSet fleets_at_sea) {
  LocSet frontier = map.borders[from] & fleets_at_sea;
  while (frontier) {
    if (frontier & map.borders[to]) return true;
    fleets_at_sea -= frontier;
    LocSet next{};
    for (const Loc sea : frontier) next |= map.borders[sea];
    frontier = next & fleets_at_sea;
  }
  return false;
}

}  // namespace diplo
