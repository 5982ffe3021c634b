// The tensors of a request, and one of its boards as the network reads it.
#pragma once

#include <cstdint>
#include <vector>

#include "geography.h"

namespace diplo::kernel {

constexpr int kBoardColumns = 35, kPrevOrdersColumns = 40, kPhaseColumns = 3;

// Its shapes have been checked, and its numbers have not. docs/models.md says what each one is.
struct Request {
  int nb_boards = 0;
  const uint8_t *board_state = nullptr, *prev_orders_state = nullptr;
  const int32_t *phase = nullptr, *builds_due = nullptr;

  int most_candidates = 0;
  const int32_t *candidates = nullptr, *candidate_counts = nullptr;  // null for a joint network

  int most_options = 0, most_steps = 0, nb_sets = 0;
  const int16_t* options = nullptr;  // null if only the candidates' logits are wanted
  const int8_t* option_provinces = nullptr;
  const int32_t* step_counts = nullptr;
  const int16_t *step_starts = nullptr, *step_sizes = nullptr;

  int most_orders() const { return candidates ? most_candidates : most_options; }
  // Where a power's steps begin in an array of [boards, sets, powers, steps].
  ptrdiff_t first_step(int board, int set, int power) const {
    return ((static_cast<ptrdiff_t>(board) * nb_sets + set) * kPowers + power) * most_steps;
  }
};

// A few rows of the board.
class Rows {
 public:
  void add_if(bool condition, int row) {
    rows_[size_] = static_cast<uint8_t>(row);
    size_ += condition;
  }
  int size() const { return size_; }
  int operator[](int index) const { return rows_[index]; }
  const uint8_t* begin() const { return rows_.data(); }
  const uint8_t* end() const { return begin() + size_; }

 private:
  ByLoc<uint8_t> rows_{};
  int size_ = 0;
};

struct Intent {
  Verb verb;
  int aim;
};

// What is the same in every view, with the powers that it is true of as masks.
struct Position {
  ByLoc<PowerMask> unit_owner, dislodged_owner, center_owner;
  ByLoc<PowerMask> issuer, destination_holder;  // of the last movement phase's orders
  ByLoc<uint8_t> is_army, is_fleet, is_sea, is_neutral, has_moved, has_supported;
  Rows units, centers;  // provinces only
  ByPower<int> nb_units, nb_centers, builds_due;
  PowerMask living;
  int season, phase_type, year;

  bool is_alive(int power) const { return living >> power & 1; }
  bool is_movement() const { return phase_type == 0; }
  // To the outlook, help for another power is a hold, and so is an order of another type of phase.
  Intent intent_of(const Order& order) const {
    const bool is_own = unit_owner[order.helped] == unit_owner[order.origin];
    if (!is_own || order.verb() > kConvoy) return {kHold, order.origin};
    return {order.verb(), order.aim};
  }
};

struct Step {
  int start, size;  // among the options
};

// It copies all that it checks, so a request that changes meanwhile cannot lead a pass astray.
class Board {
 public:
  Board(const Geography& geography, const Request& request);

  // Throws std::invalid_argument, naming the input, for numbers that describe no board.
  void read(int board);

  Position position{};
  std::vector<Order> orders;          // the candidates if the request has any, or else the options
  ByPower<ByLoc<bool>> is_named{};    // by an order that is scored in the power's view
  std::vector<int> option_orders;     // by option: its place in `orders`
  std::vector<int> option_provinces;  // by option; -1 for none
  ByPower<std::vector<Step>> steps;

 private:
  void read_position();
  int read_steps();  // Returns the number of options.
  template <typename Id>
  void read_orders(const char* input, const Id* ids, int count);
  void read_options(int count);
  void find_crossings();
  [[noreturn]] void refuse(const char* input, const char* fault) const;

  const Geography& geography_;
  const Request& request_;
  ptrdiff_t board_ = 0;
  ByLoc<uint8_t> viewers_{};  // the power that gives orders in each row
  std::vector<int> candidate_ids_, places_by_id_;
  std::vector<uint8_t> is_carried_;  // by action
};

}  // namespace diplo::kernel
