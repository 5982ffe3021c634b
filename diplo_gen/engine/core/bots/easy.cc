#include "bots/easy.h"

#include <algorithm>
#include <cmath>

namespace diplo {
namespace {

constexpr int kUnreachable = kMaxLocs;
constexpr double kFleetShare = 0.4;

class EasyBot {
 public:
  EasyBot(Game& game, Power power)
      : game_(game),
        map_(game.map()),
        position_(game.position()),
        legal_(game.legal_orders()),
        power_(power),
        own_units_(position_.units_by_power()[power]),
        empty_(map_.provinces - position_.occupied),
        unordered_(legal_.orderable(power)) {
    for (const Loc center : map_.centers) {
      if (position_.owners[center] != power) foreign_centers_.add(center);
    }
    barred_ = (map_.centers - foreign_centers_) | own_units_;
  }

  void order_movement() {
    const LocSet open_land = empty_ - map_.seas - map_.centers;
    hold(foreign_centers_);
    move_into(foreign_centers_ & empty_);
    move_into(open_land);
    step_toward((foreign_centers_ & empty_) | open_land);
    move_into(map_.centers & position_.occupied);
    move_into(position_.occupied);
    step_toward(foreign_centers_);
    hold(map_.provinces);
  }

  void order_retreats() {
    LocSet taken{};
    for (const Loc from : unordered_) {
      Order best = Order::disband(legal_.at(from).first->unit);
      int most_friends = -1;
      for (const Order order : legal_.at(from)) {
        const Loc to = map_.province[order.to];
        if (order.kind != OrderKind::kRetreat || taken.has(to)) continue;
        const int friends = (map_.borders[to] & own_units_).size();
        if (friends > most_friends) std::tie(most_friends, best) = std::tie(friends, order);
      }
      taken.add(map_.province[best.to]);
      game_.give_legal(power_, best);
    }
  }

  void order_removals() {
    const LocSet enemies = position_.occupied - own_units_;
    for (int left = -legal_.due(power_); left > 0; --left) {
      give_lowest([&](Order order) { return -distance(order.unit, enemies, map_.provinces); });
    }
  }

  void order_builds() {
    const int due = legal_.due(power_);
    auto fleets_wanted = std::lround(kFleetShare * (own_units_.size() + due));
    for (const Loc province : own_units_) fleets_wanted -= is_fleet(unit_in(province));
    for (int left = due; left > 0; --left, --fleets_wanted) {
      give_lowest([&](Order order) {
        const bool is_wanted = is_fleet(order.unit) == (fleets_wanted > 0);
        return distance(order.unit, foreign_centers_, map_.provinces) +
               (is_wanted ? 0 : kUnreachable + 1);
      });
    }
  }

 private:
  Spot unit_in(Loc province) const { return position_.units[province].spot; }

  // The moves that the unit needs to get into one of `goals`, passing only `through`.
  int distance(Spot unit, LocSet goals, LocSet through) const {
    LocSet seen = LocSet::of(loc_of(unit));
    int steps = 0;
    for (LocSet frontier = seen; frontier; ++steps) {
      LocSet next{};
      for (const Loc loc : frontier) {
        if (goals.has(map_.province[loc])) return steps;
        if (steps == 0 || through.has(map_.province[loc])) {
          next |= map_.moves[spot_of(loc, is_fleet(unit))];
        }
      }
      frontier = next - seen;
      seen |= next;
    }
    return kUnreachable;
  }

  void give(Order order) {
    const Loc from = map_.province_at(order.unit);
    unordered_.remove(from);
    if (order.is_move()) {
      barred_.remove(from);
      barred_.add(map_.province[order.to]);
    }
    game_.give_legal(power_, order);
  }

  template <typename Cost>
  void give_lowest(Cost cost) {
    std::optional<std::pair<int, Order>> best;
    for (const Loc province : unordered_) {
      for (const Order order : legal_.at(province)) {
        const int own_cost = cost(order);
        if (!best || own_cost < best->first) best = {own_cost, order};
      }
    }
    give(best->second);
  }

  void hold(LocSet provinces) {
    for (const Loc from : unordered_& provinces) give(Order::hold(unit_in(from)));
  }

  void move_into(LocSet provinces) {
    for (const Loc from : unordered_) {
      for (const Loc to : map_.moves[unit_in(from)]) {
        if (!(provinces - barred_).has(map_.province[to])) continue;
        give(Order::move(unit_in(from), to));
        break;
      }
    }
  }

  void step_toward(LocSet goals) {
    for (const Loc from : unordered_) {
      const Spot unit = unit_in(from);
      std::pair<int, Loc> best{kUnreachable, kNoLoc};
      for (const Loc to : map_.moves[unit]) {
        if (!(empty_ - barred_).has(map_.province[to])) continue;
        best = std::min(best, {distance(spot_of(to, is_fleet(unit)), goals, empty_), to});
      }
      if (best.second != kNoLoc) give(Order::move(unit, best.second));
    }
  }

  Game& game_;
  const Map& map_;
  const Position& position_;
  const LegalOrders& legal_;
  const Power power_;
  const LocSet own_units_, empty_;
  LocSet unordered_;
  LocSet foreign_centers_{};
  LocSet barred_;  // own centres and units until they are ordered out, and where units are going
};

}  // namespace

void give_easy_orders(Game& game, Power power) {
  EasyBot bot(game, power);
  const Phase phase = game.position().phase;
  if (phase.is_movement()) bot.order_movement();
  if (phase.is_retreat()) bot.order_retreats();
  if (game.legal_orders().due(power) < 0) bot.order_removals();
  if (game.legal_orders().due(power) > 0) bot.order_builds();
}

}  // namespace diplo
