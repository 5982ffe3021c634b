#include "bots/responder.h"

#include <algorithm>
#include <tuple>

#include "rules/adjudication.h"

namespace diplo {
namespace {

constexpr int kDraws = 12, kPasses = 2;
// A centre in hand counts 1. The rest only breaks ties between plans that hold as many.
constexpr float kSpringCenter = 0.4f, kPlace = 0.25f, kDislodgedUnit = 0.2f;

class Responder {
 public:
  Responder(const Game& game, Power power, const DumbbotScores& scores, Random& random)
      : game_(game), map_(game.map()), power_(power) {
    Game scratch = game;
    for (auto& orders : draws_) {
      for (const Power other : map_.powers) scratch.clear_orders(other);
      for (const Power other : map_.powers) {
        if (other != power) give_dumbbot_orders(scratch, other, scores, random);
      }
      orders = scratch.orders();
    }
    const size_t nb_others = scratch.orders().size();
    give_dumbbot_orders(scratch, power, scores, random);
    plan_.assign(scratch.orders().begin() + nb_others, scratch.orders().end());

    float highest = 1;
    for (Loc loc = 0; loc < map_.nb_locs; ++loc)
      highest = std::max(highest, scores.value[loc].of[power]);
    for (Loc loc = 0; loc < map_.nb_locs; ++loc)
      places_[loc] = kPlace * scores.value[loc].of[power] / highest;
  }

  const std::vector<PowerOrder>& improve() {
    float best = worth();
    for (int pass = 0; pass < kPasses; ++pass) {
      const float before = best;
      for (PowerOrder& own : plan_) {
        Order kept = own.order;
        for (const Order order : game_.legal_orders().at(map_.province_at(kept.unit))) {
          if (order == kept || !fits_plan(order)) continue;
          own.order = order;
          if (const float tried = worth(); tried > best)
            std::tie(best, kept) = std::pair(tried, order);
        }
        own.order = kept;
      }
      if (best == before) break;
    }
    return plan_;
  }

 private:
  // Only own units are helped, and only in what they do. No convoy can start with one change.
  bool fits_plan(Order order) const {
    if (!order.is_support())
      return order.kind == OrderKind::kHold || order.kind == OrderKind::kMove;
    return std::any_of(plan_.begin(), plan_.end(), [&](const PowerOrder& own) {
      if (own.order.unit != order.target) return false;
      if (order.kind == OrderKind::kSupportHold) return !own.order.is_move();
      return own.order.is_move() && map_.province[own.order.to] == order.to;
    });
  }

  float worth() {
    const bool is_fall = game_.position().phase.season() == 1;
    float sum = 0;
    for (const auto& others : draws_) {
      orders_ = others;
      orders_.insert(orders_.end(), plan_.begin(), plan_.end());
      reached_ = game_.position();
      results_.clear();
      resolve_movement(map_, orders_, reached_, results_);
      int nb_centers = 0, nb_units = 0;
      for (const Loc center : map_.centers) nb_centers += reached_.holder(center) == power_;
      for (const Loc province : reached_.occupied) {
        const Unit unit = reached_.units[province];
        if (unit.power != power_) continue;
        sum += places_[loc_of(unit.spot)];
        ++nb_units;
      }
      sum += (is_fall ? 1 : kSpringCenter) * nb_centers + kDislodgedUnit * nb_units;
    }
    return sum;
  }

  const Game& game_;
  const Map& map_;
  const Power power_;
  std::array<std::vector<PowerOrder>, kDraws> draws_;
  std::vector<PowerOrder> plan_;
  ByLoc<float> places_;
  // Memory that each trial reuses.
  std::vector<PowerOrder> orders_;
  std::vector<UnitResult> results_;
  Position reached_;
};

}  // namespace

void give_responder_orders(Game& game, Power power, const DumbbotScores& scores, Random& random) {
  if (!game.position().phase.is_movement()) return give_dumbbot_orders(game, power, scores, random);
  Responder responder(game, power, scores, random);
  for (const PowerOrder& own : responder.improve()) game.give_legal(power, own.order);
}

}  // namespace diplo
