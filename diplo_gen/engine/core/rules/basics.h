// The small value types that the whole core is written in.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace diplo {

// A province or a named coast: its row in the feature arrays. A province is the Loc of its name.
using Loc = uint8_t;
constexpr int kMaxLocs = 96;
constexpr Loc kNoLoc = kMaxLocs - 1;

// A unit type at a location: an army in Spain, a fleet on its north coast.
using Spot = uint8_t;
constexpr int kMaxSpots = 2 * kMaxLocs;
constexpr Spot spot_of(Loc loc, bool is_fleet) { return static_cast<Spot>(2 * loc + is_fleet); }
constexpr Spot army_at(Loc loc) { return spot_of(loc, false); }
constexpr Spot fleet_at(Loc loc) { return spot_of(loc, true); }
constexpr Loc loc_of(Spot spot) { return spot / 2; }
constexpr bool is_fleet(Spot spot) { return spot % 2; }
constexpr Spot kNoSpot = army_at(kNoLoc);

// Every map has seven slots for powers, and masks those that it does not use.
using Power = uint8_t;
constexpr int kNumPowers = 7;
constexpr Power kNobody = kNumPowers;

using PowerMask = uint8_t;
constexpr PowerMask mask_of(Power power) { return static_cast<PowerMask>(1 << power); }

template <typename T>
using ByLoc = std::array<T, kMaxLocs>;
// Hundreds of games take turns, so each one's memory is cold when its turn comes.
template <typename T>
void prefetch(const T* first, size_t count = 1) {
  constexpr size_t kLine = 64;
  for (size_t at = 0; at < count * sizeof(T); at += kLine)
    __builtin_prefetch(reinterpret_cast<const char*>(first) + at);
}

template <typename T>
using BySpot = std::array<T, kMaxSpots>;
template <typename T>
using ByPower = std::array<T, kNumPowers>;

// The caller's input is at fault. Whatever throws this has changed nothing.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A user's text as it appears in an error: quoted, on one line, and not too long.
inline std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string shown(text.substr(0, kLongest));
  for (char& letter : shown) {
    if (static_cast<unsigned char>(letter) < ' ') letter = ' ';
  }
  return "'" + shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace diplo
