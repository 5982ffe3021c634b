// Many boards on their way to a model and back, a few calls for each request.
#include <cmath>

#include "bindings/arrays.h"
#include "play/branches.h"
#include "play/sampling.h"
#include "play/trajectory.h"

namespace diplo {
namespace {

constexpr float kLargestValue = 1e20f;  // Sums of larger ones would overflow a saved game's floats.
constexpr int kAnswerIsCallers = -1;

// What a model is asked about a board. It points to a game that must outlive it.
struct Question {
  const Game* game;
  Trajectory* trajectory;  // If set, it keys the draws.
  PhaseKey own_key;
  PowerMask powers;
  std::vector<float> temperatures;  // one for each set of orders; none if only values are wanted
  bool plays_on;                    // The trajectory takes the answer, and not the caller.

  PhaseKey key() const { return trajectory ? trajectory->key() : own_key; }
  int nb_sets() const { return static_cast<int>(temperatures.size()); }
};

// The sets of orders that a model has drawn for a board, each with every power's choices.
struct DrawnSets {
  std::vector<std::vector<Choice>> sets;
};

using Questions = std::vector<const Question*>;

const Questions& checked(const Questions& questions) {
  if (questions.empty() || std::count(questions.begin(), questions.end(), nullptr)) {
    throw InputError("a request needs boards");
  }
  return questions;
}

// Boards with like numbers here make a request with little padding.
std::vector<int> padding_keys(const Questions& questions) {
  std::vector<int> keys;
  for (const Question* own : checked(questions)) {
    keys.push_back(std::max(own->nb_sets() - 1, 0) << 16 | own->game->legal_orders().all().size());
  }
  return keys;
}

py::dict logit_inputs(const Questions& questions) {
  std::vector<const Game*> games;
  for (const Question* own : checked(questions)) games.push_back(own->game);
  return model_inputs(games);
}

py::dict sampling_inputs(const Questions& questions) {
  const auto nb_boards = static_cast<py::ssize_t>(checked(questions).size());
  BoardInputs boards(questions[0]->game->map(), nb_boards);
  StepLists lists(questions[0]->game->variant());
  lists.options.reserve(nb_boards * 1024);
  lists.provinces.reserve(nb_boards * 1024);
  int most_sets = 1;
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    const Game& game = *questions[row]->game;
    boards.set(row, game, game.position(), game.last_movement());
    questions[row]->nb_sets() ? lists.add(game) : lists.add_empty();
    most_sets = std::max(most_sets, questions[row]->nb_sets());
  }
  py::dict arrays = boards.finish();
  add_step_arrays(lists, arrays);

  const py::ssize_t most_steps = arrays["step_starts"].cast<py::array>().shape(2);
  auto temperatures = filled({nb_boards, most_sets}, 0.f);
  auto uniforms = filled({nb_boards, most_sets, kNumPowers, most_steps}, 0.f);
  auto cell = uniforms.mutable_unchecked<4>();
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    const Question& own = *questions[row];
    std::copy(own.temperatures.begin(), own.temperatures.end(), temperatures.mutable_data(row));
    for (Power power = 0; power < kNumPowers; ++power) {
      Random random = own.key().for_orders(power);
      for (int set = 0; set < own.nb_sets(); ++set) {
        for (int step = 0; step < lists.step_counts[row * kNumPowers + power]; ++step) {
          cell(row, set, power, step) = random.short_fraction();
        }
      }
    }
  }
  arrays["temperature"] = temperatures;
  arrays["uniforms"] = uniforms;
  return arrays;
}

std::string shape_text(const py::ssize_t* sizes, size_t count) {
  std::string text;
  for (size_t axis = 0; axis < count; ++axis)
    text += (axis ? ", " : "") + std::to_string(sizes[axis]);
  return "[" + text + "]";
}

