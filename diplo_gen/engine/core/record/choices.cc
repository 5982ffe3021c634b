#include "record/choices.h"

#include <algorithm>
#include <utility>

#include "record/steps.h"

namespace diplo {

bool list_choices(const Game& game, const DecodedPhase& phase, Power power, size_t board_start,
                  std::vector<ScoredChoice>& choices, ByLoc<Offer>& offers) {
  const LegalOrders& legal = game.legal_orders();
  const OrderSpan all = legal.all();
  const int due = legal.due(power);
  const size_t first = choices.size(), most = first + count_steps(game, power);
  LocSet open = legal.orderable(power);
  int latest = -1;
  bool is_sorted = true;

  const auto add = [&](const WrittenOrder& written, float log_prob) {
    const bool is_typed = written.has_unit_type && written.has_target_type;
    int candidate = is_typed ? legal.find(game.map(), power, written.order) : -1;
    if (candidate < 0) {
      const Order completed = complete_order(game.map(), game.position(), written);
      candidate = legal.find(game.map(), power, completed);
    }
    if (candidate < 0 || choices.size() == most) return;
    const Order order = all.first[candidate];
    const Loc province = game.map().province_at(order.unit);
    if (order.kind != OrderKind::kWaive && !open.has(province)) return;
    is_sorted &= std::exchange(latest, candidate) < candidate;
    ScoredChoice& choice = choices.emplace_back();
    choice.power = power;
    choice.may_waive = due > 0;
    choice.candidate = candidate;
    choice.log_prob = log_prob;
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
  if (!is_sorted && !(due && has_policy)) {
    std::sort(
        choices.begin() + first, choices.end(),
        [](const ScoredChoice& a, const ScoredChoice& b) { return a.candidate < b.candidate; });
  }

  open = legal.orderable(power);
  for (size_t index = first; index < choices.size(); ++index) {
    const Loc province = game.map().province_at(all.first[choices[index].candidate].unit);
    const auto number = static_cast<int8_t>(index - board_start);
    if (!due) {
      offers[province] = {number, number};
      continue;
    }
    for (const Loc offered : open) {
      offers[offered] = {static_cast<int8_t>(first - board_start), number};
    }
    open.remove(province);
  }
  return has_policy;
}

}  // namespace diplo
