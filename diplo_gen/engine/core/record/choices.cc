#include "record/choices.h"

#include <algorithm>

#include "record/steps.h"

namespace diplo {

int find_candidate(const Game& game, Power power, Order order) {
  const LegalOrders& legal = game.legal_orders();
  if (order.kind == OrderKind::kWaive) return legal.due(power) > 0 ? legal.all().size() - 1 : -1;
  const Loc province = game.map().province_at(order.unit);
  if (!legal.orderable(power).has(province)) return -1;
  const OrderSpan among = legal.at(province);
  const Order* found = std::find(among.begin(), among.end(), order);
  return found == among.end() ? -1 : static_cast<int>(found - legal.all().first);
}

bool list_choices(const Game& game, const DecodedPhase& phase, Power power, size_t board_start,
                  std::vector<ScoredChoice>& choices, std::vector<Offer>& offers) {
  const LegalOrders& legal = game.legal_orders();
  const OrderSpan all = legal.all();
  const int due = legal.due(power);
  const size_t first = choices.size(), most = first + count_steps(game, power);
  LocSet open = legal.orderable(power);

  const auto add = [&](const WrittenOrder& written, float log_prob) {
    const bool is_typed = written.has_unit_type && written.has_target_type;
    int candidate = is_typed ? find_candidate(game, power, written.order) : -1;
    if (candidate < 0) {
      candidate = find_candidate(game, power, complete_order(game.map(), game.position(), written));
    }
    if (candidate < 0 || choices.size() == most) return;
    const Order order = all.first[candidate];
    const Loc province = game.map().province_at(order.unit);
    if (order.kind != OrderKind::kWaive && !open.has(province)) return;
    choices.push_back({power, due > 0, candidate, log_prob});
    open.remove(province);
  };
  bool has_policy = false;
  for (const Choice& choice : phase.decisions.choices) {
    if (choice.power != power) continue;
    has_policy = true;
    if (choice.id >= kWaiveId) add({game.variant().vocabulary.order(choice.id)}, choice.log_prob);
  }
  if (!has_policy) {
    for (const auto& [giver, written] : phase.orders) {
      if (giver == power && written.order.kind != OrderKind::kWaive) add(written, 0);
    }
  }
  if (!(due && has_policy)) {
    std::sort(
        choices.begin() + first, choices.end(),
        [](const ScoredChoice& a, const ScoredChoice& b) { return a.candidate < b.candidate; });
  }

  open = legal.orderable(power);
  for (size_t index = first; index < choices.size(); ++index) {
    const Loc province = game.map().province_at(all.first[choices[index].candidate].unit);
    for (const Loc offered : due ? open : LocSet::of(province)) {
      const OrderSpan span = legal.at(offered);
      offers.push_back({static_cast<int>(span.first - all.first), span.size(),
                        static_cast<int8_t>(index - board_start)});
    }
    open.remove(province);
  }
  return has_policy;
}

}  // namespace diplo
