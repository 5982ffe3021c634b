// The way back through `Forward`. A slope is the loss's derivative by a number of the way there.
#pragma once

#include "simd/forecast_backward.h"
#include "simd/forward.h"

namespace diplo::kernel {
namespace {

class Backward {
 public:
  Backward(const Network& network, const Forward& forward, Weights& gradient)
      : geography_(network.geography),
        weights_(network.weights),
        forward_(forward),
        gradient_(gradient),
        packs_(weights_.sizes.packs()),
        neighbours_(geography_, packs_),
        forecast_(weights_, forward.forecast, gradient),
        turned_roles_(weights_.roles.transposed()),
        turned_summary_(weights_.summary.transposed()),
        projections_(kPowers * kLocs, weights_.roles.nb_packs()),
        nodes_(kLocs, packs_),
        active_(kLocs, packs_),
        around_(Neighbours::kRows, packs_),
        summary_(1, 4 * packs_),
        pooled_(1, 2 * packs_ + 1),
        total_(1, packs_),
        mean_(1, packs_) {
    for (const Weights::Block& block : weights_.blocks) {
      turned_mixes_.push_back(block.mix.transposed());
      turned_boards_.push_back(block.board.transposed());
      turned_outs_.push_back(block.out.transposed());
    }
  }

  // The hints and the outlook are constants here, as they are in TensorFlow's graph.
  void add_logit(int index, RelationMask relations, float slope) {
    const Order& order = forward_.board.orders[index];
    const Forward::Gains gains(forward_, index, relations);
    const Roles roles(projections_, order);
    Pack* low = gradient_.gain_sums[gains.low_entry];
    Pack* high = gradient_.gain_sums[gains.high_entry];
    const int order_packs = 2 * packs_;
    const Prospects prospects = forward_.prospects_of(order);
    const auto add_to_prospects = [&](int pack, const Floats& of_gains) DIPLO_LAMBDA {
      DIPLO_UNROLL for (int place = 0; place < kProspects; ++place) {
        gradient_.prospects[prospects.first_gain + place][pack] +=
            prospects.amounts[place] * of_gains;
      }
    };
    for (int pack = 0; pack < order_packs; ++pack) {
      const Floats channels = load(forward_.hidden[index][pack]), of_gains = slope * channels;
      low[pack] += of_gains;
      high[pack] += of_gains;
      DIPLO_UNROLL for (int hint = 0; hint < kHints; ++hint) {
        gradient_.gains[kFirstHint + hint][pack] += gains.hints[hint] * of_gains;
      }
      Floats all_gains = gains[pack];
      if (forward_.has_prospects()) {
        all_gains += prospects.gains(weights_, pack);
        add_to_prospects(pack, of_gains);
      }
      const Floats of_channels = where_above(channels, zeros(), slope * all_gains);
      gradient_.kinds[order.kind][pack] += of_channels;
      roles.unit[pack] += of_channels;
      roles.target[pack] += of_channels;
      roles.destination[pack] += of_channels;
    }
    low[order_packs].at[0] += slope;
    high[order_packs].at[0] += slope;
    if (forward_.has_prospects()) add_to_prospects(order_packs, load(Pack{{slope}}));
    has_logits_[order.viewer] = true;
  }

  void add_surprise(int index, float slope) {
    const int use = forward_.forecast.use_of(forward_.board.orders[index], forward_.board.position);
    if (use < 0) return;
    forecast_.add_surprise(use, slope);
    has_surprises_[forward_.forecast.links[use / kUses].power] = true;
  }

