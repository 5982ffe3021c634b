#include "rules/legal_orders.h"

#include <algorithm>

#include "rules/routes.h"

namespace diplo {
namespace {

// A move that an army can make by convoy.
struct Crossing {
  LocSet on_any_route;
  LocSet on_every_route;
  Loc from;
  Loc to;
  int next_to_same;  // the index of another crossing with this destination, or -1
};

struct Crossings {
  Crossings(const Map& map, LocSet armies, LocSet fleets_at_sea, std::vector<Crossing>& storage)
      : all(storage) {
    all.clear();
    LocSet beside_fleet{};
    for (const Loc sea : fleets_at_sea) beside_fleet |= map.borders[sea];
    for (const Loc from : armies& beside_fleet) {
      LocSet found{};
      for_each_route(map, from, fleets_at_sea, [&](LocSet route, LocSet ends) {
        for (const Loc to : ends& found) {
          Crossing& known = all[first_to[to]];
          known.on_any_route |= route;
          known.on_every_route &= route;
        }
        for (const Loc to : ends - found) {
          all.push_back({route, route, from, to, destinations.has(to) ? first_to[to] : -1});
          first_to[to] = static_cast<int>(all.size()) - 1;
        }
        found |= ends;
        destinations |= ends;
      });
      origins.add(from);
      destinations_from[from] = found;
    }
  }

  std::vector<Crossing>& all;
  LocSet origins{}, destinations{};
  ByLoc<LocSet> destinations_from;  // valid for `origins`
  ByLoc<int> first_to;              // valid for `destinations`
};

// Listing is bound by mispredicted loop ends. So short lists are copied whole, as kMostBorders
// orders whatever their length, and the next list overwrites the excess.
void copy_adding(const Order* from, Order addend, Order* out) {
  using Four = uint32_t __attribute__((vector_size(4 * sizeof(Order))));
  for (int first = 0; first < kMostBorders; first += 4) {
    Four orders;
    std::memcpy(&orders, from + first, sizeof orders);
    orders |= addend.bits();
    std::memcpy(out + first, &orders, sizeof orders);
  }
}

// For each province, the supports of the moves into it, with the supporter left as 0.
class DirectSupports {
 public:
  DirectSupports(const Map& map, const Position& position, LocSet unit_locs) {
    for (const Loc from : unit_locs) {
      const Spot unit = position.units[map.province[from]].spot;
      for (const Loc to : map.reach_lists[unit]) {
        places_[from][to] = counts_[to];
        lists_[to][counts_[to]++] = Order::support(0, unit, to);
      }
    }
  }

  // All but that of the unit's own move.
  Order* write(Spot unit, Loc to, Order* out) const {
    const Order supporter{{}, unit, 0, 0};
    const int own = places_[loc_of(unit)][to], count = counts_[to];
    copy_adding(lists_[to].data(), supporter, out);
    copy_adding(lists_[to].data() + own + 1, supporter, out + own);
    return out + count - 1;
  }

 private:
  using Lists = ByLoc<std::array<Order, 2 * kMostBorders>>;
  // A list is read past its end, so the memory is cleared once and kept.
  static inline thread_local Lists kept_lists_{};

