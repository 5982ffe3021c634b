#include "play/branches.h"

#include "bindings/arrays.h"
#include "play/endings.h"

namespace diplo {
namespace {

Branches draw_branches(const Game& game, const InputArray<float>& logits, int most,
                       float temperature, uint64_t seed) {
  check_logits(game, logits);
  return {game, logits.data(), most, temperature, Random{seed}};
}

// The number of the position that each action leads to; and of those that are new, the games, the
// reasons why they are over, and the tallies before and after the phase, one pair after another.
py::tuple play_branches(Branches& self, const std::vector<JointAction>& actions, int max_nb_years) {
  std::vector<int> numbers;
  std::vector<Game> fresh;
  fresh.reserve(actions.size());
  for (const JointAction& action : actions) numbers.push_back(self.play(action, fresh));

  const Map& map = self.game().map();
  const Referee referee({max_nb_years, false, 0});
  const Tally before = self.game().position().tally(map);
  py::array_t<double> tallies({2 * static_cast<int>(fresh.size()), kTallyRows, kNumPowers});
  std::vector<std::string> done_reasons;
  for (size_t index = 0; index < fresh.size(); ++index) {
    const Position& position = fresh[index].position();
    write_tally(before, tallies.mutable_data(2 * index));
    write_tally(position.tally(map), tallies.mutable_data(2 * index + 1));
    done_reasons.push_back(referee.judge_position(map, position).reason);
  }
  return py::make_tuple(numbers, std::move(fresh), done_reasons, tallies);
}

}  // namespace

void bind_branches(py::module_& module) {
  py::class_<Branches>(module, "Branches")
      .def(py::init(&draw_branches))
      .def("draw_counts", &Branches::draw_counts)
      .def("order_sets",
           [](const Branches& self, py::handle power) {
             return self.order_sets(variant_of(self.game()).power_of(power));
           })
      .def("replace_sets",
           [](Branches& self, py::handle power, std::vector<std::vector<OrderId>> sets) {
             self.replace_sets(variant_of(self.game()).power_of(power), std::move(sets));
           })
      .def("play", &play_branches);
}

}  // namespace diplo
