// The legal orders of a position: one flat list, which is also a model's list of candidates.
#pragma once

#include "rules/order.h"
#include "rules/position.h"

namespace diplo {

struct OrderSpan {
  const Order* first;
  const Order* last;
  const Order* begin() const { return first; }
  const Order* end() const { return last; }
  int size() const { return static_cast<int>(last - first); }
};

class LegalOrders {
 public:
  // Replaces the list. Provinces come in row order; WAIVE comes once, last, if anyone can build.
  void list(const Map& map, const Position& position);

  OrderSpan all() const { return {orders_.data(), orders_.data() + size_}; }
  // The province must be orderable for some power. WAIVE belongs to no province.
  OrderSpan at(Loc province) const {
    return {orders_.data() + starts_[province], orders_.data() + ends_[province]};
  }
  LocSet orderable(Power power) const { return orderable_[power]; }
  // Those that are orderable for any power.
  LocSet listed() const { return listed_; }
  // The power for which a listed province is orderable.
  Power giver(Loc province) const { return givers_[province]; }
  // Builds that the power can make, or removals due if negative.
  int due(Power power) const { return due_[power]; }
  // The order's index in all(), or -1 if the power may not give it.
  int find(const Map& map, Power power, Order order) const;
  bool allows(const Map& map, Power power, Order order) const {
    return find(map, power, order) >= 0;
  }

  // The list as users know it: a fleet on a named coast is listed under the coast and under the
  // province, and WAIVE under every place where something can be built.
  template <typename Visit>
  void for_each_listed(const Map& map, Loc loc, Visit visit) const {
    const Loc province = map.province[loc];
    if (!listed_.has(province)) return;
    const OrderSpan orders = at(province);
    for (const Order order : orders) {
      if (loc == province || loc == loc_of(order.unit)) visit(order);
    }
    if (orders.first->kind == OrderKind::kBuild) visit(Order::waive());
  }

 private:
  void list_movement(const Map& map, const Position& position);
  void list_retreats(const Map& map, const Position& position);
  void list_adjustments(const Map& map, const Position& position);
  // Where to write the province's orders, with room for `most` of them.
  Order* open(Loc province, int most);
  void close(Loc province, const Order* end);

  std::vector<Order> orders_;  // grows, and never shrinks; `size_` of them count
  int size_ = 0;
  ByLoc<int> starts_, ends_;
  ByLoc<Power> givers_;
  LocSet listed_{};
  ByPower<LocSet> orderable_{};
  ByPower<int> due_{};
};

}  // namespace diplo
