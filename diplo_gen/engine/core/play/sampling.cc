#include "play/sampling.h"

#include <algorithm>
#include <cmath>

namespace diplo {
namespace {

struct Pick {
  int index;
  float log_prob;
  bool is_best;
};

// Among `count` logits. `running_sums` has room for as many.
Pick draw(const float* logits, int count, float temperature, Random& random, double* running_sums) {
  float best = logits[0];
  bool has_nan = false;
  for (int index = 0; index < count; ++index) {
    has_nan |= std::isnan(logits[index]);
    best = std::max(best, logits[index]);
  }
  if (has_nan || !std::isfinite(best)) throw InputError("the model's logits are not finite");
  if (temperature == 0) {
    return {static_cast<int>(std::find(logits, logits + count, best) - logits), 0, true};
  }

  const auto scaled = [&](int index) {
    return (static_cast<double>(logits[index]) - best) / temperature;
  };
  double sum = 0;
  for (int index = 0; index < count; ++index) running_sums[index] = sum += std::exp(scaled(index));
  const double point = random.fraction() * sum;
  int drawn = 0;
  for (int index = 0; index + 1 < count; ++index) drawn += running_sums[index] <= point;
  return {drawn, static_cast<float>(scaled(drawn) - std::log(sum)), logits[drawn] == best};
}

}  // namespace

void sample_orders(Game& game, Power power, const float* logits, float temperature, Random& random,
                   std::vector<Choice>& choices) {
  const LegalOrders& legal = game.legal_orders();
  const OrderSpan all = legal.all();
  thread_local std::vector<double> scratch;
  scratch.resize(std::max<size_t>(scratch.size(), all.size()));
  double* const running_sums = scratch.data();
  const auto give = [&](Order order, Pick pick) {
    game.give_legal(power, order);
    const OrderId id = game.variant().vocabulary.id_of_legal(order);
    choices.push_back({power, id, pick.log_prob, pick.is_best});
  };

  LocSet open = legal.orderable(power);
  if (!game.position().phase.is_winter()) {
    for (const Loc province : open) {
      const OrderSpan own = legal.at(province);
      const float* own_logits = logits + (own.first - all.first);
      const Pick pick = draw(own_logits, own.size(), temperature, random, running_sums);
      give(own.first[pick.index], pick);
    }
    return;
  }
  const int due = legal.due(power);
  std::vector<Order> options;
  std::vector<float> their_logits;
  const auto offer = [&](const Order& order) {
    options.push_back(order);
    their_logits.push_back(logits[&order - all.first]);
  };
  for (int left = std::abs(due); left > 0; --left) {
    options.clear();
    their_logits.clear();
    for (const Loc province : open) {
      for (const Order& order : legal.at(province)) offer(order);
    }
    if (due > 0) offer(all.last[-1]);  // WAIVE
    const int count = static_cast<int>(options.size());
    const Pick pick = draw(their_logits.data(), count, temperature, random, running_sums);
    give(options[pick.index], pick);
    open.remove(game.map().province_at(options[pick.index].unit));
  }
}

}  // namespace diplo
