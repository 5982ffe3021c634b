// A power's orders as a sequence of steps, each of which picks one of its options.
//
// Outside winter there is a step for each unit, in row order, and its options are that unit's
// orders. In winter there is a step for each build or removal that is due. They all have the same
// options, WAIVE last among builds, and an option closes once its province has an order.
#pragma once

#include <cstdlib>

#include "rules/game.h"

namespace diplo {

inline int count_steps(const Game& game, Power power) {
  const LegalOrders& legal = game.legal_orders();
  return legal.due(power) ? std::abs(legal.due(power)) : legal.orderable(power).size();
}

// Calls visit(order) for each, as an element of game.legal_orders().all().
template <typename Visit>
void for_each_winter_option(const Game& game, Power power, Visit visit) {
  const LegalOrders& legal = game.legal_orders();
  for (const Loc province : legal.orderable(power)) {
    for (const Order& order : legal.at(province)) visit(order);
  }
  if (legal.due(power) > 0) visit(legal.all().last[-1]);
}

// The options and steps of many boards, end to end.
class StepLists {
 public:
  struct Step {
    int16_t start, size;  // among the board's options
  };

  explicit StepLists(const Variant& variant) : variant_(variant) {}

  // From the legal orders.
  void add(const Game& game);
  // From a row of a batch: its candidates, the power that may give each, and the builds due.
  // Throws InputError for an id that is no order.
  void add(const int32_t* candidates, const int8_t* powers, int count, const int32_t* builds_due);
  // A board of which only the values are wanted.
  void add_empty();
  // Keeps the memory.
  void clear();
  // The most that any power has on any board.
  int most_steps() const;
  // Of the option at that place, given the provinces that the power has ordered. WAIVE stays open.
  bool is_open(int place, LocSet ordered) const {
    return provinces[place] < 0 || !ordered.has(static_cast<Loc>(provinces[place]));
  }
  void close(int place, LocSet& ordered) const {
    if (provinces[place] >= 0) ordered.add(static_cast<Loc>(provinces[place]));
  }

  std::vector<OrderId> options;
  std::vector<int8_t> provinces;  // by option; -1 for WAIVE
  std::vector<Step> steps;
  std::vector<int> option_counts;  // by board
  std::vector<int> step_counts;    // by board and power

 private:
  void add_option(OrderId id);
  // The options from `first` on are those of `times` more steps.
  void add_steps(size_t first, int times);
  void end_board();

  const Variant& variant_;
  size_t board_start_ = 0;
};

}  // namespace diplo
