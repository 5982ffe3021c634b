#include "record/choices.h"

#include <algorithm>
#include <cstdlib>

namespace diplo {

bool list_choices(const Game& game, const DecodedPhase& phase, Power power, size_t board_start,
                  std::vector<ScoredChoice>& choices, OpenRange* ranges) {
  const LegalOrders& legal = game.legal_orders();
  const OrderSpan all = legal.all();
  const int due = legal.due(power);
  LocSet open = legal.orderable(power);
  int left = due ? std::abs(due) : open.size();

  const auto add = [&](const WrittenOrder& written, float log_prob) {
    const std::optional<Order> order = game.interpret(power, written);
    if (!order || left == 0) return;
    const Loc province = game.map().province_at(order->unit);
    const bool is_waive = order->kind == OrderKind::kWaive;
    if (!is_waive && !open.has(province)) return;
    const auto index = static_cast<int8_t>(choices.size() - board_start);
    for (const Loc offered : due ? open : LocSet::of(province)) {
      const OrderSpan span = legal.at(offered);
      OpenRange* range = ranges + (span.first - all.first);
      std::fill_n(range, span.size(), OpenRange{range->last < 0 ? index : range->first, index});
    }
    const OrderSpan among = is_waive ? all : legal.at(province);
    const auto candidate = std::find(among.begin(), among.end(), *order) - all.first;
    choices.push_back({power, due > 0, static_cast<int>(candidate), log_prob});
    open.remove(province);
    --left;
  };

  bool has_policy = false;
  for (const Choice& choice : phase.decisions.choices) {
    if (choice.power != power) continue;
    has_policy = true;
    if (choice.id >= kWaiveId) add({game.variant().vocabulary.order(choice.id)}, choice.log_prob);
  }
  for (const auto& [giver, written] : phase.orders) {
    if (!has_policy && giver == power && written.order.kind != OrderKind::kWaive) add(written, 0);
  }
  return has_policy;
}

}  // namespace diplo
