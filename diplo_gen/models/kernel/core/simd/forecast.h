// How likely each unit is to move to, or give support in, each place. See network/forecast.py.
#pragma once

#include "simd/products.h"

namespace diplo::kernel {
namespace {

// A unit and a province that it reaches. To move to its own is to stay.
struct Link {
  bool is_stay() const { return origin == aim; }

  uint8_t power, origin, aim, kind;
};

struct Span {
  int size() const { return end - first; }

  int first, end;
};

class Forecast {
 public:
  explicit Forecast(const Network& network)
      : seen(most_links(network), 2 * network.weights.sizes.packs()),
        hidden(most_links(network), network.weights.sizes.order_packs()),
        geography_(network.geography),
        weights_(network.weights),
        logits_(1, packs_for(kUses * most_links(network))),
        chances_(1, logits_.nb_packs()) {}

  void clear() {
    links.clear();
    of_power = {};
    of_unit = {};
  }

  // `nodes` are those of the power's own view.
  void add_units(const Position& position, int power, const Matrix& nodes) {
    const int first = nb_links(), packs = weights_.sizes.packs();
    for (const uint8_t origin : position.units) {
      if (!(position.unit_owner[origin] >> power & 1)) continue;
      const int is_fleet = position.is_fleet[origin];
      of_unit[origin].first = nb_links();
      for (const uint8_t aim : geography_.reach[is_fleet][origin]) {
        std::copy_n(nodes[origin], packs, seen[nb_links()]);
        std::copy_n(nodes[aim], packs, seen[nb_links()] + packs);
        const auto kind = static_cast<uint8_t>(2 * (aim == origin) + is_fleet);
        links.push_back({static_cast<uint8_t>(power), origin, aim, kind});
      }
      of_unit[origin].end = nb_links();
    }
    of_power[power] = {first, nb_links()};
  }

  // Once every power's units have been added.
  void find_chances(const Position& position) {
    find_logits();
    float *logits = logits_.floats(0), *chances = chances_.floats(0);
    for (const int origin : position.units) {
      const Span uses = uses_of(origin);
      float best = logits[uses.first];
      for (int use = uses.first; use < uses.end; ++use) best = std::max(best, logits[use]);
      for (int use = uses.first; use < uses.end; ++use) logits[use] -= best;
    }
    for (int part = 0; part * kLanes < kUses * nb_links(); ++part) {
      lanes_of(chances_[0])[part] = exp_of(lanes_of(logits_[0])[part]);
    }
    for (const int origin : position.units) {
      const Span uses = uses_of(origin);
      float total = 0;
      for (int use = uses.first; use < uses.end; ++use) total += chances[use];
      const float scale = 1 / (totals_[origin] = total);
      for (int use = uses.first; use < uses.end; ++use) chances[use] *= scale;
    }
  }

  // Each link has `kUses` uses, which lie side by side.
  Span uses_of(int origin) const {
    return {kUses * of_unit[origin].first, kUses * of_unit[origin].end};
  }
  const float* chances() const { return chances_.floats(0); }

  // The use that the order makes of its unit, or -1 if that has no chance, as in a long convoy.
  int use_of(const Order& order, const Position& position) const {
    const Intent intent = position.intent_of(order);
    const int aim = intent.verb == kConvoy ? order.origin : intent.aim;
    const bool is_support = intent.verb == kSupportHold || intent.verb == kSupportMove;
    for (int link = of_unit[order.origin].first; link < of_unit[order.origin].end; ++link) {
      if (links[link].aim == aim) return kUses * link + is_support;
    }
    return -1;
  }

  // Minus the logarithm of the order's chance, or 0 if it has none.
  float surprise(const Order& order, const Position& position) const {
    const int use = use_of(order, position);
    return use < 0 ? 0 : log_of(Lanes{} + totals_[order.origin])[0] - logits_.floats(0)[use];
  }

  int nb_links() const { return static_cast<int>(links.size()); }

  std::vector<Link> links;
  ByPower<Span> of_power{};
  ByLoc<Span> of_unit{};
  Matrix seen, hidden;  // by link

 private:
  static int most_links(const Network& network) {
    return network.weights.sizes.has_outlook() ? network.geography.most_links : 0;
  }

  void find_logits() {
    const Weights::Forecaster& weights = weights_.forecaster;
    multiply<kRowTile>(
        nb_links(), [&](int link) DIPLO_LAMBDA { return seen.floats(link); }, weights.roles,
        [&](int link, int pack)
            DIPLO_LAMBDA { return load(weights.kinds[links[link].kind][pack]); },
        [&](int link, int pack, const Floats& sum)
            DIPLO_LAMBDA { store(hidden[link][pack], relu(sum)); });
    const int nb_uses = kUses * nb_links();
    for (int first = 0; first < nb_uses; first += kPack) {
      for (int use = first; use < std::min(first + kPack, nb_uses); ++use) {
        Floats terms = zeros();
        for (int pack = 0; pack < hidden.nb_packs(); ++pack) {
          terms += load(hidden[use / kUses][pack]) * load(weights.scores[use % kUses][pack]);
        }
        store(terms_[use - first], terms);
      }
      store(logits_[0][first / kPack], sums_of(terms_));
    }
  }

  const Geography& geography_;
  const Weights& weights_;
  Matrix logits_, chances_;  // by use
  ByLoc<float> totals_{};
  Pack terms_[kPack] = {};
};

}  // namespace
}  // namespace diplo::kernel
