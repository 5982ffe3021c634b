// Sums over each location's neighbours, from lists, which is far less work than a product.
#pragma once

#include "simd/products.h"

namespace diplo::kernel {
namespace {

// A tile of locations goes through its lists in step. They are sorted by their number of
// neighbours, so few lists need padding.
class Neighbours {
 public:
  // A matrix to sum over has so many rows. The last stays zeros, and pads the lists.
  static constexpr int kRows = kLocs + 1;

  // For matrices whose rows have `row_packs`.
  Neighbours(const Geography& geography, int row_packs) {
    const auto& lists = geography.neighbours;
    int nb_sorted = 0;
    for (size_t count = 0; nb_sorted < kLocs; ++count) {
      for (int row = 0; row < kLocs; ++row) {
        if (lists[row].size() == count) sorted_[nb_sorted++] = row;
      }
    }
    for (int first = 0; first < kLocs; first += kRowTile) {
      const size_t longest = lists[sorted_[first + kRowTile - 1]].size();
      lengths_[first / kRowTile] = static_cast<int>(longest);
      for (size_t index = 0; index < longest; ++index) {
        for (int place = 0; place < kRowTile; ++place) {
          const std::vector<uint8_t>& list = lists[sorted_[first + place]];
          offsets_.push_back((index < list.size() ? list[index] : kLocs) * row_packs * kPack);
        }
      }
    }
  }

  // Calls finish(row, sum) for each location, with the sum of that pack of its neighbours.
  template <typename Finish>
  DIPLO_INLINE void sum(const Matrix& matrix, int pack, Finish finish) const {
    const float* column = floats_of(matrix[0] + pack);
    const uint32_t* offset = offsets_.data();
    for (int first = 0; first < kLocs; first += kRowTile) {
      Floats sums[kRowTile];
      DIPLO_UNROLL for (int place = 0; place < kRowTile; ++place) sums[place] = zeros();
      for (int left = lengths_[first / kRowTile]; left > 0; --left, offset += kRowTile) {
        DIPLO_UNROLL for (int place = 0; place < kRowTile; ++place) {
          sums[place] += load(*reinterpret_cast<const Pack*>(column + offset[place]));
        }
      }
      DIPLO_UNROLL for (int place = 0; place < kRowTile; ++place) {
        finish(sorted_[first + place], sums[place]);
      }
    }
  }

 private:
  std::array<int, kLocs> sorted_{};
  std::array<int, kLocs / kRowTile> lengths_{};
  std::vector<uint32_t> offsets_;  // in floats
};

}  // namespace
}  // namespace diplo::kernel
