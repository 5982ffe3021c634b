// Movement is resolved in layers, each of which depends only on those before it:
//   1. Convoys. A convoying fleet stays put, so its fate hangs on nothing but cut supports.
//   2. Attacks on units that stay. They tell which supporters are dislodged.
//   3. Head-to-head battles. They tell which movers no longer contest a province.
//   4. All other moves, each of which waits only for the unit ahead of it.
// Units are named by the province that they start in.

#include <algorithm>

#include "rules/adjudication.h"
#include "rules/paradox.h"
#include "rules/routes.h"

namespace diplo {
namespace {

class Movement {
 public:
  Movement(const Map& map, const Position& position, const std::vector<PowerOrder>& orders)
      : map_(map), position_(position) {
    read_orders(orders);
    match_convoys();
    match_supports();
    resolve_convoys();
    resolve_moves();
  }

  void write_results(std::vector<UnitResult>& results) {
    label_supports();
    label_convoys();
    for (const Loc from : movers_ - moved_)
      labels_[from] |= arrivals_.has(from) ? kBounce : kNoConvoy;
    for (const Loc from : dislodged_) labels_[from] |= kDislodged;
    for (const Loc from : position_.occupied) {
      results.push_back({position_.units[from].spot, labels_[from]});
    }
  }

  // `position` is the one that was resolved, so nothing may be asked of this object afterwards.
  void move_units(Position& position) const {
    LocSet closed = entered_ | (position.occupied - moved_);
    for (const Loc from : contenders_ - moved_) closed.add(goal_[from]);
    for (const Loc province : dislodged_) {
      const Unit unit = position.units[province];
      const Loc attacker = (attackers_[province] & moved_).first();
      LocSet options{};
      for (const Loc to : map_.moves[unit.spot]) {
        const Loc refuge = map_.province[to];
        if (!closed.has(refuge) && (refuge != attacker || by_convoy_.has(attacker)))
          options.add(to);
      }
      if (options) position.dislodged.push_back({unit, options});
    }
    const ByLoc<Unit> before = position.units;
    for (const Loc from : moved_) position.lift(from);
    for (const Loc from : moved_) {
      const Spot spot = spot_of(orders_[from].to, is_fleet(before[from].spot));
      position.place(map_, {spot, before[from].power});
    }
  }

 private:
  Power power(Loc province) const { return position_.units[province].power; }

  void read_orders(const std::vector<PowerOrder>& orders) {
    for (const Loc province : position_.occupied) backers_[province] = attackers_[province] = {};
    for (const PowerOrder& given : orders) {
      const Order order = given.order;
      const Loc from = map_.province_at(order.unit);
      orders_[from] = order;
      goal_[from] =
          map_.province[order.kind == OrderKind::kSupportHold ? loc_of(order.target) : order.to];
      attackers_[goal_[from]] = {};
      const LocSet unit = LocSet::of(from);
      movers_ |= order.is_move() ? unit : LocSet{};
      supporters_ |= order.is_support() ? unit : LocSet{};
      convoyers_ |= order.kind == OrderKind::kConvoy ? unit : LocSet{};
      by_convoy_ |= order.kind == OrderKind::kMoveVia ? unit : LocSet{};
    }
    for (const Loc from : movers_) attackers_[goal_[from]].add(from);
  }

  void match_convoys() {
    LocSet escorted{};
    for (const Loc sea : convoyers_) {
      const Loc army = loc_of(orders_[sea].target);
      if (!movers_.has(army) || goal_[army] != goal_[sea]) continue;
      if (!escorted.has(army)) fleets_[army] = {};
      escorted.add(army);
      fleets_[army].add(sea);
      if (power(sea) == power(army)) by_convoy_.add(army);
    }
    for (const Loc army : by_convoy_) {
      if (escorted.has(army) && has_route(map_, army, goal_[army], fleets_[army])) {
        embarked_.add(army);
      } else if (map_.moves[army_at(army)].has(goal_[army])) {
        by_convoy_.remove(army);
      }
    }
  }

  void match_supports() {
    for (const Loc from : supporters_) {
      const Order order = orders_[from];
      const Loc target = map_.province_at(order.target);
      const bool matches = order.kind == OrderKind::kSupportHold
                               ? !movers_.has(target)
                               : movers_.has(target) &&
                                     (order.to == goal_[target] || order.to == orders_[target].to);
      if (matches) {
        backers_[target].add(from);
      } else {
        supporters_.remove(from);
        labels_[from] = kVoid;
      }
    }
  }

  // The supports that these attackers cut without having to win.
  LocSet cut_by(LocSet attackers) const {
    LocSet cut{};
    for (const Loc supporter : supporters_) {
      for (const Loc from : (attackers_[supporter] & attackers).without(goal_[supporter])) {
        if (power(from) != power(supporter)) cut.add(supporter);
      }
    }
    return cut;
  }

  int strength(Loc unit, LocSet cut) const { return 1 + (backers_[unit] - cut).size(); }

  // Whether a move beats the other contenders, and a defender of that strength if it is not 0.
  bool prevails(Loc from, int defence, LocSet contenders, LocSet cut) const {
    const Loc to = goal_[from];
    int attack = 1;
    for (const Loc backer : backers_[from] - cut) attack += !defence || power(backer) != power(to);
    if (attack <= defence || (defence && power(from) == power(to))) return false;
    for (const Loc rival : (attackers_[to] & contenders).without(from)) {
      if (strength(rival, cut) >= attack) return false;
    }
    return true;
  }