// A server that merges requests pads them, so the axes in `padded` may be longer than `needed`.
void check_shape(const char* name, const py::array& array, const Shape& needed, unsigned padded) {
  bool fits = array.ndim() == static_cast<py::ssize_t>(needed.size());
  for (size_t axis = 0; fits && axis < needed.size(); ++axis) {
    fits = padded >> axis & 1 ? array.shape()[axis] >= needed[axis]
                              : array.shape()[axis] == needed[axis];
  }
  if (fits) return;
  throw InputError(std::string("its output '") + name + "' has the shape " +
                   shape_text(array.shape(), array.ndim()) + ", not " +
                   shape_text(needed.data(), needed.size()));
}

void check_values(const InputArray<float>& values, py::ssize_t nb_boards) {
  if (values.ndim() == 2 && values.shape(1) != kNumPowers) {
    throw InputError("its output 'values' has " + std::to_string(values.shape(1)) +
                     " values for a board, not seven");
  }
  check_shape("values", values, {nb_boards, kNumPowers}, 0);
  const auto is_modest = [](float value) { return std::abs(value) < kLargestValue; };
  if (!std::all_of(values.data(), values.data() + values.size(), is_modest)) {
    throw InputError("its values are not finite");
  }
}

// The answer has been checked for every board, so from here on games may change. Returns each one's
// Progress, or kAnswerIsCallers.
std::vector<int> play_on(const Questions& questions,
                         const std::vector<std::vector<Choice>>& choices,
                         const InputArray<float>& values, int64_t version, double now) {
  std::vector<int> progress(questions.size(), kAnswerIsCallers);
  for (size_t row = 0; row < questions.size(); ++row) {
    const Question& own = *questions[row];
    if (!own.plays_on) continue;
    if (row + 1 < questions.size() && questions[row + 1]->plays_on) {
      prefetch(questions[row + 1]->trajectory);
    }
    own.trajectory->take_choices(own.powers, choices[row], values.data(row), version);
    progress[row] = static_cast<int>(own.trajectory->note_answer(now, false));
    // The next request will need them, and the position is in the processor's cache now.
    if (!own.trajectory->is_done()) own.game->legal_orders();
  }
  return progress;
}

std::vector<std::vector<Choice>>& scratch_choices(size_t nb_boards) {
  thread_local std::vector<std::vector<Choice>> choices;
  if (choices.size() < nb_boards) choices.resize(nb_boards);
  for (size_t row = 0; row < nb_boards; ++row) choices[row].clear();
  return choices;
}

void sample_powers(const Game& game, PowerMask powers, const float* logits, float temperature,
                   PhaseKey key, std::vector<Choice>& choices) {
  for (const Power power : game.map().powers) {
    if (!(powers & mask_of(power))) continue;
    Random random = key.for_orders(power);
    sample_orders(game, power, logits, temperature, random, choices);
  }
}

std::vector<int> take_logits(const Questions& questions, const InputArray<float>& logits,
                             const InputArray<float>& values, int64_t version, double now) {
  const auto nb_boards = static_cast<py::ssize_t>(checked(questions).size());
  int longest = 1;
  for (const Question* own : questions)
    longest = std::max(longest, own->game->legal_orders().all().size());
  check_shape("logits", logits, {nb_boards, longest}, 0b10);
  check_values(values, nb_boards);
  auto& choices = scratch_choices(nb_boards);
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    const Question& own = *questions[row];
    if (row + 2 < nb_boards) prefetch(questions[row + 2]->game);
    if (row + 1 < nb_boards) {
      const OrderSpan next = questions[row + 1]->game->legal_orders().all();
      prefetch(next.first, next.size());
      prefetch(logits.data(row + 1), next.size());
    }
    if (!own.nb_sets()) continue;
    // For a caller that draws by itself, the best orders are enough to show a fault.
    const PowerMask powers = own.plays_on ? own.powers : own.game->map().playing;
    sample_powers(*own.game, powers, logits.data(row), own.plays_on ? own.temperatures[0] : 0,
                  own.key(), choices[row]);
  }
  return play_on(questions, choices, values, version, now);
}

