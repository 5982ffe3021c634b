// Constant tables of the map. They are made in geography.py, which says what each holds.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "matrix.h"

namespace diplo::kernel {

constexpr int kLocs = 81, kPowers = 7, kOrderKinds = 20;
constexpr int kLocPacks = packs_for(kLocs);

// As long as whole packs, so that a loop over it has no remainder.
template <typename T>
using ByLoc = std::array<T, kPack * kLocPacks>;
template <typename T>
using ByPower = std::array<T, kPowers>;
using PowerMask = uint8_t;

// The kinds of `order_table` that the network tells apart.
enum Verb { kHold = 0, kMoveVia = 2, kSupportHold, kSupportMove, kConvoy, kBuild = 8 };

struct alignas(16) Order {
  Verb verb() const { return static_cast<Verb>(kind / 2); }
  int is_fleet() const { return kind % 2; }

  uint8_t kind;
  uint8_t unit, target, destination;  // rows
  uint8_t origin, end, aim, helped;   // provinces
  uint16_t own_action, action;
  bool is_help, has_unit;
  // These two depend on the board, which sets them.
  uint8_t viewer;    // the power in whose view it is scored
  uint8_t crossing;  // a bit for a move by convoy that no later own fleet can carry, or one can
};

struct Geography {
  ByLoc<uint8_t> is_province{}, is_center{};
  ByLoc<PowerMask> homes{};
  // Each [kLocs, kLocPacks]: what a unit or a centre in one row spreads over the others.
  Matrix army_steps, fleet_steps, army_nearness, fleet_nearness, nearness;
  std::array<std::vector<uint8_t>, kLocs> neighbours;  // Borders go both ways.
  ByLoc<float> neighbour_share{};                      // 1 over their number
  // For an army and a fleet in each province: those that it borders on, and its own.
  std::array<std::array<std::vector<uint8_t>, kLocs>, 2> reach;
  int most_links = 0;  // the sum of those lists' lengths, with the worst unit in each province
  std::vector<Order> orders;  // by id
  int nb_actions = 0;
};

}  // namespace diplo::kernel
