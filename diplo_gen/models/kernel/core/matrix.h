// Floats in memory, laid out for vector instructions of any length up to sixteen.
#pragma once

#include <cstddef>
#include <vector>

namespace diplo::kernel {

constexpr int kPack = 16;

struct alignas(64) Pack {
  float at[kPack];
};

constexpr int packs_for(int nb_floats) { return (nb_floats + kPack - 1) / kPack; }

inline float* floats_of(Pack* packs) { return reinterpret_cast<float*>(packs); }
inline const float* floats_of(const Pack* packs) { return reinterpret_cast<const float*>(packs); }

// Each row is whole packs. It starts as zeros, and padding that stays zero changes no sum.
class Matrix {
 public:
  Matrix() = default;
  Matrix(int nb_rows, int nb_packs)
      : nb_rows_(nb_rows), nb_packs_(nb_packs), packs_(static_cast<size_t>(nb_rows) * nb_packs) {}

  int nb_rows() const { return nb_rows_; }
  int nb_packs() const { return static_cast<int>(nb_packs_); }
  Pack* operator[](int row) { return packs_.data() + row * nb_packs_; }
  const Pack* operator[](int row) const { return packs_.data() + row * nb_packs_; }
  float* floats(int row) { return floats_of((*this)[row]); }
  const float* floats(int row) const { return floats_of((*this)[row]); }

  Matrix transposed() const {
    Matrix turned(kPack * nb_packs(), packs_for(nb_rows_));
    for (int row = 0; row < nb_rows_; ++row) {
      for (int column = 0; column < turned.nb_rows_; ++column) {
        turned.floats(column)[row] = floats(row)[column];
      }
    }
    return turned;
  }

 private:
  int nb_rows_ = 0;
  ptrdiff_t nb_packs_ = 0;
  std::vector<Pack> packs_;
};

}  // namespace diplo::kernel
