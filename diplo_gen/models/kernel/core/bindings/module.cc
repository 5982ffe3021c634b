// The Python module. _kernel.pyi says what each call takes and returns.
#include <pybind11/stl.h>

#include <cmath>
#include <optional>

#include "bindings/tables.h"
#include "passes.h"

namespace diplo::kernel {
namespace {

// Steps start at an int16.
constexpr int kMostOrders = INT16_MAX, kMostBoards = INT32_MAX, kMostSets = INT32_MAX;

// Those that this processor runs, the quickest first.
std::vector<const Passes*> usable_passes() {
  std::vector<const Passes*> usable;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    usable.push_back(&kAvx512);
  }
  if (__builtin_cpu_supports("avx2")) usable.push_back(&kAvx2);
#endif
  usable.push_back(&kBaseline);
  return usable;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Passes* passes : usable_passes()) names.push_back(passes->instruction_set);
  return names;
}

const Passes& passes_for(const std::optional<std::string>& instruction_set) {
  for (const Passes* passes : usable_passes()) {
    if (!instruction_set || *instruction_set == passes->instruction_set) return *passes;
  }
  throw std::invalid_argument("this processor lacks the instruction set " + *instruction_set);
}

// Calls visit(cell) for each number of the array, in NumPy's order.
template <typename Visit>
void for_each_cell(const NamedArray& array, Visit visit) {
  const auto nb_rows = array.shape.size() == 2 ? array.shape[0] : 1;
  for (int row = 0; row < nb_rows; ++row) {
    for (int column = 0; column < array.shape.back(); ++column) visit(array.cell(row, column));
  }
}

Weights read_weights(Sizes sizes, py::handle mapping) {
  NamedArrays given(mapping, "array");
  Weights weights(sizes);
  for (const NamedArray& array : weights.arrays()) {
    const float* number = given.take<float>(array.name, array.shape);
    for_each_cell(array, [&](float& cell) { cell = *number++; });
  }
  weights.tabulate();
  return weights;
}

py::dict write_gradient(Weights& gradient) {
  gradient.fold_tables();
  py::dict arrays;
  for (const NamedArray& array : gradient.arrays()) {
    Array<float> numbers(array.shape);
    float* number = numbers.mutable_data();
    for_each_cell(array, [&](float cell) { *number++ = cell; });
    arrays[array.name.c_str()] = numbers;
  }
  return arrays;
}

class PyNetwork {
 public:
  PyNetwork(const Geography& geography, bool is_joint, int width, int blocks, int outlook_blocks,
            py::handle weights, float temperature,
            const std::optional<std::string>& instruction_set)
      : passes_(passes_for(instruction_set)),
        network_{geography, read_weights({is_joint, width, blocks, outlook_blocks}, weights),
                 temperature} {
    if (!(temperature > 0 && std::isfinite(temperature))) {
      throw std::invalid_argument("the temperature should be finite and above 0");
    }
  }

  py::tuple score(py::handle mapping) const {
    if (is_joint()) throw std::invalid_argument("a joint network gives no logits for candidates");
    NamedArrays inputs(mapping, "input");
    const Request request = take_boards(inputs);
    auto logits = zeros<float>({request.nb_boards, request.most_candidates});
    auto values = zeros<float>({request.nb_boards, kPowers});
    run(passes_.score, request, logits.mutable_data(), values.mutable_data());
    return py::make_tuple(logits, values);
  }

  py::tuple draw(py::handle mapping) const {
    NamedArrays inputs(mapping, "input");
    Request request = take_steps(inputs);
    const float* temperatures = inputs.take<float>("temperature", {request.nb_boards, kAnySize});
    request.nb_sets = inputs.size(1, kMostSets);
    const Shape by_step{request.nb_boards, request.nb_sets, kPowers, request.most_steps};
    const float* uniforms = inputs.take<float>("uniforms", by_step);
    auto choices = zeros<int32_t>(by_step);
    auto log_probs = zeros<float>(by_step), values = zeros<float>({request.nb_boards, kPowers});
    const Draws draws{temperatures, uniforms, choices.mutable_data(), log_probs.mutable_data()};
    run(passes_.draw, request, draws, values.mutable_data());
    return py::make_tuple(choices, log_probs, values);
  }

