// Takes one power through its steps. See network/decoder.py.
#pragma once

#include "simd/forward.h"

namespace diplo::kernel {
namespace {

class Decoder {
 public:
  struct Choice {
    int option;  // counted from the step's start
    float log_prob;
  };

  Decoder(const Network& network, const Request& request, Forward& forward)
      : forward_(forward),
        board_(forward.board),
        is_joint_(network.weights.sizes.is_joint),
        temperature_(network.temperature),
        relations_(request.most_options),
        logits_(1, packs_for(request.most_options)),
        odds_(1, packs_for(request.most_options)) {}

  void begin_set() { earlier_ = {}; }

  void choose(Step step, int option) {
    earlier_.add(board_.orders[order_of(step, option)],
                 board_.option_provinces[step.start + option]);
  }

  int order_of(Step step, int option) const { return board_.option_orders[step.start + option]; }

  bool is_closed(Step step, int option) const {
    return earlier_.has_closed(board_.option_provinces[step.start + option]);
  }

  // Of each option, to the orders chosen so far. An independent network knows of none.
  const RelationMask* relate(Step step) {
    for (int option = 0; is_joint_ && option < step.size; ++option) {
      relations_[option] = earlier_.relations_of(board_.orders[step.start + option]);
    }
    return relations_.data();
  }

  // The logits of the step's options, at the network's own temperature.
  const float* offer(Step step) {
    forward_.score(board_.option_orders.data() + step.start, relate(step), step.size, logits_[0]);
    Lanes* lanes = lanes_of(logits_[0]);
    for (int part = 0; part * kLanes < step.size; ++part) lanes[part] /= temperature_;
    float* logits = logits_.floats(0);
    for (int option = 0; option < step.size; ++option) {
      if (is_closed(step, option)) logits[option] = kClosedLogit;
    }
    return logits;
  }

  // The first option at which the summed probabilities pass `uniform`, or at 0 the best.
  // Logits that are not finite show as a log-probability that is not a number.
  Choice draw(Step step, float temperature, float uniform) {
    const float* logits = offer(step);
    float best = logits[0];
    for (int option = 1; option < step.size; ++option) best = std::max(best, logits[option]);
    const float sharpness = 1 / std::max(temperature, kColdest);
    for (int part = 0; part * kLanes < step.size; ++part) {
      lanes_of(odds_[0])[part] = exp_of((lanes_of(logits_[0])[part] - best) * sharpness);
    }
    float* sums = odds_.floats(0);
    float total = 0;
    for (int option = 0; option < step.size; ++option) sums[option] = total += sums[option];
    if (!(total >= 1)) return {0, std::numeric_limits<float>::quiet_NaN()};
    if (temperature == 0) {
      return {static_cast<int>(std::find(logits, logits + step.size, best) - logits), 0};
    }
    // The second test keeps a number that rounds up to the total from passing the last option.
    const float point = uniform * total;
    int drawn = 0;
    for (int option = 0; option < step.size; ++option) {
      drawn += (sums[option] <= point) & (sums[option] < total);
    }
    return {drawn, (logits[drawn] - best) * sharpness - log_of(Lanes{} + total)[0]};
  }

 private:
  static constexpr float kColdest = 1e-6f;

  Forward& forward_;
  const Board& board_;
  const bool is_joint_;
  const float temperature_;
  EarlierOrders earlier_;
  std::vector<RelationMask> relations_;
  Matrix logits_, odds_;
};

}  // namespace
}  // namespace diplo::kernel
