// An id and a text for every order that can ever be legal on a map.
//
// On the standard board the first 13,042 ids are DipNet's. After them come the orders that it has
// no id for: convoys over five or more fleets, and supports that name the coast of a destination.
#pragma once

#include <optional>

#include "rules/map.h"
#include "rules/order.h"

namespace diplo {

using OrderId = uint16_t;
constexpr OrderId kPaddingId = 0;
constexpr OrderId kWaiveId = 11;  // Those before it are DipNet's markers, and no orders.

std::string order_text(const Map& map, Order order);

class Vocabulary {
 public:
  explicit Vocabulary(const Map& map);
  Vocabulary(const Vocabulary&) = delete;

  int size() const { return static_cast<int>(orders_.size()); }
  Order order(OrderId id) const { return orders_[id]; }
  std::string_view text(OrderId id) const { return texts_[id].view(); }

  // kPaddingId for an order that is never legal.
  OrderId id(Order order) const { return slots_[find_slot(order)].id; }
  // Only the exact spelling is found.
  std::optional<Order> find(std::string_view text) const;

 private:
  // Hash tables with open addressing: a look-up runs for every legal order of every phase.
  struct Slot {
    Order order;
    OrderId id;
  };
  static constexpr int kSlotBits = 16;

  uint32_t find_slot(Order order) const {
    uint32_t index = order.bits() * 0x9e3779b1u >> (32 - kSlotBits);
    while (slots_[index].id != kPaddingId && !(slots_[index].order == order)) {
      index = (index + 1) % (1 << kSlotBits);
    }
    return index;
  }
  // A text in half a cache line, so that it is copied and compared in one step.
  struct alignas(32) Text {
    explicit Text(std::string_view text);
    std::string_view view() const { return {letters.data(), length}; }
    uint32_t hash() const;

    std::array<char, 31> letters{};
    uint8_t length;
  };

  uint32_t find_text_slot(const Text& text) const;
  void add_block(const Map& map, const std::vector<Order>& block);

  std::vector<Order> orders_;
  std::vector<Text> texts_;
  std::vector<Slot> slots_;
  std::vector<OrderId> ids_by_text_;
};

}  // namespace diplo
