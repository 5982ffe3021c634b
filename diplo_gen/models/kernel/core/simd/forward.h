// The network on one board at a time, so that all of it stays in the processor's cache.
#pragma once

#include "simd/hints.h"
#include "simd/trunk.h"

namespace diplo::kernel {
namespace {

// An order's first layer is a sum of three projections, and each is made once for a location.
// `projections` has a row for each power and location, with the three side by side.
template <typename Projections>
struct Roles {
  Roles(Projections& projections, const Order& order) {
    const int first = order.viewer * kLocs, packs = projections.nb_packs() / kRoles;
    unit = projections[first + order.unit];
    target = projections[first + order.target] + packs;
    destination = projections[first + order.destination] + 2 * packs;
  }

  decltype(std::declval<Projections&>()[0]) unit, target, destination;
};

class Forward {
 public:
  Forward(const Network& network, const Request& request, bool keeps_layers)
      : board(network.geography, request),
        views(network.geography),
        forecast(network),
        outlooks(network.geography),
        hints(network.geography, request.most_orders()),
        hidden(request.most_orders(), network.weights.sizes.order_packs()),
        weights_(network.weights),
        order_packs_(weights_.sizes.order_packs()),
        trunks_(keeps_layers || weights_.sizes.has_outlook() ? kPowers : 1,
                Trunk(network, keeps_layers)),
        projections_(kPowers * kLocs, kRoles * order_packs_),
        first_guesses_(1, packs_for(request.most_orders())),
        promises_(1, first_guesses_.nb_packs()) {}

  // All that does not depend on a power's earlier orders. Powers that are out keep their `values`.
  void encode(int index, float* values) {
    board.read(index);
    views.make(board.position);
    if (weights_.sizes.has_outlook()) look_ahead();
    for (int power = 0; power < kPowers; ++power) {
      if (!board.position.is_alive(power)) continue;
      Trunk& own = trunks_[power % trunks_.size()];
      if (!weights_.sizes.has_outlook()) own.begin(views[power]);
      values[power] = own.finish(views[power], outlooks[power]);
      project(own.nodes(), power);
    }
    if (board.orders.empty()) return;
    guess();
    if (has_prospects()) add_promises();
    hints.find(board.orders, first_guesses_.floats(0));
  }

  // Writes whole packs of logits, before any temperature.
  void score(const int* orders, const RelationMask* relations, int count, Pack* logits) {
    for (int first = 0; first < count; first += kPack) {
      const int size = std::min(kPack, count - first);
      for (int place = 0; place < size; ++place) {
        const int order = orders[first + place];
        const Gains gains(*this, order, relations[first + place]);
        const Pack* channels = hidden[order];
        Floats terms = gains.bias();
        for (int pack = 0; pack < order_packs_; pack += 2) {
          terms += load(channels[pack]) * gains[pack] + load(channels[pack + 1]) * gains[pack + 1];
        }
        store(terms_[place], terms);
      }
      store(logits[first / kPack], sums_of(terms_));
    }
    if (!has_prospects()) return;
    for (int place = 0; place < count; ++place) {
      floats_of(logits)[place] += promises_.floats(0)[orders[place]];
    }
  }

  bool has_prospects() const { return !forecast.links.empty(); }
  DIPLO_INLINE Prospects prospects_of(const Order& order) const {
    return {outlooks[order.viewer], order, board.position};
  }

  // What each channel of an order's hidden layer adds to its logit.
  class Gains {
   public:
    DIPLO_INLINE Gains(const Forward& forward, int order, RelationMask relations)
        : low_entry(relations % kLowSums),
          high_entry(kLowSums + relations / kLowSums),
          weights_(forward.weights_) {
      DIPLO_UNROLL for (int hint = 0; hint < kHints; ++hint) hints[hint] =
          forward.hints[hint][order];
    }

    DIPLO_INLINE Floats bias() const { return of_relations(weights_.gain_sums.nb_packs() - 1); }
    DIPLO_INLINE Floats operator[](int pack) const {
      Floats sum = of_relations(pack);
      DIPLO_UNROLL for (int hint = 0; hint < kHints; ++hint) {
        sum += hints[hint] * load(weights_.gains[kFirstHint + hint][pack]);
      }
      return sum;
    }

