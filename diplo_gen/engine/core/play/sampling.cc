#include "play/sampling.h"

#include <algorithm>
#include <cmath>

#include "play/exponential.h"
#include "record/steps.h"

namespace diplo {
namespace {

constexpr float kRounding = 1e-3f;

// The logits of one step.
struct Logits {
  const float* values;
  int count;
  float best;
};

struct Pick {
  int index;
  float log_prob;
  bool is_best;
};

// Writes the exponent of each option's weight.
Logits scale(const float* logits, int count, float temperature, double* exponents) {
  float best = logits[0];
  int nb_nans = 0;
  for (int index = 0; index < count; ++index) {
    best = std::max(best, logits[index]);
    nb_nans += logits[index] != logits[index];
  }
  if (nb_nans || !std::isfinite(best)) throw InputError("its logits are not finite");
  for (int index = 0; index < count; ++index) exponents[index] = double{logits[index]} - best;
  if (temperature != 1 && temperature != 0) {
    for (int index = 0; index < count; ++index) exponents[index] /= temperature;
  }
  return {logits, count, best};
}

// `weights` become their running sums.
Pick draw(Logits step, double* weights, float temperature, Random& random) {
  const auto [logits, count, best] = step;
  if (temperature == 0) {
    return {static_cast<int>(std::find(logits, logits + count, best) - logits), 0, true};
  }
  double sum = 0;
  for (int index = 0; index < count; ++index) weights[index] = sum += weights[index];
  const double point = random.fraction() * sum;
  int drawn = 0;
  for (int index = 0; index + 1 < count; ++index) drawn += weights[index] <= point;
  const double scaled = (double{logits[drawn]} - best) / temperature;
  return {drawn, static_cast<float>(scaled - std::log(sum)), logits[drawn] == best};
}

[[noreturn]] void refuse(const Game& game, Power power, int step, const char* output,
                         const std::string& problem) {
  throw InputError(std::string("at step ") + std::to_string(step) + " of " +
                   game.map().power_names[power] + " in " + game.position().phase.name() +
                   ", its output '" + output + "' " + problem);
}

}  // namespace

void sample_orders(const Game& game, Power power, const float* logits, float temperature,
                   Random& random, std::vector<Choice>& choices) {
  const LegalOrders& legal = game.legal_orders();
  const OrderSpan all = legal.all();
  thread_local std::vector<double> scratch;
  if (static_cast<int>(scratch.size()) < all.size() + kExpLanes)
    scratch.resize(all.size() + kExpLanes);
  double* const weights = scratch.data();
  const auto give = [&](Order order, Pick pick) {
    const OrderId id = game.variant().vocabulary.id_of_legal(order);
    choices.push_back({power, id, pick.log_prob, pick.is_best});
  };

  LocSet open = legal.orderable(power);
  if (!legal.due(power)) {
    ByLoc<Logits> steps;
    int nb_steps = 0, nb_weights = 0;
    for (const Loc province : open) {
      const OrderSpan own = legal.at(province);
      steps[nb_steps++] =
          scale(logits + (own.first - all.first), own.size(), temperature, weights + nb_weights);
      nb_weights += own.size();
    }
    exponentiate(weights, nb_weights);
    double* own_weights = weights;
    ByLoc<Pick> picks;
    for (int step = 0; step < nb_steps; own_weights += steps[step++].count) {
      picks[step] = draw(steps[step], own_weights, temperature, random);
      picks[step].index += static_cast<int>(steps[step].values - logits);
      prefetch(all.first + picks[step].index);
    }
    // In a loop of their own, the look-ups wait for memory side by side.
    for (int step = 0; step < nb_steps; ++step) give(all.first[picks[step].index], picks[step]);
    return;
  }

  thread_local std::vector<Order> options;
  thread_local std::vector<float> their_logits;
  for (int left = count_steps(game, power); left > 0; --left) {
    options.clear();
    their_logits.clear();
    for_each_winter_option(game, power, [&](const Order& order) {
      if (order.kind != OrderKind::kWaive && !open.has(game.map().province_at(order.unit))) return;
      options.push_back(order);
      their_logits.push_back(logits[&order - all.first]);
    });
    const Logits step =
        scale(their_logits.data(), static_cast<int>(options.size()), temperature, weights);
    exponentiate(weights, step.count);
    const Pick pick = draw(step, weights, temperature, random);
    give(options[pick.index], pick);
    open.remove(game.map().province_at(options[pick.index].unit));
  }
}

void check_orders(const Game& game, Power power, const int32_t* picks, const float* log_probs,
                  std::vector<Choice>& choices) {
  const LegalOrders& legal = game.legal_orders();
  LocSet open = legal.orderable(power);
  thread_local std::vector<Order> in_winter;
  in_winter.clear();
  if (legal.due(power))
    for_each_winter_option(game, power, [&](Order order) { in_winter.push_back(order); });

  for (int step = 0, nb_steps = count_steps(game, power); step < nb_steps; ++step) {
    const OrderSpan options = legal.due(power)
                                  ? OrderSpan{in_winter.data(), in_winter.data() + in_winter.size()}
                                  : legal.at(open.first());
    const int32_t pick = picks[step];
    if (pick < 0 || pick >= options.size()) {
      refuse(game, power, step, "choices",
             "is " + std::to_string(pick) + ", but there are " + std::to_string(options.size()) +
                 " options");
    }
    const Order order = options.first[pick];
    const Loc province = game.map().province_at(order.unit);
    if (order.kind != OrderKind::kWaive && !open.has(province)) {
      refuse(game, power, step, "choices",
             "is " + std::to_string(pick) + ", but " + game.map().loc_names[province] +
                 " has an order already");
    }
    if (!std::isfinite(log_probs[step]) || log_probs[step] > kRounding) {
      refuse(game, power, step, "log_probs",
             "is " + std::to_string(log_probs[step]) + ", not finite or above 0");
    }
    open.remove(province);
    choices.push_back(
        {power, game.variant().vocabulary.id_of_legal(order), std::min(log_probs[step], 0.f)});
  }
}

}  // namespace diplo
