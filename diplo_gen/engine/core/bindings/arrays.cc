#include "bindings/arrays.h"

#include "record/features.h"

namespace diplo {
namespace {

py::dict model_inputs(const std::vector<const Game*>& games) {
  if (games.empty()) throw InputError("there are no games to make inputs from");
  for (const Game* game : games) {
    if (!game || game->map().nb_locs != games[0]->map().nb_locs) {
      throw InputError("inputs are made from games on one board");
    }
  }
  ModelInputs inputs(games[0]->variant(), static_cast<py::ssize_t>(games.size()));
  for (const Game* game : games) inputs.add(*game, game->position(), game->last_movement());
  return inputs.finish();
}

py::array_t<uint8_t> board_state(const PyVariant& variant, std::string_view state) {
  py::array_t<uint8_t> array({variant.map.nb_locs, kBoardColumns});
  write_board_state(variant.map, decode_state(variant.map, state).as_written(),
                    array.mutable_data());
  return array;
}

py::array_t<uint8_t> prev_orders_state(const PyVariant& variant, std::string_view phase) {
  const PlayedPhase played = DecodedPhase(variant, phase).as_written();
  py::array_t<uint8_t> array({variant.map.nb_locs, kPrevOrdersColumns});
  write_prev_orders_state(variant.map, &played, array.mutable_data());
  return array;
}

py::array_t<double> tally(const PyVariant& variant, std::string_view state) {
  // Rewards do not depend on the phase, so a state need not name one.
  PositionBuilder builder = decode_state(variant.map, state);
  builder.set_phase("S1901R");
  py::array_t<double> array({kTallyRows, kNumPowers});
  write_tally(builder.as_written().tally(variant.map), array.mutable_data());
  return array;
}

}  // namespace

ModelInputs::ModelInputs(const Variant& variant, py::ssize_t nb_boards)
    : variant_(variant),
      board_state_(Shape{nb_boards, variant.map.nb_locs, kBoardColumns}),
      prev_orders_state_(Shape{nb_boards, variant.map.nb_locs, kPrevOrdersColumns}),
      phase_(Shape{nb_boards, kPhaseColumns}),
      builds_due_(Shape{nb_boards, kNumPowers}),
      candidate_counts_(Shape{nb_boards}) {
  // More than is usual. Pages that stay untouched cost nothing, and growing would touch more.
  candidates_.reserve(nb_boards * 800);
}

void ModelInputs::add(const Game& game, const Position& shown, const PlayedPhase* last_movement) {
  const Map& map = game.map();
  const LegalOrders& legal = game.legal_orders();
  write_board_state(map, shown, board_state_.mutable_data(row_));
  write_prev_orders_state(map, last_movement, prev_orders_state_.mutable_data(row_));
  write_phase_features(game.position().phase, phase_.mutable_data(row_));
  int32_t* due = builds_due_.mutable_data(row_);
  for (Power power = 0; power < kNumPowers; ++power) due[power] = legal.due(power);
  candidate_counts_.mutable_at(row_++) = legal.all().size();
  const OrderSpan all = legal.all();
  candidates_.resize(candidates_.size() + all.size());
  std::transform(all.begin(), all.end(), candidates_.end() - all.size(),
                 [&](Order order) { return variant_.vocabulary.id_of_legal(order); });
}

py::dict ModelInputs::finish() const {
  const int32_t* counts = candidate_counts_.data();
  // TensorFlow Serving cannot pad an empty tensor, so there is always a column.
  int32_t longest = 1;
  for (py::ssize_t row = 0; row < row_; ++row) longest = std::max(longest, counts[row]);
  py::array_t<int32_t> candidates(Shape{row_, longest});
  auto next = candidates_.begin();
  for (py::ssize_t row = 0; row < row_; next += counts[row++]) {
    int32_t* tail = std::copy_n(next, counts[row], candidates.mutable_data(row));
    std::fill_n(tail, longest - counts[row], kPaddingId);
  }
  using py::arg;
  return py::dict(arg("board_state") = board_state_, arg("prev_orders_state") = prev_orders_state_,
                  arg("phase") = phase_, arg("builds_due") = builds_due_,
                  arg("candidates") = candidates, arg("candidate_counts") = candidate_counts_);
}

void check_logits(const Game& game, const InputArray<float>& logits) {
  const int nb_candidates = game.legal_orders().all().size();
  if (logits.ndim() != 1 || logits.size() < nb_candidates) {
    throw InputError("the model gave " + std::to_string(logits.size()) + " logits for " +
                     std::to_string(nb_candidates) + " candidates");
  }
}

void write_tally(const Tally& tally, double* out) {
  for (const ByPower<int>* row : {&tally.centers, &tally.homes, &tally.held}) {
    out = std::copy(row->begin(), row->end(), out);
  }
}

void bind_arrays(py::module_& module) {
  module.def("model_inputs", &model_inputs);
  module.def("board_state", &board_state);
  module.def("prev_orders_state", &prev_orders_state);
  module.def("tally", &tally);
}

}  // namespace diplo