// Returns a list with each board's Progress, or its DrawnSets if the answer is the caller's.
py::list take_orders(const Questions& questions, const InputArray<int32_t>& picks,
                     const InputArray<float>& log_probs, const InputArray<float>& values,
                     int64_t version, double now) {
  const auto nb_boards = static_cast<py::ssize_t>(checked(questions).size());
  Shape needed{nb_boards, 1, kNumPowers, 1};
  for (const Question* own : questions) {
    needed[1] = std::max<py::ssize_t>(needed[1], own->nb_sets());
    for (Power power = 0; power < kNumPowers && own->nb_sets(); ++power) {
      needed[3] = std::max<py::ssize_t>(needed[3], count_steps(*own->game, power));
    }
  }
  check_shape("choices", picks, needed, 0b1010);
  check_shape("log_probs", log_probs, needed, 0b1010);
  check_values(values, nb_boards);

  const auto pick = picks.unchecked<4>();
  const auto log_prob = log_probs.unchecked<4>();
  auto& choices = scratch_choices(nb_boards);
  std::vector<DrawnSets> drawn(nb_boards);
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    const Question& own = *questions[row];
    for (int set = 0; set < own.nb_sets(); ++set) {
      std::vector<Choice>& out = own.plays_on ? choices[row] : drawn[row].sets.emplace_back();
      for (const Power power : own.game->map().powers) {
        if (own.plays_on && !(own.powers & mask_of(power))) continue;
        check_orders(*own.game, power, pick.data(row, set, power, 0),
                     log_prob.data(row, set, power, 0), out);
      }
    }
  }
  py::list answers;
  for (const int progress : play_on(questions, choices, values, version, now)) {
    const bool is_callers = progress == kAnswerIsCallers;
    answers.append(is_callers ? py::cast(std::move(drawn[answers.size()])) : py::int_(progress));
  }
  return answers;
}

Trajectory& trajectory_of(const Question& self, const InputArray<float>& values) {
  if (!self.trajectory || !self.nb_sets()) throw InputError("the question is of no game in play");
  if (values.size() != kNumPowers) throw InputError("the model must give seven values a board");
  return *self.trajectory;
}

void give_logits(const Question& self, PowerMask powers, const InputArray<float>& logits,
                 const InputArray<float>& values, int64_t version) {
  Trajectory& trajectory = trajectory_of(self, values);
  check_logits(*self.game, logits);
  std::vector<Choice>& choices = scratch_choices(1)[0];
  sample_powers(*self.game, powers, logits.data(), self.temperatures[0], self.key(), choices);
  trajectory.take_choices(powers, choices, values.data(), version);
}

}  // namespace

void bind_questions(py::module_& module) {
  py::class_<DrawnSets>(module, "DrawnSets")
      .def("branches", [](const DrawnSets& self, const Game& game, int most) {
        // The first set is the one for the powers that do not search.
        return Branches(game, {self.sets.begin() + !self.sets.empty(), self.sets.end()}, most);
      });
  py::class_<Question>(module, "Question")
      .def(py::init([](Trajectory& trajectory, PowerMask powers, std::vector<float> temperatures,
                       bool plays_on) {
             if (plays_on && temperatures.size() != 1) throw InputError("a game plays one set");
             return Question{&trajectory.game(),      &trajectory, {}, powers,
                             std::move(temperatures), plays_on};
           }),
           py::keep_alive<1, 2>())
      .def(py::init([](const Game& game, std::vector<float> temperatures, uint64_t seed) {
             return Question{&game, nullptr, {seed, 0, 0}, 0, std::move(temperatures), false};
           }),
           py::keep_alive<1, 2>())
      .def("give_logits", &give_logits)
      .def("give_drawn", [](const Question& self, PowerMask powers, const DrawnSets& drawn,
                            const InputArray<float>& values, int64_t version) {
        trajectory_of(self, values).take_choices(powers, drawn.sets.at(0), values.data(), version);
      });
  module.def("padding_keys", &padding_keys);
  module.def("logit_inputs", &logit_inputs);
  module.def("sampling_inputs", &sampling_inputs);
  module.def("take_logits", &take_logits);
  module.def("take_orders", &take_orders);
}

}  // namespace diplo
