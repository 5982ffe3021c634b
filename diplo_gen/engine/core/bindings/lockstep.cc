// Games in lockstep, as arrays. The work is done without the GIL, so the caller must see to it that
// no other thread uses these games meanwhile.
#include "play/lockstep.h"

#include <numeric>

#include "bindings/arrays.h"

namespace diplo {
namespace {

class PyLockstep {
 public:
  PyLockstep(std::shared_ptr<PyVariant> variant, int nb_rows, int nb_threads, bool keeps_history)
      : variant_(std::move(variant)),
        games_(*variant_, nb_rows, nb_threads),
        owners_(nb_rows),
        keeps_history_(keeps_history) {}

  void seat(int row, const py::object& owner, PowerMask choosers) {
    auto& trajectory = owner.cast<Trajectory&>();
    if (&trajectory.game().variant() != variant_.get()) {
      throw InputError("the game is on another map");
    }
    if (!keeps_history_) trajectory.forget_history();
    games_.seat(row, trajectory, choosers);
    owners_[row] = owner;
  }

  void choose(const InputArray<int32_t>& picks) {
    if (picks.ndim() != 3 || picks.shape(0) != games_.size() || picks.shape(1) != kNumPowers) {
      throw InputError("choices are by game, power and step");
    }
    const py::gil_scoped_release unlocked;
    games_.choose({picks.data(), static_cast<int>(picks.shape(2))});
  }

  // Each row's tallies before and after the phase, and the rows whose games it has ended.
  py::tuple play() {
    py::array_t<double> tallies({games_.size(), 2, kTallyRows, kNumPowers});
    std::vector<int> ended;
    {
      const py::gil_scoped_release unlocked;
      games_.play();
      for (int index = 0; index < games_.size(); ++index) {
        const Lockstep::Row& row = games_.row(index);
        write_tally(row.before, tallies.mutable_data(index, 0));
        write_tally(row.after, tallies.mutable_data(index, 1));
        if (row.has_ended) ended.push_back(index);
      }
    }
    return py::make_tuple(tallies, ended);
  }

  py::array_t<int32_t> random_choices() {
    const int width = longest(all_rows()).steps;
    auto picks = recycled<int32_t>({games_.size(), kNumPowers, width});
    {
      const py::gil_scoped_release unlocked;
      games_.draw_picks({picks.mutable_data(), width});
    }
    return picks;
  }

  // The inputs of sample_orders, for one set of orders.
  py::dict inputs(std::optional<std::vector<int>> wanted, float temperature) const {
    const std::vector<int> rows = wanted ? std::move(*wanted) : all_rows();
    const int nb_boards = static_cast<int>(rows.size());
    const Lengths lengths = longest(rows);
    BoardInputs boards(variant_->map, nb_boards);
    StepInputs steps(nb_boards, lengths.options, lengths.steps);
    auto uniforms = recycled<float>({nb_boards, 1, kNumPowers, lengths.steps});
    {
      const py::gil_scoped_release unlocked;
      const auto prepare = [&](int board) { games_.row(rows[board]).prefetch_position(); };
      games_.in_parallel(nb_boards, prepare, [&](int board) {
        const Lockstep::Row& row = games_.row(rows[board]);
        const Game& game = row.trajectory->game();
        boards.set(board, game, game.position(), game.last_movement());
        steps.set(board, row.lists);
        write_uniforms(row, lengths.steps, uniforms.mutable_data(board));
      });
    }
    py::dict arrays = boards.finish();
    steps.add_to(arrays);
    arrays["temperature"] = filled({nb_boards, 1}, temperature);
    arrays["uniforms"] = uniforms;
    return arrays;
  }

 private:
  struct Lengths {
    int options = 1, steps = 1;
  };

  static void write_uniforms(const Lockstep::Row& row, int width, float* out) {
    std::fill_n(out, kNumPowers * width, 0.f);
    for (Power power = 0; power < kNumPowers; ++power, out += width) {
      Random random = row.trajectory->key().for_orders(power);
      std::generate_n(out, row.lists.step_counts[power], [&] { return random.short_fraction(); });
    }
  }

  std::vector<int> all_rows() const {
    std::vector<int> rows(games_.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }

  Lengths longest(const std::vector<int>& rows) const {
    Lengths lengths;
    for (const int index : rows) {
      const Lockstep::Row& row = games_.row(index);
      lengths.options = std::max(lengths.options, static_cast<int>(row.lists.options.size()));
      lengths.steps = std::max(lengths.steps, row.most_steps);
    }
    return lengths;
  }

  std::shared_ptr<PyVariant> variant_;
  Lockstep games_;
  std::vector<py::object> owners_;  // of the trajectories, by row
  bool keeps_history_;
};

}  // namespace

void bind_lockstep(py::module_& module) {
  py::class_<PyLockstep>(module, "Lockstep")
      .def(py::init<std::shared_ptr<PyVariant>, int, int, bool>(), py::arg("variant").none(false),
           py::arg("nb_rows"), py::arg("nb_threads"), py::arg("keeps_history"))
      .def("seat", &PyLockstep::seat)
      .def("choose", &PyLockstep::choose)
      .def("play", &PyLockstep::play)
      .def("random_choices", &PyLockstep::random_choices)
      .def("inputs", &PyLockstep::inputs);
}

}  // namespace diplo
