// A saved game to start from. Only the phases that are asked for are decoded.
#include <cmath>

#include "bindings/arrays.h"
#include "record/values.h"

namespace diplo {
namespace {

class RecordedGame {
 public:
  RecordedGame(std::shared_ptr<PyVariant> variant, py::bytes bytes)
      : variant_(std::move(variant)),
        bytes_(std::move(bytes)),
        decoded_(variant_->map, std::string_view(bytes_)) {}

  py::bytes id() const { return py::bytes(decoded_.id); }
  int nb_phases() const { return static_cast<int>(decoded_.phases.size()); }

  // Empty if it has no valid one.
  std::string name(int phase_ix) const {
    try {
      return decode_phase_name(decoded_.phases.at(phase_ix)).name();
    } catch (const InputError&) {
      return "";
    }
  }

  // None unless the game is still on there and somebody has orders to give.
  std::optional<Game> position(int phase_ix) const {
    if (phase_ix + 1 == nb_phases() && decoded_.has_ending) return std::nullopt;
    Game game(variant_);
    try {
      game.set_position(DecodedPhase(*variant_, decoded_.phases.at(phase_ix)).playable_position());
    } catch (const InputError&) {
      return std::nullopt;  // Such as a retreat phase whose options the file does not give.
    }
    const ByPower<int> centers = game.position().center_counts(game.map());
    const bool is_won =
        *std::max_element(centers.begin(), centers.end()) >= game.map().centers_to_win;
    if (is_won || game.legal_orders().all().size() == 0) return std::nullopt;
    return game;
  }

  // Gives the position of that phase the latest movement phase before it.
  void add_past(Game& game, int phase_ix) const {
    std::string_view past = decoded_.previous_movement;
    while (--phase_ix >= 0) {
      if (name(phase_ix).find('M') != 5) continue;
      past = decoded_.phases.at(phase_ix);
      break;
    }
    if (!past.empty()) game.set_last_movement(DecodedPhase(*variant_, past).as_written());
  }

  // [phases, 7]: those that a return may bootstrap from, and NaN elsewhere.
  py::array_t<float> values() const {
    py::array_t<float> array(Shape{nb_phases(), kNumPowers});
    for (int index = 0; index < nb_phases(); ++index) {
      const Values own = values_at(index);
      for (Power power = 0; power < kNumPowers; ++power) {
        array.mutable_at(index, power) = own.usable & mask_of(power) ? own.given[power] : NAN;
      }
    }
    return array;
  }

  // [phases played, 7]: how far each of the learner's values was from its return, else 0.
  py::array_t<float> value_errors() const {
    py::array_t<float> errors(Shape{nb_phases() - 1, kNumPowers});
    for (int index = 0; index + 1 < nb_phases(); ++index) {
      const Values own = values_at(index);
      for (Power power = 0; power < kNumPowers; ++power) {
        const std::vector<float>& returns = decoded_.returns[power];
        const bool counts = decoded_.learners & own.usable & mask_of(power) &&
                            index < static_cast<int>(returns.size());
        errors.mutable_at(index, power) = counts ? std::abs(returns[index] - own.given[power]) : 0;
      }
    }
    return errors;
  }

 private:
  Values values_at(int index) const {
    const DecodedPhase phase(*variant_, decoded_.phases[index], Detail::kForLearning);
    return values_of(decoded_, phase, index);
  }

  std::shared_ptr<PyVariant> variant_;
  py::bytes bytes_;
  DecodedGame decoded_;
};

}  // namespace

void bind_recorded_game(py::module_& module) {
  py::class_<RecordedGame>(module, "RecordedGame")
      .def(py::init<std::shared_ptr<PyVariant>, py::bytes>(), py::arg("variant").none(false),
           py::arg("game"))
      .def("id", &RecordedGame::id)
      .def("nb_phases", &RecordedGame::nb_phases)
      .def("name", &RecordedGame::name)
      .def("position", &RecordedGame::position)
      .def("add_past", &RecordedGame::add_past)
      .def("values", &RecordedGame::values)
      .def("value_errors", &RecordedGame::value_errors);
}

}  // namespace diplo