    const int low_entry, high_entry;
    float hints[kHints];

   private:
    DIPLO_INLINE Floats of_relations(int pack) const {
      return load(weights_.gain_sums[low_entry][pack]) + load(weights_.gain_sums[high_entry][pack]);
    }

    const Weights& weights_;
  };

  // These two are for the way back, and so need `keeps_layers`.
  const Trunk& trunk(int power) const { return trunks_[power]; }
  const Rows& named_rows(int power) const { return named_rows_[power]; }

  Board board;
  Views views;
  Forecast forecast;
  Outlooks outlooks;
  Hints hints;
  Matrix hidden;  // by order

 private:
  void look_ahead() {
    const Position& position = board.position;
    forecast.clear();
    for (int power = 0; power < kPowers; ++power) {
      if (!position.is_alive(power)) continue;
      Trunk& own = trunks_[power];
      own.begin(views[power]);
      if (position.is_movement())
        forecast.add_units(position, power, own.layer(weights_.sizes.blocks));
    }
    if (position.is_movement()) forecast.find_chances(position);
    outlooks.find(forecast, position);
  }

  void project(const Matrix& nodes, int power) {
    Rows& rows = named_rows_[power] = {};
    if (board.orders.empty()) return;
    for (int row = 0; row < kLocs; ++row) rows.add_if(board.is_named[power][row], row);
    multiply<(kLanes == 16 ? 6 : kRowTile)>(
        rows.size(), [&](int index) DIPLO_LAMBDA { return nodes.floats(rows[index]); },
        weights_.roles, [](int, int) DIPLO_LAMBDA { return zeros(); },
        [&](int index, int pack, const Floats& sum)
            DIPLO_LAMBDA { store(projections_[power * kLocs + rows[index]][pack], sum); });
  }

  // Each order's hidden layer, and its logit before it knows of any other order.
  void guess() {
    const int count = static_cast<int>(board.orders.size());
    const Pack* gains = weights_.gains[kFirstGuess];
    for (int first = 0; first < count; first += kPack) {
      const int size = std::min(kPack, count - first);
      for (int place = 0; place < size; ++place) {
        const Order& order = board.orders[first + place];
        const Roles roles(projections_, order);
        const Pack* kind = weights_.kinds[order.kind];
        Pack* channels = hidden[first + place];
        const auto term = [&](int pack) DIPLO_LAMBDA {
          const Floats active = relu((load(roles.unit[pack]) + load(roles.target[pack])) +
                                     (load(roles.destination[pack]) + load(kind[pack])));
          store(channels[pack], active);
          return active * load(gains[pack]);
        };
        Floats terms = zeros();
        for (int pack = 0; pack < order_packs_; pack += 2) terms += term(pack) + term(pack + 1);
        store(terms_[place], terms);
      }
      store(first_guesses_[0][first / kPack], sums_of(terms_));
    }
  }

  // What each order's prospects add to its logit, and so to its first guess.
  void add_promises() {
    const int count = static_cast<int>(board.orders.size());
    for (int first = 0; first < count; first += kPack) {
      for (int index = first; index < std::min(first + kPack, count); ++index) {
        const Prospects prospects = prospects_of(board.orders[index]);
        Floats terms = prospects.gains(weights_, order_packs_);
        for (int pack = 0; pack < order_packs_; ++pack) {
          terms += load(hidden[index][pack]) * prospects.gains(weights_, pack);
        }
        store(terms_[index - first], terms);
      }
      const Floats promises = sums_of(terms_);
      store(promises_[0][first / kPack], promises);
      first_guesses_[0][first / kPack] += promises;
    }
  }

  const Weights& weights_;
  const int order_packs_;
  std::vector<Trunk> trunks_;
  ByPower<Rows> named_rows_;
  Matrix projections_, first_guesses_, promises_;
  Pack terms_[kPack] = {};
};

}  // namespace
}  // namespace diplo::kernel
