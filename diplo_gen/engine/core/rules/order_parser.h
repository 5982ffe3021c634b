// Reads orders as people and other tools write them.
#pragma once

#include <map>

#include "rules/order.h"
#include "rules/position.h"

namespace diplo {

// An order as its text gives it, before the board is looked at.
struct WrittenOrder {
  Order order;  // a unit whose type was left out is an army here
  bool has_unit_type = true;
  bool has_target_type = true;
};

class OrderParser {
 public:
  static constexpr size_t kLongestOrder = 200;  // bytes

  explicit OrderParser(const Map& map);

  // Throws InputError, naming the text and the word at fault, if it is no order.
  WrittenOrder parse(std::string_view text) const;

 private:
  const Map& map_;
  std::map<std::string, LocSet> places_;  // by their words, joined with single spaces
};

// Fills in and corrects what the board makes plain: unit types, coasts, a missing VIA.
// The result need not be legal.
Order complete_order(const Map& map, const Position& position, const WrittenOrder& written);

}  // namespace diplo
