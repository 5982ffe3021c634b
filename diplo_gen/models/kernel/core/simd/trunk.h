// From one view to the channels of each location, and to the value. See network/network.py.
#pragma once

#include "simd/neighbours.h"
#include "simd/outlook.h"
#include "simd/views.h"

namespace diplo::kernel {
namespace {

constexpr float kValueScale = 3;

class Trunk {
 public:
  // Only the way back needs every block's layer. Without it two take turns, and stay in the cache.
  Trunk(const Network& network, bool keeps_layers)
      : geography_(network.geography),
        weights_(network.weights),
        packs_(weights_.sizes.packs()),
        neighbours_(geography_, 2 * packs_),
        layers_(keeps_layers ? weights_.sizes.all_blocks() + 1 : 2,
                Matrix(Neighbours::kRows, 2 * packs_)),
        hidden_(weights_.sizes.outlook_blocks, Matrix(kLocs, packs_)),
        means_(weights_.sizes.all_blocks(), packs_),
        shift_(1, packs_),
        pooled_(1, 2 * packs_ + 1),
        summary_(1, 4 * packs_) {}

  // As far as the forecast.
  void begin(const View& view) {
    embed(view);
    for (int block = 0; block < weights_.sizes.blocks; ++block) run_block(block);
  }

  // Returns the value.
  float finish(const View& view, const Outlook& outlook) {
    const Sizes sizes = weights_.sizes;
    for (int block = sizes.blocks; block < sizes.all_blocks(); ++block) run_block(block, outlook);
    return find_value(view);
  }

  // What goes into a block, by location: its own channels, and then the mean of its neighbours'.
  const Matrix& layer(int block) const { return layers_[block % layers_.size()]; }
  const Matrix& nodes() const { return layer(weights_.sizes.all_blocks()); }
  // Only a block that reads the outlook has one.
  const Matrix& hidden(int block) const { return hidden_[block - weights_.sizes.blocks]; }
  const Pack* mean(int block) const { return means_[block]; }
  const Pack* pooled() const { return pooled_[0]; }
  const Pack* summary() const { return summary_[0]; }

 private:
  void embed(const View& view) {
    multiply_row(&view.scalars, weights_.scalars, nullptr, shift_[0]);
    Matrix& nodes = layers_[0];
    for (int pack = 0; pack < packs_; ++pack) {
      const Floats shift = load(shift_[0][pack]);
      Floats factors[kSpreadPlanes];
      DIPLO_UNROLL for (int plane = 0; plane < kSpreadPlanes; ++plane) {
        factors[plane] = load(weights_.planes[kFirstSpreadPlane + plane][pack]);
      }
      for (int row = 0; row < kLocs; ++row) {
        Floats sum = (load(weights_.locs[row][pack]) + shift) +
                     (load(weights_.plane_sums[view.standing[row]][pack]) +
                      load(weights_.plane_sums[kLowSums + view.setting[row]][pack]));
        DIPLO_UNROLL for (int plane = 0; plane < kSpreadPlanes; ++plane) {
          sum += floats_of(view.spread[plane])[row] * factors[plane];
        }
        store(nodes[row][pack], sum);
      }
    }
  }

  // Finds what a block reads besides a location's own channels, and returns its layer.
  const Matrix& look_around(int index) {
    const Weights::Block& block = weights_.blocks[index];
    Matrix& in = layers_[index % layers_.size()];
    find_mean(in, means_[index]);
    multiply_row(means_[index], block.board, block.bias[0], shift_[0]);
    for (int pack = 0; pack < packs_; ++pack) {
      neighbours_.sum(in, pack, [&](int row, const Floats& sum) DIPLO_LAMBDA {
        store(in[row][packs_ + pack], geography_.neighbour_share[row] * sum);
      });
    }
    return in;
  }

  void run_block(int index) {
    const Matrix& in = look_around(index);
    Matrix& out = layers_[(index + 1) % layers_.size()];
    multiply<kRowTile>(
        kLocs, [&](int row) DIPLO_LAMBDA { return in.floats(row); }, weights_.blocks[index].mix,
        [&](int, int pack) DIPLO_LAMBDA { return load(shift_[0][pack]); },
        [&](int row, int pack, const Floats& sum)
            DIPLO_LAMBDA { store(out[row][pack], load(in[row][pack]) + relu(sum)); });
  }

  void run_block(int index, const Outlook& outlook) {
    const Weights::Block& block = weights_.blocks[index];
    const Matrix& in = look_around(index);
    Matrix& out = layers_[(index + 1) % layers_.size()];
    Matrix& hidden = hidden_[index - weights_.sizes.blocks];
    multiply<kRowTile>(
        kLocs, [&](int row) DIPLO_LAMBDA { return OutlookRow{&outlook, row}; }, block.planes,
        [&](int, int pack) DIPLO_LAMBDA { return load(shift_[0][pack]); },
        [&](int row, int pack, const Floats& sum) DIPLO_LAMBDA { store(hidden[row][pack], sum); });
    multiply<kRowTile>(
        kLocs, [&](int row) DIPLO_LAMBDA { return in.floats(row); }, block.mix,
        [&](int row, int pack) DIPLO_LAMBDA { return load(hidden[row][pack]); },
        [&](int row, int pack, const Floats& sum)
            DIPLO_LAMBDA { store(hidden[row][pack], relu(sum)); });
    multiply<kRowTile>(
        kLocs, [&](int row) DIPLO_LAMBDA { return hidden.floats(row); }, block.out,
        [&](int row, int pack) DIPLO_LAMBDA { return load(in[row][pack]); },
        [&](int row, int pack, const Floats& sum) DIPLO_LAMBDA { store(out[row][pack], sum); });
  }

  float find_value(const View& view) {
    const Matrix& last = nodes();
    Pack* pooled = pooled_[0];
    find_mean(last, pooled);
    for (int pack = 0; pack < packs_; ++pack) {
      store(pooled[packs_ + pack], sum_over_locs([&](int row) DIPLO_LAMBDA {
              return view.possessions[row] * load(last[row][pack]);
            }));
    }
    pooled[2 * packs_] = view.scalars;
    Pack* summary = summary_[0];
    multiply_row(pooled, weights_.summary, weights_.summary_bias[0], summary);
    Pack terms{};
    for (int pack = 0; pack < 4 * packs_; ++pack) {
      store(summary[pack], relu(load(summary[pack])));
      terms += load(summary[pack]) * load(weights_.value[0][pack]);
    }
    float value = 0;
    for (const float term : terms.at) value += term;
    return kValueScale * value;
  }

  void find_mean(const Matrix& nodes, Pack* mean) const {
    for (int pack = 0; pack < packs_; ++pack) {
      const Floats sum =
          sum_over_locs([&](int row) DIPLO_LAMBDA { return load(nodes[row][pack]); });
      store(mean[pack], (1.f / kLocs) * sum);
    }
  }

  const Geography& geography_;
  const Weights& weights_;
  const int packs_;
  const Neighbours neighbours_;
  std::vector<Matrix> layers_, hidden_;
  Matrix means_, shift_, pooled_, summary_;
};

}  // namespace
}  // namespace diplo::kernel
