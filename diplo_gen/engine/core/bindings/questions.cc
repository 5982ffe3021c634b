// Many boards on their way to a model and back, a few calls for each request.
#include <cmath>
#include <utility>

#include "bindings/arrays.h"
#include "play/branches.h"
#include "play/sampling.h"
#include "play/trajectory.h"

namespace diplo {
namespace {

constexpr float kLargestValue = 1e20f;  // Sums of larger ones would overflow a saved game's floats.

// Where a game that the core plays on has to wait for its coroutine.
struct Stop {
  int phase_ix = 0;
  int year = 0;  // With `time`: once both are reached.
  double time = 0;
};

// What a model is asked about a board. It points to a game that must outlive it.
struct Question {
  const Game* game;
  Trajectory* trajectory;  // If set, it keys the draws.
  PhaseKey own_key;
  PowerMask powers;                 // whose orders are wanted
  std::vector<float> temperatures;  // one for each set of orders; none if only values are wanted
  ByPower<int> played = {};         // which of the first sets each power plays
  Stop stop = {};
  std::optional<int64_t> origin = {};  // of the last answer

  PhaseKey key() const { return trajectory ? trajectory->key() : own_key; }
  int nb_sets() const { return static_cast<int>(temperatures.size()); }
  int nb_played() const { return *std::max_element(played.begin(), played.end()) + 1; }
  bool is_before_stop(double now) const {
    if (!trajectory || trajectory->nb_phases() >= stop.phase_ix) return false;
    return game->position().phase.year < stop.year || now < stop.time;
  }
};

// What a model makes of a board, whichever signature it has.
struct Policy {
  ByPower<float> values;
  std::vector<std::vector<Choice>> sets;  // The first is the one to play.
  std::vector<float> logits;              // none if the model has drawn the sets itself
};

struct Answerer {
  int64_t version;
  // A hash of all that a game records of the model. With none, each answer goes to the coroutine.
  std::optional<int64_t> origin;
  double now;
};

using Questions = std::vector<Question*>;

const Questions& checked(const Questions& questions) {
  if (questions.empty() || std::count(questions.begin(), questions.end(), nullptr)) {
    throw InputError("a request needs boards");
  }
  return questions;
}

// The places of the questions, in batches of at most `size` that need little padding.
//
// A request is padded to its longest list, and a spring has some fifty times a winter's. If the
// model `draws_sets`, a board that wants many would make it draw as many for all the others.
std::vector<std::vector<int>> plan_batches(const Questions& questions, size_t size,
                                           bool draws_sets) {
  std::vector<std::tuple<int, int, int>> keys;  // further sets, candidates and place
  for (const Question* question : checked(questions)) {
    const int nb_further = draws_sets ? std::max(question->nb_sets() - 1, 0) : 0;
    keys.emplace_back(nb_further, question->game->legal_orders().all().size(), keys.size());
  }
  std::sort(keys.begin(), keys.end());
  std::vector<std::vector<int>> batches;
  bool wants_many = false;
  for (const auto& [nb_further, nb_candidates, place] : keys) {
    const bool is_first_of_many = nb_further && !std::exchange(wants_many, true);
    if (batches.empty() || batches.back().size() == size || is_first_of_many)
      batches.emplace_back();
    batches.back().push_back(place);
  }
  return batches;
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
        // A power's draws do not depend on which temperatures the other seats have.
        if (set && set < own.nb_played()) random = own.key().for_orders(power);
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

void check_finite(const InputArray<float>& values) {
  const auto is_modest = [](float value) { return std::abs(value) < kLargestValue; };
  if (!std::all_of(values.data(), values.data() + values.size(), is_modest)) {
    throw InputError("its values are not finite");
  }
}

void check_values(const InputArray<float>& values, py::ssize_t nb_boards) {
  if (values.ndim() == 2 && values.shape(1) != kNumPowers) {
    throw InputError("its output 'values' has " + std::to_string(values.shape(1)) +
                     " values for a board, not seven");
  }
  check_shape("values", values, {nb_boards, kNumPowers}, 0);
  check_finite(values);
}

// Their memory is kept from request to request.
std::vector<Policy>& blank_policies(size_t nb_boards) {
  thread_local std::vector<Policy> policies;
  if (policies.size() < nb_boards) policies.resize(nb_boards);
  return policies;
}

void begin_policy(Policy& policy, const float* values, int nb_sets) {
  std::copy_n(values, kNumPowers, policy.values.begin());
  policy.sets.resize(nb_sets);
  for (std::vector<Choice>& set : policy.sets) set.clear();
}

void draw_from_logits(const Question& question, const float* logits, const float* values,
                      Policy& policy) {
  begin_policy(policy, values, std::min(question.nb_sets(), 1));
  if (!question.nb_sets()) return;
  for (const Power power : question.game->map().powers) {
    if (!(question.powers & mask_of(power))) continue;
    Random random = question.key().for_orders(power);
    const float temperature = question.temperatures[question.played[power]];
    sample_orders(*question.game, power, logits, temperature, random, policy.sets[0]);
  }
}

void keep_logits(const Game& game, const float* logits, Policy& policy) {
  policy.logits.assign(logits, logits + game.legal_orders().all().size());
}

// Plays the phase, unless the game's coroutine is needed: at the stop, or to record a new origin.
// Returns whether the question stands, for the position reached.
bool play_on(Question& question, const Policy& policy, const Answerer& answerer) {
  const bool is_known = std::exchange(question.origin, answerer.origin) == answerer.origin;
  if (!answerer.origin || !is_known || !question.is_before_stop(answerer.now)) return false;
  Trajectory& trajectory = *question.trajectory;
  trajectory.take_choices(question.powers, policy.sets.at(0), policy.values.data(),
                          answerer.version);
  trajectory.step();
  if (trajectory.is_done()) return false;
  // The next request will need them, and the position is in the processor's cache now.
  question.game->legal_orders();
  return true;
}

// The answer has been checked for every board, so from here on games may change. Returns, by row,
// the policies of the games that need Python.
py::dict hand_out(const Questions& questions, const std::vector<Policy>& policies,
                  const InputArray<float>* logits, const Answerer& answerer) {
  py::dict answered;
  for (size_t row = 0; row < questions.size(); ++row) {
    if (row + 1 < questions.size() && questions[row + 1]->trajectory) {
      prefetch(questions[row + 1]->trajectory);
    }
    Question& question = *questions[row];
    if (play_on(question, policies[row], answerer)) continue;
    Policy policy = policies[row];
    const bool is_over = question.trajectory && question.trajectory->is_done();
    if (logits && !is_over) keep_logits(*question.game, logits->data(row), policy);
    answered[py::int_(row)] = py::cast(std::move(policy));
  }
  return answered;
}

py::dict take_logits(const Questions& questions, const InputArray<float>& logits,
                     const InputArray<float>& values, int64_t version,
                     std::optional<int64_t> origin, double now) {
  const auto nb_boards = static_cast<py::ssize_t>(checked(questions).size());
  int longest = 1;
  for (const Question* question : questions) {
    longest = std::max(longest, question->game->legal_orders().all().size());
  }
  check_shape("logits", logits, {nb_boards, longest}, 0b10);
  check_values(values, nb_boards);
  std::vector<Policy>& policies = blank_policies(nb_boards);
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    if (row + 2 < nb_boards) prefetch(questions[row + 2]->game);
    if (row + 1 < nb_boards) {
      const OrderSpan next = questions[row + 1]->game->legal_orders().all();
      prefetch(next.first, next.size());
      prefetch(logits.data(row + 1), next.size());
    }
    draw_from_logits(*questions[row], logits.data(row), values.data(row), policies[row]);
  }
  return hand_out(questions, policies, &logits, {version, origin, now});
}

py::dict take_orders(const Questions& questions, const InputArray<int32_t>& picks,
                     const InputArray<float>& log_probs, const InputArray<float>& values,
                     int64_t version, std::optional<int64_t> origin, double now) {
  const auto nb_boards = static_cast<py::ssize_t>(checked(questions).size());
  Shape needed{nb_boards, 1, kNumPowers, 1};
  for (const Question* question : questions) {
    needed[1] = std::max<py::ssize_t>(needed[1], question->nb_sets());
    for (Power power = 0; power < kNumPowers && question->nb_sets(); ++power) {
      needed[3] = std::max<py::ssize_t>(needed[3], count_steps(*question->game, power));
    }
  }
  check_shape("choices", picks, needed, 0b1010);
  check_shape("log_probs", log_probs, needed, 0b1010);
  check_values(values, nb_boards);

  const auto pick = picks.unchecked<4>();
  const auto log_prob = log_probs.unchecked<4>();
  std::vector<Policy>& policies = blank_policies(nb_boards);
  for (py::ssize_t row = 0; row < nb_boards; ++row) {
    const Question& question = *questions[row];
    const int nb_merged = question.nb_played() - 1;  // The sets that are played become one.
    begin_policy(policies[row], values.data(row), question.nb_sets() - nb_merged);
    for (int set = 0; set < question.nb_sets() - nb_merged; ++set) {
      for (const Power power : question.game->map().powers) {
        if (!(question.powers & mask_of(power))) continue;
        const int drawn = set ? set + nb_merged : question.played[power];
        check_orders(*question.game, power, pick.data(row, drawn, power, 0),
                     log_prob.data(row, drawn, power, 0), policies[row].sets[set]);
      }
    }
  }
  return hand_out(questions, policies, nullptr, {version, origin, now});
}

// For the logits and values that an adapter has read from a reply.
Policy read_logits(const Question& question, const InputArray<float>& logits,
                   const InputArray<float>& values) {
  check_logits(*question.game, logits);
  if (values.size() != kNumPowers) {
    throw InputError("it gave " + std::to_string(values.size()) + " values for a board, not seven");
  }
  check_finite(values);
  Policy policy;
  draw_from_logits(question, logits.data(), values.data(), policy);
  keep_logits(*question.game, logits.data(), policy);
  return policy;
}

Branches branches_of(const Policy& policy, const Game& game, int most, float temperature,
                     uint64_t seed) {
  if (policy.logits.empty()) {
    // The first set is the one for the powers that do not search.
    return {game, {policy.sets.begin() + !policy.sets.empty(), policy.sets.end()}, most};
  }
  if (static_cast<int>(policy.logits.size()) != game.legal_orders().all().size()) {
    throw InputError("the policy is of another position");
  }
  return {game, policy.logits.data(), most, temperature, Random{seed}};
}

Question question_in_play(Trajectory& trajectory, PowerMask powers, std::vector<float> temperatures,
                          ByPower<int> played) {
  for (const int set : played) {
    if (set < 0 || set >= static_cast<int>(temperatures.size()))
      throw py::index_error("no such set");
  }
  return {&trajectory.game(), &trajectory, {}, powers, std::move(temperatures), played};
}

// A power's sets of orders, one for each of the question's temperatures, with log-probabilities.
std::vector<std::pair<std::vector<OrderId>, double>> list_draws(const Question& question,
                                                                const Policy& policy, int slot) {
  const size_t nb_candidates = question.game->legal_orders().all().size();
  if (slot < 0 || slot >= kNumPowers) throw py::index_error("no such power");
  if (!policy.logits.empty() && policy.logits.size() != nb_candidates) {
    throw InputError("the policy is of another position");
  }
  const auto power = static_cast<Power>(slot);
  Random random = question.key().for_orders(power);
  std::vector<std::pair<std::vector<OrderId>, double>> draws;
  std::vector<Choice> drawn;
  for (const float temperature : question.temperatures) {
    drawn.clear();
    if (!policy.logits.empty()) {
      sample_orders(*question.game, power, policy.logits.data(), temperature, random, drawn);
    }
    const std::vector<Choice>& choices =
        policy.logits.empty() ? policy.sets.at(draws.size()) : drawn;
    auto& [ids, log_prob] = draws.emplace_back();
    for (const Choice& choice : choices) {
      if (choice.power != power) continue;
      ids.push_back(choice.id);
      log_prob += choice.log_prob;
    }
  }
  return draws;
}

}  // namespace

void bind_questions(py::module_& module) {
  py::class_<Policy>(module, "Policy")
      .def_readonly("values", &Policy::values)
      .def_readonly("logits", &Policy::logits)
      .def_property_readonly("is_drawn", [](const Policy& self) { return self.logits.empty(); })
      .def("branches", &branches_of)
      .def("give",
           [](const Policy& self, Trajectory& trajectory, PowerMask powers, int64_t version) {
             trajectory.take_choices(powers, self.sets.at(0), self.values.data(), version);
           });
  py::class_<Question>(module, "Question")
      .def(py::init(&question_in_play), py::arg("trajectory"), py::arg("powers"),
           py::arg("temperatures"), py::arg("played") = ByPower<int>{}, py::keep_alive<1, 2>())
      .def(py::init([](const Game& game, std::vector<float> temperatures, uint64_t seed) {
             const PowerMask powers = game.map().playing;
             return Question{&game, nullptr, {seed, 0, 0}, powers, std::move(temperatures)};
           }),
           py::keep_alive<1, 2>())
      .def("play_until", [](Question& self, int phase_ix, int year,
                            double time) { self.stop = {phase_ix, year, time}; })
      .def("list_draws", &list_draws)
      .def("read_logits", &read_logits);
  module.def("plan_batches", &plan_batches);
  module.def("logit_inputs", &logit_inputs);
  module.def("sampling_inputs", &sampling_inputs);
  module.def("take_logits", &take_logits);
  module.def("take_orders", &take_orders);
}

}  // namespace diplo
