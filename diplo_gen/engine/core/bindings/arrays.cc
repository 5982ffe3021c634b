#include "bindings/arrays.h"

#include "record/features.h"

namespace diplo {
namespace {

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

BoardInputs::BoardInputs(const Map& map, py::ssize_t nb_boards)
    : board_state_(recycled<uint8_t>({nb_boards, map.nb_locs, kBoardColumns})),
      prev_orders_state_(recycled<uint8_t>({nb_boards, map.nb_locs, kPrevOrdersColumns})),
      phase_(Shape{nb_boards, kPhaseColumns}),
      builds_due_(Shape{nb_boards, kNumPowers}) {}

void BoardInputs::set(py::ssize_t row, const Game& game, const Position& shown,
                      const PlayedPhase* last_movement) {
  write_board_state(game.map(), shown, board_state_.mutable_data(row));
  write_prev_orders_state(game.map(), last_movement, prev_orders_state_.mutable_data(row));
  write_phase_features(game.position().phase, phase_.mutable_data(row));
  int32_t* due = builds_due_.mutable_data(row);
  for (Power power = 0; power < kNumPowers; ++power) due[power] = game.legal_orders().due(power);
}

py::dict BoardInputs::finish() const {
  using py::arg;
  return py::dict(arg("board_state") = board_state_, arg("prev_orders_state") = prev_orders_state_,
                  arg("phase") = phase_, arg("builds_due") = builds_due_);
}

py::dict model_inputs(const std::vector<const Game*>& games) {
  if (games.empty()) throw InputError("there are no games to make inputs from");
  // TensorFlow Serving cannot pad an empty tensor, so there is always a column.
  int longest = 1;
  for (const Game* game : games) {
    if (!game || game->map().nb_locs != games[0]->map().nb_locs) {
      throw InputError("inputs are made from games on one board");
    }
    longest = std::max(longest, game->legal_orders().all().size());
  }
  const auto nb_boards = static_cast<py::ssize_t>(games.size());
  const Vocabulary& vocabulary = games[0]->variant().vocabulary;
  BoardInputs boards(games[0]->map(), nb_boards);
  py::array_t<int32_t> candidates(Shape{nb_boards, longest}), counts(Shape{nb_boards});
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    const Game& game = *games[row];
    const OrderSpan all = game.legal_orders().all();
    prefetch(all.first, all.size());
    if (row + 1 < nb_boards) prefetch(games[row + 1]);
    boards.set(row, game, game.position(), game.last_movement());
    counts.mutable_data()[row] = all.size();
    int32_t* out = candidates.mutable_data(row);
    for (const Order order : all) *out++ = vocabulary.id_of_legal(order);
    std::fill_n(out, longest - all.size(), kPaddingId);
  }
  py::dict arrays = boards.finish();
  arrays["candidates"] = candidates;
  arrays["candidate_counts"] = counts;
  return arrays;
}

StepInputs::StepInputs(py::ssize_t nb_boards, int most_options, int most_steps)
    : options_(recycled<int16_t>({nb_boards, most_options})),
      provinces_(recycled<int8_t>({nb_boards, most_options})),
      counts_(Shape{nb_boards, kNumPowers}),
      starts_(recycled<int16_t>({nb_boards, kNumPowers, most_steps})),
      sizes_(recycled<int16_t>({nb_boards, kNumPowers, most_steps})) {}

void StepInputs::set(py::ssize_t first_row, const StepLists& lists) {
  if (lists.option_counts.empty()) return;
  const py::ssize_t most_options = options_.shape(1), most_steps = starts_.shape(2);
  int16_t* options = options_.mutable_data(first_row);
  int8_t* provinces = provinces_.mutable_data(first_row);
  size_t first = 0;
  for (const int count : lists.option_counts) {
    options = std::copy_n(lists.options.data() + first, count, options);
    options = std::fill_n(options, most_options - count, int16_t{kPaddingId});
    provinces = std::copy_n(lists.provinces.data() + first, count, provinces);
    provinces = std::fill_n(provinces, most_options - count, int8_t{-1});
    first += count;
  }
  int16_t* starts = starts_.mutable_data(first_row);
  int16_t* sizes = sizes_.mutable_data(first_row);
  std::fill_n(starts, lists.step_counts.size() * most_steps, 0);
  std::fill_n(sizes, lists.step_counts.size() * most_steps, 0);
  const StepLists::Step* step = lists.steps.data();
  for (const int count : lists.step_counts) {
    for (int index = 0; index < count; ++index, ++step) {
      starts[index] = step->start;
      sizes[index] = step->size;
    }
    starts += most_steps;
    sizes += most_steps;
  }
  std::copy(lists.step_counts.begin(), lists.step_counts.end(), counts_.mutable_data(first_row));
}

void StepInputs::add_to(py::dict& arrays) const {
  arrays["options"] = options_;
  arrays["option_provinces"] = provinces_;
  arrays["step_counts"] = counts_;
  arrays["step_starts"] = starts_;
  arrays["step_sizes"] = sizes_;
}

void add_step_arrays(const StepLists& lists, py::dict& arrays) {
  int most_options = 1;
  for (const int count : lists.option_counts) most_options = std::max(most_options, count);
  StepInputs inputs(lists.option_counts.size(), most_options, std::max(1, lists.most_steps()));
  inputs.set(0, lists);
  inputs.add_to(arrays);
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