  // Once all of a board's logits and surprises have been added.
  void finish_board(const float* value_slopes) {
    for (int power = 0; power < kPowers; ++power) {
      const bool has_slopes =
          has_logits_[power] || has_surprises_[power] || value_slopes[power] != 0;
      if (!forward_.board.position.is_alive(power) || !has_slopes) continue;
      const Trunk& trunk = forward_.trunk(power);
      through_value(trunk, forward_.views[power], value_slopes[power]);
      if (has_logits_[power]) through_projections(trunk.nodes(), power);
      int block = weights_.sizes.all_blocks();
      while (block > weights_.sizes.blocks) through_block(trunk, --block, forward_.outlooks[power]);
      if (has_surprises_[power]) forecast_.finish_power(power, nodes_);
      while (block > 0) through_block(trunk, --block);
      through_embedding(forward_.views[power]);
    }
    has_logits_ = has_surprises_ = {};
  }

 private:
  void through_value(const Trunk& trunk, const View& view, float value_slope) {
    const float slope = kValueScale * value_slope;
    for (int pack = 0; pack < 4 * packs_; ++pack) {
      const Floats active = load(trunk.summary()[pack]);
      const Floats of_summary = where_above(active, zeros(), slope * load(weights_.value[0][pack]));
      gradient_.value[0][pack] += slope * active;
      gradient_.summary_bias[0][pack] += of_summary;
      store(summary_[0][pack], of_summary);
    }
    add_outer_product(trunk.pooled(), summary_[0], gradient_.summary);
    multiply_row(summary_[0], turned_summary_, nullptr, pooled_[0]);
    for (int pack = 0; pack < packs_; ++pack) {
      const Floats of_mean = (1.f / kLocs) * load(pooled_[0][pack]);
      const Floats of_held = load(pooled_[0][packs_ + pack]);
      for (int row = 0; row < kLocs; ++row) {
        store(nodes_[row][pack], of_mean + view.possessions[row] * of_held);
      }
    }
  }

  // It leaves the projections' slopes at 0 for the next board.
  void through_projections(const Matrix& nodes, int power) {
    const Rows& rows = forward_.named_rows(power);
    const auto slopes_of = [&](int index)
                               DIPLO_LAMBDA { return projections_[power * kLocs + rows[index]]; };
    add_outer_products(
        rows.size(), [&](int index) DIPLO_LAMBDA { return nodes.floats(rows[index]); }, slopes_of,
        gradient_.roles);
    multiply<(kLanes == 16 ? 6 : kRowTile)>(
        rows.size(), [&](int index) DIPLO_LAMBDA { return floats_of(slopes_of(index)); },
        turned_roles_, [](int, int) DIPLO_LAMBDA { return zeros(); },
        [&](int index, int pack, const Floats& sum)
            DIPLO_LAMBDA { nodes_[rows[index]][pack] += sum; });
    for (int index = 0; index < rows.size(); ++index) {
      std::fill_n(slopes_of(index), projections_.nb_packs(), Pack{});
    }
  }

  void through_block(const Trunk& trunk, int index) {
    const Matrix &in = trunk.layer(index), &out = trunk.layer(index + 1);
    for (int pack = 0; pack < packs_; ++pack) {
      for (int row = 0; row < kLocs; ++row) {
        // The block has added to a channel just where its ReLU let something through.
        store(active_[row][pack],
              where_above(load(out[row][pack]), load(in[row][pack]), load(nodes_[row][pack])));
      }
    }
    through_mix(trunk, index);
  }

  void through_block(const Trunk& trunk, int index, const Outlook& outlook) {
    Weights::Block& gradient = gradient_.blocks[index];
    const Matrix& hidden = trunk.hidden(index);
    add_outer_products(
        kLocs, [&](int row) DIPLO_LAMBDA { return hidden.floats(row); },
        [&](int row) DIPLO_LAMBDA { return nodes_[row]; }, gradient.out);
    multiply<kRowTile>(
        kLocs, [&](int row) DIPLO_LAMBDA { return nodes_.floats(row); }, turned_outs_[index],
        [](int, int) DIPLO_LAMBDA { return zeros(); },
        [&](int row, int pack, const Floats& sum) DIPLO_LAMBDA {
          store(active_[row][pack], where_above(load(hidden[row][pack]), zeros(), sum));
        });
    for (int plane = 0; forward_.has_prospects() && plane < kOutlookPlanes; ++plane) {
      for (int pack = 0; pack < packs_; ++pack) {
        gradient.planes[plane][pack] += sum_over_locs(
            [&](int row) DIPLO_LAMBDA { return outlook[plane][row] * load(active_[row][pack]); });
      }
    }
    through_mix(trunk, index);
  }

