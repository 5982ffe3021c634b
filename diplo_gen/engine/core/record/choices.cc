#include "record/choices.h"

#include <algorithm>
#include <cstdlib>

namespace diplo {
namespace {

// The order must be legal.
int find_candidate(const Game& game, Order order) {
  const LegalOrders& legal = game.legal_orders();
  if (order.kind == OrderKind::kWaive) return legal.all().size() - 1;
  const OrderSpan among = legal.at(game.map().province_at(order.unit));
  return static_cast<int>(std::find(among.begin(), among.end(), order) - legal.all().first);
}

}  // namespace

bool list_choices(const Game& game, const DecodedPhase& phase, Power power, size_t board_start,
                  std::vector<ScoredChoice>& choices, std::vector<Offer>& offers) {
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
      offers.push_back({static_cast<int>(span.first - all.first), span.size(), index});
    }
    choices.push_back({power, due > 0, find_candidate(game, *order), log_prob});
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

void list_marginals(const Game& game, const SearchRecord& search,
                    std::vector<Marginal>& marginals) {
  const size_t start = marginals.size();
  for (const auto& [ids, probability] : search.order_sets) {
    for (auto id = ids.begin(); id != ids.end(); ++id) {
      const Order order = game.variant().vocabulary.order(*id);
      const bool is_repeat = std::find(ids.begin(), id, *id) != id;
      if (is_repeat || !game.legal_orders().allows(game.map(), search.power, order)) continue;
      const int candidate = find_candidate(game, order);
      size_t index = start;
      while (index < marginals.size() && marginals[index].candidate != candidate) ++index;
      if (index == marginals.size()) marginals.push_back({candidate, 0});
      marginals[index].probability += probability;
    }
  }
}

}  // namespace diplo
