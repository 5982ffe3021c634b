// NumPy arrays made from positions.
#pragma once

#include "bindings/bindings.h"

namespace diplo {

using Shape = std::vector<py::ssize_t>;

// The inputs of the native signature, filled a board at a time.
class ModelInputs {
 public:
  ModelInputs(const Variant& variant, py::ssize_t nb_boards);
  // `shown` is the game's position, with any trapped units that another engine's record has.
  void add(const Game& game, const Position& shown, const PlayedPhase* last_movement);
  py::dict finish() const;

 private:
  const Variant& variant_;
  py::ssize_t row_ = 0;
  py::array_t<uint8_t> board_state_, prev_orders_state_;
  py::array_t<int32_t> phase_, builds_due_, candidate_counts_;
  std::vector<OrderId> candidates_;  // of all the boards, end to end
};

// Throws InputError unless there is a logit for each of the game's candidates.
void check_logits(const Game& game, const InputArray<float>& logits);

constexpr int kTallyRows = 3;
// Writes kTallyRows by kNumPowers numbers.
void write_tally(const Tally& tally, double* out);

}  // namespace diplo
