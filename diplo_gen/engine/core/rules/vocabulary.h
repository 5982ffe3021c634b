// An id and a text for every order that can ever be legal on a map.
//
// On the standard board the first 13,042 ids are DipNet's. After them come the orders that it has
// no id for: convoys over five or more fleets, and supports that name the coast of a destination.
#pragma once

#include <optional>

#include "rules/map.h"
#include "rules/order.h"
#include "rules/perfect_hash.h"

namespace diplo {

using OrderId = uint16_t;
constexpr OrderId kPaddingId = 0;
constexpr OrderId kWaiveId = 11;  // Those before it are DipNet's markers, and no orders.

std::string order_text(const Map& map, Order order);

// A text in half a cache line, so that it is copied in one step.
struct alignas(32) OrderText {
  explicit OrderText(std::string_view text);
  std::string_view view() const { return {letters.data(), length}; }

  std::array<char, 31> letters{};
  uint8_t length;
};

class Vocabulary {
 public:
  explicit Vocabulary(const Map& map);
  Vocabulary(const Vocabulary&) = delete;

  int size() const { return static_cast<int>(orders_.size()); }
  Order order(OrderId id) const { return orders_[id]; }
  std::string_view text(OrderId id) const { return texts_[id].view(); }

  // kPaddingId for an order that is never legal.
  OrderId id(Order order) const {
    const OrderId found = id_of_legal(order);
    return orders_[found] == order ? found : kPaddingId;
  }
  // These run for every legal order of every phase, and check nothing.
  OrderId id_of_legal(Order order) const { return ids_.at(order.bits()); }
  const OrderText& text_of_legal(Order order) const { return texts_[id_of_legal(order)]; }
  // Only the exact spelling is found.
  std::optional<Order> find(std::string_view text) const;

 private:
  const Map& map_;
  std::vector<Order> orders_;
  std::vector<OrderText> texts_;
  PerfectHash ids_;
};

}  // namespace diplo
