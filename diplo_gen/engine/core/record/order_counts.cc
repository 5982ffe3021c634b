#include "record/order_counts.h"

#include <algorithm>

namespace diplo {
namespace {

bool is_followed(const Map& map, Order support, const std::vector<PowerOrder>& orders) {
  const auto moving = std::find_if(orders.begin(), orders.end(), [&](const PowerOrder& given) {
    return given.order.unit == support.target && given.order.is_move();
  });
  if (support.kind == OrderKind::kSupportHold) return moving == orders.end();
  return moving != orders.end() &&
         (moving->order.to == support.to || map.province[moving->order.to] == support.to);
}

}  // namespace

OrderCounts count_orders(const std::shared_ptr<const Variant>& variant, std::string_view saved_game,
                         Power power) {
  const Map& map = variant->map;
  const DecodedGame decoded(map, saved_game);
  OrderCounts counts;
  Game game(variant);
  PlayedPhase played;
  for (size_t index = decoded.start_phase_ix; index + 1 < decoded.phases.size(); ++index) {
    const DecodedPhase phase(*variant, decoded.phases[index]);
    game.set_position(phase.playable_position());
    for (const auto& [giver, order] : phase.orders) game.give(giver, order);
    game.process(played);
    for (const std::string_view text : phase.as_sampled[power]) {
      counts.dropped += variant->parse(text).order.kind != OrderKind::kWaive;
    }
    for (const auto& [order, giver, executed] : played.orders) {
      if (giver != power || !executed) continue;
      ++counts.orders;
      --counts.dropped;
      if (order.is_support() &&
          played.position.units[map.province_at(order.target)].power == power) {
        ++counts.own_supports;
        counts.void_own_supports += !is_followed(map, order, played.orders);
      }
      if (order.kind != OrderKind::kMoveVia) continue;
      ++counts.convoyed_moves;
      for (const UnitResult& result : played.results)
        counts.arrived += result.unit == order.unit && !result.labels;
    }
  }
  return counts;
}

}  // namespace diplo