  py::tuple offer(py::handle mapping) const {
    NamedArrays inputs(mapping, "input");
    Request request = take_steps(inputs);
    const Lesson lesson = take_lesson(inputs, request);
    Offers offers;
    auto values = zeros<float>({request.nb_boards, kPowers});
    run(passes_.offer, request, lesson, offers, values.mutable_data());
    const auto copied = [](const std::vector<float>& numbers) {
      return py::array_t<float>(numbers.size(), numbers.data());
    };
    return py::make_tuple(copied(offers.logits), values, copied(offers.surprises));
  }

  py::dict gradient(py::handle mapping, py::handle slopes_mapping) const {
    NamedArrays inputs(mapping, "input"), given(slopes_mapping, "slopes of");
    Request request = take_steps(inputs);
    const Lesson lesson = take_lesson(inputs, request);
    Slopes slopes;
    slopes.logits = given.take<float>("logits", {kAnySize});
    slopes.nb_logits = given.size(0, INT32_MAX);
    slopes.surprises = given.take<float>("surprises", {kAnySize});
    slopes.nb_surprises = given.size(0, INT32_MAX);
    slopes.values = given.take<float>("values", {request.nb_boards, kPowers});
    Weights sums(network_.weights.sizes);
    run(passes_.add_gradient, request, lesson, slopes, sums);
    return write_gradient(sums);
  }

 private:
  bool is_joint() const { return network_.weights.sizes.is_joint; }

  template <typename Pass, typename... Arguments>
  void run(Pass pass, Arguments&&... arguments) const {
    const py::gil_scoped_release released;
    pass(network_, arguments...);
  }

  Request take_boards(NamedArrays& inputs) const {
    Request request;
    request.board_state = inputs.take<uint8_t>("board_state", {kAnySize, kLocs, kBoardColumns});
    const int nb_boards = request.nb_boards = inputs.size(0, kMostBoards);
    request.prev_orders_state =
        inputs.take<uint8_t>("prev_orders_state", {nb_boards, kLocs, kPrevOrdersColumns});
    request.phase = inputs.take<int32_t>("phase", {nb_boards, kPhaseColumns});
    request.builds_due = inputs.take<int32_t>("builds_due", {nb_boards, kPowers});
    if (is_joint()) return request;
    request.candidates = inputs.take<int32_t>("candidates", {nb_boards, kAnySize});
    request.most_candidates = inputs.size(1, kMostOrders);
    request.candidate_counts = inputs.take<int32_t>("candidate_counts", {nb_boards});
    return request;
  }

  Request take_steps(NamedArrays& inputs) const {
    Request request = take_boards(inputs);
    const int nb_boards = request.nb_boards;
    request.options = inputs.take<int16_t>("options", {nb_boards, kAnySize});
    request.most_options = inputs.size(1, kMostOrders);
    request.option_provinces =
        inputs.take<int8_t>("option_provinces", {nb_boards, request.most_options});
    request.step_counts = inputs.take<int32_t>("step_counts", {nb_boards, kPowers});
    request.step_starts = inputs.take<int16_t>("step_starts", {nb_boards, kPowers, kAnySize});
    request.most_steps = inputs.size(2, kMostOrders);
    request.step_sizes =
        inputs.take<int16_t>("step_sizes", {nb_boards, kPowers, request.most_steps});
    return request;
  }

  static Lesson take_lesson(NamedArrays& inputs, Request& request) {
    Shape by_step{request.nb_boards, kAnySize, kPowers, request.most_steps};
    const int32_t* choices = inputs.take<int32_t>("choices", by_step);
    by_step[1] = request.nb_sets = inputs.size(1, kMostSets);
    return {choices, reinterpret_cast<const uint8_t*>(inputs.take<bool>("is_scored", by_step))};
  }

  const Passes& passes_;
  const Network network_;
};

}  // namespace
}  // namespace diplo::kernel

PYBIND11_MODULE(_kernel, module) {
  using namespace diplo::kernel;
  using py::arg;
  module.def("instruction_sets", &instruction_sets);
  py::class_<Geography>(module, "Geography").def(py::init(&read_geography));
  py::class_<PyNetwork>(module, "Network")
      .def(py::init<const Geography&, bool, int, int, int, py::handle, float,
                    const std::optional<std::string>&>(),
           arg("geography"), arg("is_joint"), arg("width"), arg("blocks"), arg("outlook_blocks"),
           arg("weights"), arg("temperature"), arg("instruction_set") = py::none(),
           py::keep_alive<1, 2>())
      .def("score", &PyNetwork::score)
      .def("draw", &PyNetwork::draw)
      .def("offer", &PyNetwork::offer)
      .def("gradient", &PyNetwork::gradient);
}
