// An order in four bytes, and what became of it.
#pragma once

#include <cstring>

#include "rules/basics.h"

namespace diplo {

enum class OrderKind : uint8_t {
  kHold,
  kMove,
  kMoveVia,
  kSupportHold,
  kSupportMove,
  kConvoy,
  kRetreat,
  kDisband,
  kBuild,
  kWaive,
};

struct Order {
  OrderKind kind;
  Spot unit;
  Spot target;  // the unit that is supported or convoyed
  Loc to;       // where the unit, or the target, is going

  static Order hold(Spot unit) { return {OrderKind::kHold, unit, kNoSpot, kNoLoc}; }
  static Order move(Spot unit, Loc to) { return {OrderKind::kMove, unit, kNoSpot, to}; }
  static Order move_via(Spot unit, Loc to) { return {OrderKind::kMoveVia, unit, kNoSpot, to}; }
  static Order support(Spot unit, Spot target) {
    return {OrderKind::kSupportHold, unit, target, kNoLoc};
  }
  static Order support(Spot unit, Spot target, Loc to) {
    return {OrderKind::kSupportMove, unit, target, to};
  }
  static Order convoy(Spot unit, Spot army, Loc to) { return {OrderKind::kConvoy, unit, army, to}; }
  static Order retreat(Spot unit, Loc to) { return {OrderKind::kRetreat, unit, kNoSpot, to}; }
  static Order disband(Spot unit) { return {OrderKind::kDisband, unit, kNoSpot, kNoLoc}; }
  static Order build(Spot unit) { return {OrderKind::kBuild, unit, kNoSpot, kNoLoc}; }
  static Order waive() { return {OrderKind::kWaive, kNoSpot, kNoSpot, kNoLoc}; }

  bool is_move() const { return kind == OrderKind::kMove || kind == OrderKind::kMoveVia; }
  bool is_support() const {
    return kind == OrderKind::kSupportHold || kind == OrderKind::kSupportMove;
  }

  uint32_t bits() const {
    uint32_t packed;
    std::memcpy(&packed, this, sizeof packed);
    return packed;
  }
  bool operator==(Order other) const { return bits() == other.bits(); }
};

struct PowerOrder {
  Order order;
  Power power;
  bool executed = true;  // false for a waive, and for a build or removal that was not due
};

// Result labels, as bits in the order in which they are listed. None at all means success.
enum Label : uint8_t {
  kNoConvoy = 1 << 0,
  kVoid = 1 << 1,
  kBounce = 1 << 2,
  kCut = 1 << 3,
  kDisrupted = 1 << 4,
  kDislodged = 1 << 5,
  kDisband = 1 << 6,
  kAdjusted = 1 << 7,
};
constexpr std::array<std::string_view, 8> kLabelNames = {"no convoy", "void",      "bounce",  "cut",
                                                         "disrupted", "dislodged", "disband", ""};

struct UnitResult {
  Spot unit;
  uint8_t labels;

  template <typename Visit>
  void for_each_label(Visit visit) const {
    for (unsigned rest = labels; rest; rest &= rest - 1) visit(kLabelNames[__builtin_ctz(rest)]);
  }
};

}  // namespace diplo
