// A set of locations in two machine words. It iterates in ascending order.
#pragma once

#include "rules/basics.h"

namespace diplo {

class LocSet {
 public:
  // Left uninitialised so that tables of sets cost nothing. `LocSet{}` is the empty set.
  LocSet() = default;
  static LocSet of(Loc loc) { return LocSet(Bits{1} << loc); }

  bool has(Loc loc) const { return (bits_ >> loc) & 1; }
  bool empty() const { return bits_ == 0; }
  explicit operator bool() const { return bits_ != 0; }
  void add(Loc loc) { *this |= of(loc); }
  void remove(Loc loc) { *this -= of(loc); }
  LocSet without(Loc loc) const { return *this - of(loc); }

  // Sets are mostly tiny, and baseline x86-64 has no instruction that counts bits.
  int size() const {
    int count = 0;
    for (Bits rest = bits_; rest; rest &= rest - 1) ++count;
    return count;
  }

  // The set must not be empty.
  Loc first() const {
    const auto low = static_cast<uint64_t>(bits_);
    const auto high = static_cast<uint64_t>(bits_ >> 64);
    return static_cast<Loc>(__builtin_ctzll(low ? low : high) + (low ? 0 : 64));
  }

  LocSet operator|(LocSet other) const { return LocSet(bits_ | other.bits_); }
  LocSet operator&(LocSet other) const { return LocSet(bits_ & other.bits_); }
  LocSet operator-(LocSet other) const { return LocSet(bits_ & ~other.bits_); }
  LocSet& operator|=(LocSet other) { return *this = *this | other; }
  LocSet& operator&=(LocSet other) { return *this = *this & other; }
  LocSet& operator-=(LocSet other) { return *this = *this - other; }
  bool operator==(LocSet other) const { return bits_ == other.bits_; }
  bool operator!=(LocSet other) const { return bits_ != other.bits_; }

  // The set is its own iterator, so a loop runs over a copy and may change the original.
  LocSet begin() const { return *this; }
  LocSet end() const { return LocSet{}; }
  Loc operator*() const { return first(); }
  void operator++() { bits_ &= bits_ - 1; }

 private:
  using Bits = unsigned __int128;
  explicit LocSet(Bits bits) : bits_(bits) {}
  Bits bits_;
};

}  // namespace diplo
