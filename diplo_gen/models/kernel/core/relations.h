// How an order fits those that its power has already given. See network/relations.py.
#pragma once

#include "geography.h"

namespace diplo::kernel {

constexpr int kRelations = 11, kCrossings = 2;

// A bit for each relation that holds, in the order of their gains, and then the crossings.
using RelationMask = uint16_t;

// One power's orders so far in one set.
class EarlierOrders {
 public:
  // `province` is that of the option, or -1.
  void add(const Order& order, int province) {
    is_closed_[province + 1] = province >= 0;
    if (!order.has_unit) return;
    const auto own_action = static_cast<uint16_t>(order.own_action + 1);
    const auto action = static_cast<uint16_t>(order.action + 1);
    actions_[order.origin].given = own_action;
    is_end_[order.end] = true;
    if (order.is_help) actions_[order.helped].planned = action;
    if (order.verb() == kConvoy) actions_[order.helped].convoyed = action;
    if (order.verb() == kMoveVia) actions_[order.origin].crossing = own_action;
    if (order.verb() == kBuild) has_built_[order.is_fleet()] = true;
  }

  bool has_closed(int province) const { return is_closed_[province + 1]; }

  RelationMask relations_of(const Order& order) const {
    const int own_action = order.own_action + 1, action = order.action + 1;
    const Actions& own = actions_[order.origin];
    int mask = (own.planned == own_action) << 4 | is_end_[order.end] << 8;
    if (order.is_help) {
      const Actions& helped = actions_[order.helped];
      mask |= (helped.given != 0) | (helped.given == action) << 1;
      mask |= (helped.planned != 0) << 2 | (helped.planned == action) << 3;
      const int of_convoy = (helped.crossing == action) << 5 | (helped.convoyed == action) << 6;
      return static_cast<RelationMask>(mask | (order.verb() == kConvoy ? of_convoy : 0));
    }
    mask |= ((order.verb() == kMoveVia) & (own.convoyed == own_action)) << 7;
    mask |= ((order.end != order.origin) & (actions_[order.end].given != 0)) << 9;
    mask |= (order.verb() == kBuild && has_built_[order.is_fleet()]) << 10;
    return static_cast<RelationMask>(order.has_unit ? mask | order.crossing << kRelations : 0);
  }

 private:
  // What has been said of the unit in a province: an action plus one, or 0 for nothing.
  struct Actions {
    uint16_t given;     // by its own order
    uint16_t planned;   // by a support or a convoy
    uint16_t convoyed;  // by a convoy
    uint16_t crossing;  // by its own move by convoy
  };

  std::array<Actions, kLocs> actions_{};
  ByLoc<bool> is_end_{}, is_closed_{};
  bool has_built_[2] = {};
};

}  // namespace diplo::kernel
