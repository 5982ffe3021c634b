// Random draws that are a function of their key, so that there is no generator state to save.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

#include "rules/loc_set.h"

namespace diplo {

// The output function of SplitMix64.
constexpr uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

class Random {
 public:
  Random(std::initializer_list<uint64_t> key) {
    for (const uint64_t part : key) state_ = scramble(state_ + kIncrement) ^ part;
    state_ = scramble(state_ + kIncrement);
  }

  uint64_t next() { return scramble(state_ += kIncrement); }
  // Uniform in [0, 1).
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  // The same in the 24 bits that a float holds, so that it is never rounded up to 1.
  float short_fraction() { return static_cast<float>(next() >> 40) * 0x1p-24f; }
  // Uniform in [0, count).
  int below(int count) {
    return static_cast<int>((static_cast<unsigned __int128>(next()) * count) >> 64);
  }

  // std::shuffle differs between standard libraries; a seed must give one game everywhere.
  template <typename Visit>
  void for_each_shuffled(LocSet set, Visit visit) {
    ByLoc<Loc> locs;
    int count = 0;
    for (const Loc loc : set) locs[count++] = loc;
    for (int last = count - 1; last > 0; --last) std::swap(locs[last], locs[below(last + 1)]);
    for (int index = 0; index < count; ++index) visit(locs[index]);
  }

 private:
  static constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;
  uint64_t state_ = 0;
};

}  // namespace diplo