  LocSet with_surviving_route(LocSet armies, LocSet cut) const {
    for (const Loc army : armies) {
      LocSet fleets = fleets_[army];
      for (const Loc sea : fleets) {
        for (const Loc from : attackers_[sea]) {
          if (prevails(from, strength(sea, cut), movers_, cut)) fleets.remove(sea);
        }
      }
      if (!has_route(map_, army, goal_[army], fleets)) armies.remove(army);
    }
    return armies;
  }

  void resolve_convoys() {
    arrivals_ = movers_ - by_convoy_;
    cut_ = cut_by(arrivals_);
    if (!embarked_) return;
    // Only an army that would cut a support given at sea can change a convoy's fate.
    LocSet entangled{};
    for (const Loc army : embarked_) {
      const Loc to = goal_[army];
      if ((supporters_ - cut_).has(to) && convoyers_.has(goal_[to])) entangled.add(army);
    }
    if (entangled) {
      const ConvoyFates fates = settle_convoys(entangled, [&](LocSet assumed) {
        return with_surviving_route(entangled, cut_ | cut_by(assumed));
      });
      arrivals_ |= fates.arrive;
      in_paradox_ = fates.in_paradox;
      cut_ |= cut_by(fates.arrive);
    }
    arrivals_ |= with_surviving_route(embarked_ - entangled, cut_);
    cut_ |= cut_by(arrivals_ & embarked_);
  }

  void resolve_moves() {
    contenders_ = arrivals_;
    const LocSet staying = position_.occupied - arrivals_;
    const LocSet overland = arrivals_ - by_convoy_;
    LocSet duellists{}, followers{};
    for (const Loc from : arrivals_) {
      const Loc to = goal_[from];
      if (staying.has(to)) {
        // An army whose convoy failed was ordered to move, so nobody supports it to hold.
        const int defence = movers_.has(to) ? 1 : strength(to, cut_);
        if (!prevails(from, defence, contenders_, cut_)) continue;
        moved_.add(from);
        dislodged_.add(to);
      } else if (overland.has(from) && overland.has(to) && goal_[to] == from) {
        duellists.add(from);
      } else {
        followers.add(from);
      }
    }
    cut_ |= dislodged_ & supporters_;

    for (const Loc from : duellists) {
      if (!prevails(from, strength(goal_[from], cut_), arrivals_, cut_)) continue;
      moved_.add(from);
      contenders_.remove(goal_[from]);
    }

    // Start from success and spread failure backwards, so that a ring of moves goes round.
    for (const Loc from : followers) {
      if (prevails(from, 0, contenders_, cut_)) moved_.add(from);
    }
    for (LocSet stuck = arrivals_ - moved_; stuck;) {
      LocSet next{};
      for (const Loc province : stuck) {
        for (const Loc from : attackers_[province] & followers & moved_) {
          if (!prevails(from, 1, contenders_, cut_)) next.add(from);
        }
      }
      moved_ -= next;
      stuck = next;
    }
    for (const Loc from : moved_) entered_.add(goal_[from]);
    dislodged_ = (entered_ & position_.occupied) - moved_;
  }

  // Whether a move would dislodge a unit if powers could attack their own.
  bool would_dislodge(Loc from) const {
    const Loc to = goal_[from];
    if (moved_.has(to)) return false;
    const bool is_duel =
        movers_.has(to) && goal_[to] == from && !by_convoy_.has(to) && !by_convoy_.has(from);
    int resistance = movers_.has(to) && !is_duel ? 1 : strength(to, cut_);
    for (const Loc rival : (attackers_[to] & contenders_).without(from)) {
      resistance = std::max(resistance, strength(rival, cut_));
    }
    return strength(from, cut_) > resistance;
  }

  void label_supports() {
    for (const Loc from : supporters_) {
      const Loc target = map_.province_at(orders_[from].target), to = goal_[from];
      if (movers_.has(target) && !arrivals_.has(target)) {
        labels_[from] = cut_.has(from) ? kCut : kNoConvoy;
      } else if (cut_.has(from)) {
        labels_[from] = kCut;
      } else if (movers_.has(target) && power(to) == power(from) && would_dislodge(target)) {
        labels_[from] = kVoid;
      }
    }
  }

  void label_convoys() {
    for (const Loc sea : convoyers_) {
      const Loc army = loc_of(orders_[sea].target);
      if (!by_convoy_.has(army) || goal_[army] != goal_[sea]) {
        labels_[sea] = kVoid;
      } else if (!arrivals_.has(army) && !dislodged_.has(sea)) {
        labels_[sea] = in_paradox_.has(army) ? kDisrupted : kNoConvoy;
      }
    }
  }

  const Map& map_;
  const Position& position_;

  // Tables by province, left uninitialised where the sets below say that they do not apply.
  ByLoc<Order> orders_;
  ByLoc<Loc> goal_;          // the province that an order is aimed at
  ByLoc<LocSet> attackers_;  // who is ordered to move here
  ByLoc<LocSet> backers_;    // whose support matches this unit's order
  ByLoc<LocSet> fleets_;     // whose convoy matches this army's move
  ByLoc<uint8_t> labels_{};

  LocSet movers_{}, supporters_{}, convoyers_{};
  LocSet by_convoy_{};   // movers that do not go by land
  LocSet embarked_{};    // those of them for which a route is ordered
  LocSet in_paradox_{};  // those that the Szykman rule stops
  LocSet arrivals_{};    // movers that reach the border of their goal
  LocSet contenders_{};  // those of them that did not lose head to head
  LocSet cut_{}, moved_{}, entered_{}, dislodged_{};
};

}  // namespace

void resolve_movement(const Map& map, const std::vector<PowerOrder>& orders, Position& position,
                      std::vector<UnitResult>& results) {
  Movement movement(map, position, orders);
  movement.write_results(results);
  movement.move_units(position);
}

}  // namespace diplo
