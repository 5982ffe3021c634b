#include "play/sampling.h"

#include <cmath>

namespace diplo {
namespace {

struct Pick {
  int candidate;
  float log_prob;
  bool is_best;
};

Pick draw(const std::vector<int>& candidates, const float* logits, float temperature,
          Random& random) {
  int best = candidates[0];
  bool has_nan = false;
  for (const int candidate : candidates) {
    has_nan |= std::isnan(logits[candidate]);
    if (logits[candidate] > logits[best]) best = candidate;
  }
  if (has_nan || !std::isfinite(logits[best]))
    throw InputError("the model's logits are not finite");
  if (temperature == 0) return {best, 0, true};

  const auto scaled = [&](int candidate) {
    return (static_cast<double>(logits[candidate]) - logits[best]) / temperature;
  };
  thread_local std::vector<double> running_sums;
  running_sums.clear();
  double sum = 0;
  for (const int candidate : candidates) running_sums.push_back(sum += std::exp(scaled(candidate)));
  const double point = random.fraction() * sum;
  size_t index = 0;
  while (index + 1 < candidates.size() && running_sums[index] <= point) ++index;
  const int drawn = candidates[index];
  return {drawn, static_cast<float>(scaled(drawn) - std::log(sum)), logits[drawn] == logits[best]};
}

}  // namespace

void sample_orders(Game& game, Power power, const float* logits, float temperature, Random& random,
                   std::vector<Choice>& choices) {
  const LegalOrders& legal = game.legal_orders();
  const OrderSpan all = legal.all();
  const auto choose_among = [&](LocSet provinces, bool may_waive) {
    thread_local std::vector<int> candidates;
    candidates.clear();
    for (const Loc province : provinces) {
      for (const Order& order : legal.at(province)) {
        candidates.push_back(static_cast<int>(&order - all.first));
      }
    }
    if (may_waive) candidates.push_back(all.size() - 1);
    const Pick pick = draw(candidates, logits, temperature, random);
    const Order order = all.first[pick.candidate];
    game.give_legal(power, order);
    choices.push_back({power, game.variant().vocabulary.id(order), pick.log_prob, pick.is_best});
    return game.map().province_at(order.unit);
  };

  LocSet open = legal.orderable(power);
  if (game.position().phase.is_winter()) {
    const int due = legal.due(power);
    for (int left = std::abs(due); left > 0; --left) open.remove(choose_among(open, due > 0));
  } else {
    for (const Loc province : open) choose_among(LocSet::of(province), false);
  }
}

}  // namespace diplo