  // From `active_`, the slopes before a block's ReLU.
  void through_mix(const Trunk& trunk, int index) {
    Weights::Block& gradient = gradient_.blocks[index];
    const Matrix& in = trunk.layer(index);
    for (int pack = 0; pack < packs_; ++pack) {
      const Floats total =
          sum_over_locs([&](int row) DIPLO_LAMBDA { return load(active_[row][pack]); });
      store(total_[0][pack], total);
      gradient.bias[0][pack] += total;
    }
    add_outer_products(
        kLocs, [&](int row) DIPLO_LAMBDA { return in.floats(row); },
        [&](int row) DIPLO_LAMBDA { return active_[row]; }, gradient.mix);
    add_outer_product(trunk.mean(index), total_[0], gradient.board);
    multiply_row(total_[0], turned_boards_[index], nullptr, mean_[0]);
    multiply<kRowTile>(
        kLocs, [&](int row) DIPLO_LAMBDA { return active_.floats(row); }, turned_mixes_[index],
        [](int, int) DIPLO_LAMBDA { return zeros(); },
        [&](int row, int pack, const Floats& sum) DIPLO_LAMBDA {
          if (pack < packs_) {
            nodes_[row][pack] += sum + (1.f / kLocs) * load(mean_[0][pack]);
          } else {
            store(around_[row][pack - packs_], geography_.neighbour_share[row] * sum);
          }
        });
    for (int pack = 0; pack < packs_; ++pack) {
      neighbours_.sum(around_, pack,
                      [&](int row, const Floats& sum) DIPLO_LAMBDA { nodes_[row][pack] += sum; });
    }
  }

  void through_embedding(const View& view) {
    for (int pack = 0; pack < packs_; ++pack) {
      Floats total = zeros(), of_planes[kSpreadPlanes];
      DIPLO_UNROLL for (int plane = 0; plane < kSpreadPlanes; ++plane) of_planes[plane] = zeros();
      for (int row = 0; row < kLocs; ++row) {
        const Floats slopes = load(nodes_[row][pack]);
        total += slopes;
        gradient_.locs[row][pack] += slopes;
        gradient_.plane_sums[view.standing[row]][pack] += slopes;
        gradient_.plane_sums[kLowSums + view.setting[row]][pack] += slopes;
        DIPLO_UNROLL for (int plane = 0; plane < kSpreadPlanes; ++plane) {
          of_planes[plane] += floats_of(view.spread[plane])[row] * slopes;
        }
      }
      DIPLO_UNROLL for (int plane = 0; plane < kSpreadPlanes; ++plane) {
        gradient_.planes[kFirstSpreadPlane + plane][pack] += of_planes[plane];
      }
      store(total_[0][pack], total);
    }
    add_outer_product(&view.scalars, total_[0], gradient_.scalars);
  }

  const Geography& geography_;
  const Weights& weights_;
  const Forward& forward_;
  Weights& gradient_;
  const int packs_;
  const Neighbours neighbours_;
  ForecastBackward forecast_;
  const Matrix turned_roles_, turned_summary_;
  std::vector<Matrix> turned_mixes_, turned_boards_, turned_outs_;
  // The slopes of what has these names on the way there.
  Matrix projections_, nodes_, active_, around_, summary_, pooled_, total_, mean_;
  ByPower<bool> has_logits_{}, has_surprises_{};
};

}  // namespace
}  // namespace diplo::kernel
