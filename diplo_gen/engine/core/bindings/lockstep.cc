// Games in lockstep, as arrays. The work is done without the GIL, so the caller must see to it that
// no other thread uses these games meanwhile.
#include "play/lockstep.h"

#include <algorithm>
#include <numeric>

#include "bindings/arrays.h"

namespace diplo {
namespace {

using Rows = std::vector<int>;

struct Lengths {
  int options = 1, steps = 1;
};

// The inputs of sample_orders, for one set of orders. Boards are set in any order, without the GIL.
class SamplingInputs {
 public:
  SamplingInputs(const Map& map, int nb_boards, Lengths lengths)
      : boards_(map, nb_boards),
        steps_(nb_boards, lengths.options, lengths.steps),
        uniforms_(recycled<float>({nb_boards, 1, kNumPowers, lengths.steps})) {}

  void set(int board, const Lockstep::Row& row) {
    const Game& game = row.trajectory->game();
    boards_.set(board, game, game.position(), game.last_movement());
    steps_.set(board, row.lists);
    const py::ssize_t width = uniforms_.shape(3);
    float* out = uniforms_.mutable_data(board);
    std::fill_n(out, kNumPowers * width, 0.f);
    for (Power power = 0; power < kNumPowers; ++power, out += width) {
      Random random = row.trajectory->key().for_orders(power);
      std::generate_n(out, row.lists.step_counts[power], [&] { return random.short_fraction(); });
    }
  }

  py::dict finish(float temperature) const {
    py::dict arrays = boards_.finish();
    steps_.add_to(arrays);
    arrays["temperature"] = filled({uniforms_.shape(0), 1}, temperature);
    arrays["uniforms"] = uniforms_;
    return arrays;
  }

 private:
  BoardInputs boards_;
  StepInputs steps_;
  py::array_t<float> uniforms_;
};

Rows first_rows(int count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

class PyLockstep {
 public:
  PyLockstep(std::shared_ptr<PyVariant> variant, int nb_rows, int nb_threads, bool keeps_history)
      : variant_(std::move(variant)),
        games_(*variant_, nb_rows, nb_threads),
        owners_(nb_rows),
        keeps_history_(keeps_history) {}

  void seat(int row, const py::object& owner, PowerMask choosers) {
    if (std::binary_search(rows_in_use_.begin(), rows_in_use_.end(), row)) {
      throw InputError("a game cannot be replaced in the middle of a step");
    }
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

  // The tallies, by before or after the phase, kind, row and power; and the rows that it has ended.
  py::tuple play() {
    py::array_t<double> tallies({2, kTallyRows, games_.size(), kNumPowers});
    auto cells = tallies.mutable_unchecked<4>();
    const auto write = [&](int moment, int row, const Tally& tally) {
      std::array<double, kTallyRows * kNumPowers> counts;
      write_tally(tally, counts.data());
      for (int kind = 0; kind < kTallyRows; ++kind) {
        std::copy_n(&counts[kind * kNumPowers], kNumPowers, &cells(moment, kind, row, 0));
      }
    };
    {
      const py::gil_scoped_release unlocked;
      games_.play([&](int row, const Tally& before, const Tally& after) {
        write(0, row, before);
        write(1, row, after);
      });
    }
    const std::vector<Lockstep::Summary>& summaries = games_.summaries();
    Rows ended;
    for (int row = 0; row < games_.size(); ++row) {
      if (summaries[row].has_ended) ended.push_back(row);
    }
    return py::make_tuple(tallies, ended);
  }

  py::array_t<int32_t> random_choices() {
    const int width = longest(first_rows(games_.size())).steps;
    auto picks = recycled<int32_t>({games_.size(), kNumPowers, width});
    {
      const py::gil_scoped_release unlocked;
      games_.draw_picks({picks.mutable_data(), width});
    }
    return picks;
  }

  // Of those rows, or of all.
  py::dict inputs(std::optional<Rows> wanted, float temperature) const {
    const Rows rows = wanted ? std::move(*wanted) : first_rows(games_.size());
    const int nb_boards = static_cast<int>(rows.size());
    SamplingInputs arrays(variant_->map, nb_boards, longest(rows));
    write(arrays, first_rows(nb_boards), rows);
    return arrays.finish(temperature);
  }

  // Calls `change`, which may seat other games in the `changing` rows and only read the rest. Then
  // returns what it returned, and the inputs of all the rows. The other threads start on those that
  // stay, so they need not wait for Python.
  py::tuple inputs_after(const py::function& change, Rows changing, float temperature) {
    const Rows all = first_rows(games_.size());
    std::sort(changing.begin(), changing.end());
    Rows staying;
    std::set_difference(all.begin(), all.end(), changing.begin(), changing.end(),
                        std::back_inserter(staying));
    const Lengths lengths = longest(staying);
    SamplingInputs arrays(variant_->map, games_.size(), lengths);
    py::object returned;
    rows_in_use_ = staying;
    try {
      write(arrays, staying, staying, [&] {
        const py::gil_scoped_acquire locked;
        returned = change();
      });
    } catch (...) {
      rows_in_use_.clear();
      throw;
    }
    rows_in_use_.clear();
    // Among many games in play, a new one seldom has the longest lists.
    const Lengths needed = longest(changing);
    if (needed.options > lengths.options || needed.steps > lengths.steps) {
      return py::make_tuple(returned, inputs(all, temperature));
    }
    write(arrays, changing, changing);
    return py::make_tuple(returned, arrays.finish(temperature));
  }

 private:
  // Each of the `boards` gets the game in the row that has its place in `rows`.
  void write(SamplingInputs& arrays, const Rows& boards, const Rows& rows,
             const std::function<void()>& meanwhile = {}) const {
    const py::gil_scoped_release unlocked;
    const auto prepare = [&](int place) { games_.row(rows[place]).prefetch_position(); };
    const auto visit = [&](int place) { arrays.set(boards[place], games_.row(rows[place])); };
    games_.in_parallel(static_cast<int>(rows.size()), prepare, visit, meanwhile);
  }

  Lengths longest(const Rows& rows) const {
    Lengths lengths;
    const std::vector<Lockstep::Summary>& summaries = games_.summaries();
    for (const int row : rows) {
      lengths.options = std::max(lengths.options, summaries.at(row).nb_options);
      lengths.steps = std::max(lengths.steps, summaries[row].most_steps);
    }
    return lengths;
  }

  std::shared_ptr<PyVariant> variant_;
  Lockstep games_;
  std::vector<py::object> owners_;  // of the trajectories, by row
  Rows rows_in_use_;                // which other threads are reading while Python runs, in order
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
      .def("inputs", &PyLockstep::inputs)
      .def("inputs_after", &PyLockstep::inputs_after);
}

}  // namespace diplo
