#include "bots/dumbbot.h"

#include <algorithm>
#include <cmath>

namespace diplo {
namespace {

// Choices from best to worst. A pick slips down the list where the next is nearly as good.
class Ranking {
 public:
  struct Entry {
    float value;
    Order order;
  };

  explicit Ranking(bool lowest_first = false) : sign_(lowest_first ? -1.f : 1.f) {}

  void add(float value, Order order) {
    int index = size_++;
    for (; index > 0 && sign_ * entries_[index - 1].value < sign_ * value; --index) {
      entries_[index] = entries_[index - 1];
    }
    entries_[index] = {value, order};
  }

  bool empty() const { return size_ == 0; }

  // Removes the pick from the list.
  Order take(Random& random) {
    int index = 0;
    for (; index + 1 < size_; ++index) {
      const float value = entries_[index].value;
      const float gap = value == 0 ? 0 : 5 * std::abs(value - entries_[index + 1].value) / value;
      const double draw = random.fraction();
      if (draw < gap || draw >= 0.5) break;
    }
    const Order order = entries_[index].order;
    std::copy(entries_.begin() + index + 1, entries_.begin() + size_--, entries_.begin() + index);
    return order;
  }

 private:
  float sign_;
  int size_ = 0;
  BySpot<Entry> entries_;
};

class Dumbbot {
 public:
  Dumbbot(Game& game, Power power, const DumbbotScores& scores, Random& random)
      : game_(game),
        map_(game.map()),
        position_(game.position()),
        legal_(game.legal_orders()),
        power_(power),
        scores_(scores),
        random_(random),
        own_(legal_.orderable(power)) {}

  void order_movement() {
    random_.for_each_shuffled(own_, [&](Loc from) {
      if (!decided_.has(from)) decide(from);
    });
    for (const Loc from : own_) {
      const bool holds = orders_[from].kind == OrderKind::kHold;
      game_.give_legal(power_, holds ? support_in_place_of_hold(from) : orders_[from]);
    }
  }

  void order_retreats() {
    random_.for_each_shuffled(own_, [&](Loc from) {
      Ranking ranking;
      for (const Order order : legal_.at(from)) {
        if (order.kind != OrderKind::kRetreat || entered_.has(map_.province[order.to])) continue;
        ranking.add(value(order.to), order);
      }
      const Spot unit = legal_.at(from).first->unit;
      const Order order = ranking.empty() ? Order::disband(unit) : ranking.take(random_);
      if (order.kind == OrderKind::kRetreat) entered_.add(map_.province[order.to]);
      game_.give_legal(power_, order);
    });
  }

  void order_adjustments() {
    const int due = legal_.due(power_);
    for (int left = std::abs(due); left > 0; --left) {
      Ranking ranking(due < 0);
      for (const Loc province : own_ - decided_) {
        // An army and a fleet score alike, so which of them ranks first is left to chance.
        const OrderSpan orders = legal_.at(province);
        const int start = random_.below(orders.size());
        for (int index = 0; index < orders.size(); ++index) {
          const Order order = orders.first[(start + index) % orders.size()];
          ranking.add(value(loc_of(order.unit)), order);
        }
      }
      const Order order = ranking.take(random_);
      decided_.add(map_.province_at(order.unit));
      game_.give_legal(power_, order);
    }
  }

 private:
  float value(Loc loc) const { return scores_.value[loc].of[power_]; }
  Spot unit_in(Loc province) const { return position_.units[province].spot; }

  // Whether an own unit stays in the province or is moving there.
  bool is_taken(Loc province) const { return (staying_ | entered_).has(province); }

  // The support for the own unit that has taken the province, if rivals make it worth giving.
  std::optional<Order> wanted_support(Spot unit, Loc province) const {
    const float competition = scores_.competition[province].of[power_];
    if (staying_.has(province)) {
      if (competition > 1) return Order::support(unit, unit_in(province));
    } else if (competition > 0) {
      return Order::support(unit, mover_to_[province], province);
    }
    return std::nullopt;
  }

  void decide(Loc from) {
    const Order order = pick(from);
    orders_[from] = order;
    decided_.add(from);
    if (order.is_move()) {
      entered_.add(map_.province[order.to]);
      mover_to_[map_.province[order.to]] = order.unit;
    } else {
      staying_.add(from);
    }
  }

  Order pick(Loc from) {
    const Spot unit = unit_in(from);
    Ranking ranking;
    ranking.add(value(loc_of(unit)), Order::hold(unit));
    for (const Loc to : map_.moves[unit]) {
      if (!waiting_.has(map_.province[to])) ranking.add(value(to), Order::move(unit, to));
    }
    while (true) {
      const Order order = ranking.take(random_);
      if (!order.is_move()) return order;
      const Loc province = map_.province[order.to];
      if ((own_ - decided_).has(province)) {
        waiting_.add(from);
        decide(province);
        waiting_.remove(from);
      }
      if (!is_taken(province)) return order;
      if (const std::optional<Order> support = wanted_support(unit, province)) return *support;
    }
  }

  Order support_in_place_of_hold(Loc from) const {
    Order best = orders_[from];
    float highest = 0;
    for (const Loc province : map_.reach[best.unit] & (staying_ | entered_)) {
      const std::optional<Order> support = wanted_support(best.unit, province);
      if (!support || value(loc_of(support->target)) <= highest) continue;
      highest = value(loc_of(support->target));
      best = *support;
    }
    return best;
  }

  Game& game_;
  const Map& map_;
  const Position& position_;
  const LegalOrders& legal_;
  const Power power_;
  const DumbbotScores& scores_;
  Random& random_;

  const LocSet own_;
  LocSet decided_{}, waiting_{}, staying_{}, entered_{};
  ByLoc<Order> orders_;   // valid for `decided_`
  ByLoc<Spot> mover_to_;  // valid for `entered_`
};

}  // namespace

void give_dumbbot_orders(Game& game, Power power, const DumbbotScores& scores, Random& random) {
  Dumbbot bot(game, power, scores, random);
  const Phase phase = game.position().phase;
  if (phase.is_movement()) bot.order_movement();
  if (phase.is_retreat()) bot.order_retreats();
  if (phase.is_winter()) bot.order_adjustments();
}

}  // namespace diplo