  Lists& lists_ = kept_lists_;
  ByLoc<uint8_t> counts_{};
  ByLoc<ByLoc<uint8_t>> places_;  // by a unit's location and a province: where it is in that list
};

// Where the units are, as locations: a fleet on a named coast is not in its province's bit.
struct Forces {
  LocSet armies{}, fleets{};
};

Order* list_supports(const Map& map, const Position& position, const Forces& forces,
                     const DirectSupports& direct, const Crossings& crossings, Spot unit,
                     Order* out) {
  const Loc own = loc_of(unit);
  const LocSet reach = map.reach[unit];
  const LocSet armies = forces.armies.without(own), fleets = forces.fleets.without(own);
  for (const Loc province : map.reach_lists[unit]) {
    const Spot there = position.units[province].spot;
    *out = Order::support(unit, there);
    out += there != kNoSpot;
  }
  for (const Loc to : map.reach_lists[unit]) {
    out = direct.write(unit, to, out);
    for (const Loc coast : map.coasts[to]) {
      for (const Loc from : fleets& map.moves[fleet_at(coast)]) {
        *out++ = Order::support(unit, fleet_at(from), coast);
      }
    }
  }
  for (const Loc to : reach& crossings.destinations) {
    const LocSet distant = armies - map.moves[army_at(to)];
    for (int index = crossings.first_to[to]; index >= 0;) {
      const Crossing& crossing = crossings.all[index];
      *out = Order::support(unit, army_at(crossing.from), to);
      out += distant.has(crossing.from) & !crossing.on_every_route.has(own);
      index = crossing.next_to_same;
    }
  }
  return out;
}

}  // namespace

void LegalOrders::list(const Map& map, const Position& position) {
  size_ = 0;
  orderable_ = {};
  due_ = {};
  if (position.phase.is_movement()) list_movement(map, position);
  if (position.phase.is_retreat()) list_retreats(map, position);
  if (position.phase.is_winter()) list_adjustments(map, position);
  listed_ = {};
  for (const LocSet own : orderable_) listed_ |= own;
}

Order* LegalOrders::open(Loc province, int most) {
  if (static_cast<int>(orders_.size()) < size_ + most) orders_.resize(size_ + most + 256);
  starts_[province] = size_;
  return orders_.data() + size_;
}

void LegalOrders::close(Loc province, const Order* end) {
  ends_[province] = size_ = static_cast<int>(end - orders_.data());
}

void LegalOrders::list_movement(const Map& map, const Position& position) {
  Forces forces;
  for (const Loc province : position.occupied) {
    const Unit unit = position.units[province];
    orderable_[unit.power].add(province);
    givers_[province] = unit.power;
    (is_fleet(unit.spot) ? forces.fleets : forces.armies).add(loc_of(unit.spot));
  }
  thread_local std::vector<Crossing> storage;
  const Crossings crossings(map, forces.armies, forces.fleets & map.seas, storage);
  const DirectSupports direct(map, position, forces.armies | forces.fleets);
  // A crossing gives a unit at most a support and a convoy, and the last writes may be discarded.
  const int most =
      map.most_direct_orders + 2 * static_cast<int>(crossings.all.size()) + 2 * kMostBorders;

  for (const Loc province : position.occupied) {
    const Spot unit = position.units[province].spot;
    Order* out = open(province, most);
    *out++ = Order::hold(unit);
    copy_adding(map.move_orders[unit].items.data(), {}, out);
    out += map.move_orders[unit].size;
    if (crossings.origins.has(province)) {
      for (const Loc to : crossings.destinations_from[province]) *out++ = Order::move_via(unit, to);
    }
    out = list_supports(map, position, forces, direct, crossings, unit, out);
    if (map.seas.has(province)) {
      const LocSet sea = LocSet::of(province);
      for (const Crossing& crossing : crossings.all) {
        *out = Order::convoy(unit, army_at(crossing.from), crossing.to);
        out += !(crossing.on_any_route & sea).empty();
      }
    }
    close(province, out);
  }
}

void LegalOrders::list_retreats(const Map& map, const Position& position) {
  for (const auto& [unit, options] : position.dislodged) {
    const Loc province = map.province_at(unit.spot);
    orderable_[unit.power].add(province);
    givers_[province] = unit.power;
    Order* out = open(province, 1 + options.size());
    *out++ = Order::disband(unit.spot);
    for (const Loc to : options) *out++ = Order::retreat(unit.spot, to);
    close(province, out);
  }
}

void LegalOrders::list_adjustments(const Map& map, const Position& position) {
  const ByPower<Adjustment> adjustments = position.adjustments(map);
  const ByPower<LocSet> units = position.units_by_power();
  LocSet sites{}, removable{};
  for (const Power power : map.powers) {
    due_[power] = adjustments[power].count;
    orderable_[power] = due_[power] < 0 ? units[power] : adjustments[power].sites;
    (due_[power] < 0 ? removable : sites) |= orderable_[power];
    for (const Loc province : orderable_[power]) givers_[province] = power;
  }
  for (const Loc province : sites | removable) {
    Order* out = open(province, 2 + map.coasts[province].size());
    if (removable.has(province)) {
      *out++ = Order::disband(position.units[province].spot);
    } else {
      *out++ = Order::build(army_at(province));
      for (const Loc loc : LocSet::of(province) | map.coasts[province]) {
        if (map.can_stand[fleet_at(loc)]) *out++ = Order::build(fleet_at(loc));
      }
    }
    close(province, out);
  }
  if (sites) {
    Order* out = open(kNoLoc, 1);
    *out++ = Order::waive();
    close(kNoLoc, out);
  }
}

int LegalOrders::find(const Map& map, Power power, Order order) const {
  if (order.kind == OrderKind::kWaive) return due_[power] > 0 ? size_ - 1 : -1;
  const Loc province = map.province_at(order.unit);
  if (!orderable_[power].has(province)) return -1;
  const OrderSpan own = at(province);
  const Order* found = std::find(own.begin(), own.end(), order);
  return found == own.end() ? -1 : static_cast<int>(found - orders_.data());
}

}  // namespace diplo
