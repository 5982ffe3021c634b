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

void add_step_arrays(const StepLists& lists, py::dict& arrays) {
  const auto nb_boards = static_cast<py::ssize_t>(lists.option_counts.size());
  int width = 1, most_steps = 1;
  for (const int count : lists.option_counts) width = std::max(width, count);
  for (const int count : lists.step_counts) most_steps = std::max(most_steps, count);

  auto options = filled<int16_t>({nb_boards, width}, kPaddingId);
  auto provinces = filled<int8_t>({nb_boards, width}, -1);
  size_t first = 0;
  for (py::ssize_t row = 0; row < nb_boards; first += lists.option_counts[row++]) {
    std::copy_n(lists.options.data() + first, lists.option_counts[row], options.mutable_data(row));
    std::copy_n(lists.provinces.data() + first, lists.option_counts[row],
                provinces.mutable_data(row));
  }
  const Shape by_step{nb_boards, kNumPowers, most_steps};
  auto starts = filled<int16_t>(by_step, 0), sizes = filled<int16_t>(by_step, 0);
  py::array_t<int32_t> counts(Shape{nb_boards, kNumPowers});
  int16_t *start = starts.mutable_data(), *size = sizes.mutable_data();
  const StepLists::Step* step = lists.steps.data();
  for (const int count : lists.step_counts) {
    for (int index = 0; index < count; ++index, ++step) {
      start[index] = step->start;
      size[index] = step->size;
    }
    start += most_steps;
    size += most_steps;
  }
  std::copy(lists.step_counts.begin(), lists.step_counts.end(), counts.mutable_data());
  using py::arg;
  arrays.attr("update")(arg("options") = options, arg("option_provinces") = provinces,
                        arg("step_counts") = counts, arg("step_starts") = starts,
                        arg("step_sizes") = sizes);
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
