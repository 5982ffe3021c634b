#include "bots/responder.h"

#include <algorithm>
#include <tuple>

#include "rules/adjudication.h"

namespace diplo {
namespace {

constexpr int kDraws = 12, kPasses = 2;
// A centre in hand counts 1. The rest only breaks ties between plans that hold as many.
constexpr float kSpringCenter = 0.4f, kDislodgedUnit = 0.2f;
constexpr float kNearestCenter = 0.2f, kEachCenter = 0.02f, kFadePerMove = 0.6f;
constexpr int kFarthest = 8;

// A unit is worth more the fewer moves it stands from the centres in `wanted`.
float worth_of_place(const Map& map, Spot spot, LocSet wanted) {
  LocSet seen = LocSet::of(loc_of(spot)), edge = seen;
  float fade = 1, nearest = 0, sum = 0;
  for (int distance = 0; distance < kFarthest; ++distance, fade *= kFadePerMove) {
    LocSet next{};
    for (const Loc loc : edge) {
      next |= map.moves[spot_of(loc, is_fleet(spot))];
      if (!wanted.has(map.province[loc])) continue;
      nearest = std::max(nearest, fade);
      sum += fade;
    }
    edge = next - seen;
    seen |= next;
  }
  return kNearestCenter * nearest + kEachCenter * sum;
}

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

    const LocSet wanted = map_.centers - by_holder(game.position().owners, map_.centers)[power];
    for (Spot spot = 0; loc_of(spot) < map_.nb_locs; ++spot)
      places_[spot] = map_.can_stand[spot] ? worth_of_place(map_, spot, wanted) : 0;
  }

  const std::vector<PowerOrder>& improve() {
    float best = worth(plan_);
    std::vector<PowerOrder> trial;
    for (int pass = 0; pass < kPasses; ++pass) {
      const float before = best;
      for (size_t index = 0; index < plan_.size(); ++index) {
        const Loc province = map_.province_at(plan_[index].order.unit);
        for (const Order order : game_.legal_orders().at(province)) {
          if (order == plan_[index].order) continue;
          trial = plan_;
          trial[index].order = order;
          if (!complete(trial, order)) continue;
          if (const float tried = worth(trial); tried > best)
            std::tie(best, plan_) = std::pair(tried, trial);
        }
      }
      if (best == before) break;
    }
    return plan_;
  }

 private:
  // Only own units are helped. The support of an attack, or a convoy by one fleet, brings its move
  // into the plan with it, since neither order gains anything alone.
  bool complete(std::vector<PowerOrder>& plan, Order order) const {
    if (order.kind == OrderKind::kHold || order.kind == OrderKind::kMove) return true;
    if (order.kind == OrderKind::kMoveVia) return false;
    const auto helped = std::find_if(plan.begin(), plan.end(), [&](const PowerOrder& own) {
      return own.order.unit == order.target;
    });
    if (helped == plan.end()) return false;
    if (order.kind == OrderKind::kSupportHold) return !helped->order.is_move();
    const bool is_convoy = order.kind == OrderKind::kConvoy;
    if (is_convoy) {
      const LocSet shores = map_.borders[map_.province_at(order.unit)];
      if (!shores.has(order.to) || !shores.has(map_.province_at(order.target))) return false;
    } else if (helped->order.is_move() && map_.province[helped->order.to] == order.to) {
      return true;
    } else if (!game_.position().occupied.has(order.to)) {
      return false;
    }
    for (const Order move : game_.legal_orders().at(map_.province_at(order.target))) {
      if (move.kind != (is_convoy ? OrderKind::kMoveVia : OrderKind::kMove)) continue;
      if (map_.province[move.to] != order.to) continue;
      helped->order = move;
      return true;
    }
    return false;
  }

  float worth(const std::vector<PowerOrder>& plan) {
    const bool is_fall = game_.position().phase.season() == 1;
    float sum = 0;
    for (const auto& others : draws_) {
      orders_ = others;
      orders_.insert(orders_.end(), plan.begin(), plan.end());
      reached_ = game_.position();
      results_.clear();
      resolve_movement(map_, orders_, reached_, results_);
      int nb_centers = 0, nb_units = 0;
      for (const Loc center : map_.centers) nb_centers += reached_.holder(center) == power_;
      for (const Loc province : reached_.occupied) {
        const Unit unit = reached_.units[province];
        if (unit.power != power_) continue;
        sum += places_[unit.spot];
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
  BySpot<float> places_;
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
