// The way back through `Forecast`, which learns from its surprises alone.
#pragma once

#include "simd/forecast.h"

namespace diplo::kernel {
namespace {

class ForecastBackward {
 public:
  ForecastBackward(const Weights& weights, const Forecast& forecast, Weights& gradient)
      : weights_(weights.forecaster),
        forecast_(forecast),
        gradient_(gradient.forecaster),
        turned_roles_(weights_.roles.transposed()),
        hidden_(forecast.hidden.nb_rows(), forecast.hidden.nb_packs()),
        logits_(kUses * forecast.hidden.nb_rows()) {}

  void add_surprise(int use, float slope) {
    const Span uses = forecast_.uses_of(forecast_.links[use / kUses].origin);
    for (int other = uses.first; other < uses.end; ++other) {
      logits_[other] += slope * forecast_.chances()[other];
    }
    logits_[use] -= slope;
  }

  // Adds to the slopes of the power's nodes, and leaves those of its logits at 0.
  void finish_power(int power, Matrix& nodes) {
    const Span span = forecast_.of_power[power];
    const Link* links = forecast_.links.data() + span.first;
    for (int index = 0; index < span.size(); ++index)
      through_scores(span.first + index, hidden_[index]);
    add_outer_products(
        span.size(),
        [&](int index) DIPLO_LAMBDA { return forecast_.seen.floats(span.first + index); },
        [&](int index) DIPLO_LAMBDA { return hidden_[index]; }, gradient_.roles);
    const int packs = nodes.nb_packs();
    // Links share nodes, so the tile is the same for every instruction set, and so each sum's
    // order.
    multiply<3>(
        span.size(), [&](int index) DIPLO_LAMBDA { return hidden_.floats(index); }, turned_roles_,
        [](int, int) DIPLO_LAMBDA { return zeros(); },
        [&](int index, int pack, const Floats& sum) DIPLO_LAMBDA {
          (pack < packs ? nodes[links[index].origin][pack]
                        : nodes[links[index].aim][pack - packs]) += sum;
        });
  }

 private:
  void through_scores(int link, Pack* slopes) {
    float* of_logits = logits_.data() + kUses * link;
    for (int pack = 0; pack < hidden_.nb_packs(); ++pack) {
      const Floats channels = load(forecast_.hidden[link][pack]);
      Floats sum = zeros();
      DIPLO_UNROLL for (int use = 0; use < kUses; ++use) {
        gradient_.scores[use][pack] += of_logits[use] * channels;
        sum += of_logits[use] * load(weights_.scores[use][pack]);
      }
      const Floats of_channels = where_above(channels, zeros(), sum);
      gradient_.kinds[forecast_.links[link].kind][pack] += of_channels;
      store(slopes[pack], of_channels);
    }
    std::fill_n(of_logits, kUses, 0.f);
  }

  const Weights::Forecaster& weights_;
  const Forecast& forecast_;
  Weights::Forecaster& gradient_;
  const Matrix turned_roles_;
  // The slopes of what has these names on the way there.
  Matrix hidden_;
  std::vector<float> logits_;
};

}  // namespace
}  // namespace diplo::kernel
