// NumPy arrays made from positions.
#pragma once

#include "bindings/large_arrays.h"
#include "record/steps.h"

namespace diplo {

// The inputs that describe a position, which both signatures have. Rows are set in any order.
class BoardInputs {
 public:
  BoardInputs(const Map& map, py::ssize_t nb_boards);

  // `shown` is the game's position, with any trapped units that another engine's record has.
  void set(py::ssize_t row, const Game& game, const Position& shown,
           const PlayedPhase* last_movement);
  py::dict finish() const;

 private:
  py::array_t<uint8_t> board_state_, prev_orders_state_;
  py::array_t<int32_t> phase_, builds_due_;
};

// The inputs of sample_orders that list the options and the steps. Every row must be set, in any
// order. As with BoardInputs, that needs no GIL.
class StepInputs {
 public:
  StepInputs(py::ssize_t nb_boards, int most_options, int most_steps);

  // Sets a row for each of the lists' boards.
  void set(py::ssize_t first_row, const StepLists& lists);
  void add_to(py::dict& arrays) const;

 private:
  py::array_t<int16_t> options_;
  py::array_t<int8_t> provinces_;
  py::array_t<int32_t> counts_;
  py::array_t<int16_t> starts_, sizes_;
};

// The inputs of serving_default, for games on one board.
py::dict model_inputs(const std::vector<const Game*>& games);

// Adds the inputs of sample_orders that list the options and the steps.
void add_step_arrays(const StepLists& lists, py::dict& arrays);

template <typename T>
py::array_t<T> filled(Shape shape, T value) {
  py::array_t<T> array(std::move(shape));
  std::fill_n(array.mutable_data(), array.size(), value);
  return array;
}

// Throws InputError unless there is a logit for each of the game's candidates.
void check_logits(const Game& game, const InputArray<float>& logits);

constexpr int kTallyRows = 3;
// Writes kTallyRows by kNumPowers numbers.
void write_tally(const Tally& tally, double* out);

}  // namespace diplo
