#include "play/trajectory.h"

#include <cmath>

#include "bindings/arrays.h"
#include "record/encoder.h"
#include "record/fields.h"

namespace diplo {
namespace {

Power power_of(Trajectory& self, py::handle name) { return variant_of(self.game()).power_of(name); }

// The number of positions from `begin` to the one reached.
int count_positions(const Trajectory& self, int begin) {
  if (begin < 0 || begin > self.nb_phases()) throw py::index_error("no such phase");
  return self.nb_phases() - begin + 1;
}

py::array_t<double> tallies(const Trajectory& self, int begin) {
  py::array_t<double> array({count_positions(self, begin), kTallyRows, kNumPowers});
  for (int phase_ix = begin; phase_ix <= self.nb_phases(); ++phase_ix) {
    write_tally(self.position(phase_ix).tally(self.map()), array.mutable_data(phase_ix - begin));
  }
  return array;
}

// NaN where there is none.
py::array_t<double> values(const Trajectory& self, int begin) {
  py::array_t<double> array({count_positions(self, begin), kNumPowers});
  double* out = array.mutable_data();
  for (int phase_ix = begin; phase_ix <= self.nb_phases(); ++phase_ix) {
    const Decisions& decisions = self.decisions(phase_ix);
    const PowerMask lacking = self.map().playing & ~decisions.valued;
    for (Power power = 0; power < kNumPowers; ++power) {
      *out++ = lacking & mask_of(power) ? NAN : decisions.values[power];
    }
  }
  return array;
}

std::optional<std::pair<int64_t, int64_t>> version_range(const Trajectory& self, int begin, int end,
                                                         PowerMask powers) {
  std::optional<std::pair<int64_t, int64_t>> range;
  for (int phase_ix = begin; phase_ix < end; ++phase_ix) {
    for (const Power power : self.map().powers) {
      const int64_t version = self.decisions(phase_ix).versions[power];
      if (!(powers & mask_of(power)) || version == kNoVersion) continue;
      if (!range) range = {version, version};
      range = {std::min(range->first, version), std::max(range->second, version)};
    }
  }
  return range;
}

// Time is the first axis, and `values` has one step more than `rewards`. Each NaN in it becomes
// the step's reward plus the discounted value that follows, or 0 in the last step.
py::array_t<double> fill_values(const InputArray<double>& rewards, const InputArray<double>& values,
                                double gamma) {
  const py::ssize_t nb_steps = values.ndim() ? values.shape(0) : 0;
  const py::ssize_t width = values.size() - rewards.size();
  if (!nb_steps || width * nb_steps != values.size()) {
    throw InputError("the values should have one step more than the rewards");
  }
  py::array_t<double> array(Shape(values.shape(), values.shape() + values.ndim()), values.data());
  double* filled = array.mutable_data();
  for (py::ssize_t cell = values.size() - 1; cell >= 0; --cell) {
    if (!std::isnan(filled[cell])) continue;
    filled[cell] = cell < rewards.size() ? rewards.data()[cell] + gamma * filled[cell + width] : 0;
  }
  return array;
}

py::bytes encode_targets(const Trajectory& self, const InputArray<float>& rewards,
                         const InputArray<float>& returns) {
  return encoded([&](WireWriter& out) {
    for (const auto& [number, array] :
         {std::pair(field::game::kRewards, &rewards), std::pair(field::game::kReturns, &returns)}) {
      const auto table = array->unchecked<2>();
      if (table.shape(1) != kNumPowers) throw InputError("targets need seven columns");
      for (const Power power : self.map().powers) {
        out.message_entry(number, self.map().power_names[power], [&] {
          out.nested(field::kListValue, [&] {
            for (py::ssize_t row = 0; row < table.shape(0); ++row) out.raw_float(table(row, power));
          });
        });
      }
    }
  });
}

// Plays the new phases of a partial game again, and moves to the position that it stopped at.
// Returns its encoded MemorySpans.
std::vector<py::bytes> replay(Trajectory& self, std::string_view saved_game) {
  const Variant& variant = self.game().variant();
  const DecodedGame game(variant.map, saved_game);
  for (size_t index = game.start_phase_ix; index + 1 < game.phases.size(); ++index) {
    DecodedPhase phase(variant, game.phases[index]);
    if (game.meaning.empty()) phase.decisions.valued = 0;  // They could be of anything.
    self.replay(phase);
  }
  self.set_position(DecodedPhase(variant, game.phases.back()).playable_position());
  return std::vector<py::bytes>(game.memories.begin(), game.memories.end());
}

}  // namespace

void bind_trajectory(py::module_& module) {
  using Self = Trajectory;
  module.def("fill_values", &fill_values);
  py::class_<Self>(module, "Trajectory")
      .def(py::init([](const Game& start, uint64_t seed, uint64_t game_number, int max_nb_years,
                       bool auto_draw, int nb_thrashing_states,
                       const std::vector<std::string>& bots) {
        return Self(start, seed, game_number, {max_nb_years, auto_draw, nb_thrashing_states},
                    bots_named(bots));
      }))
      .def("game", &Self::game, py::return_value_policy::reference_internal)
      .def("nb_phases", &Self::nb_phases)
      .def("done_reason", [](const Self& self) { return self.ending().reason; })
      .def("phase",
           [](Self& self, int phase_ix) {
             return ProcessedPhase{self.game().shared_variant(), self.record(phase_ix).played};
           })
      .def(
          "give",
          [](Self& self, py::handle power, py::handle orders, const std::vector<float>& log_probs) {
            self.give(power_of(self, power), TextList(orders, "orders").texts, log_probs);
          })
      .def("assess",
           [](Self& self, py::handle power, std::optional<float> value, float draw_prob,
              std::optional<int64_t> version) {
             self.assess(power_of(self, power), value, draw_prob, version.value_or(kNoVersion));
           })
      .def("note_search",
           [](Self& self, py::handle power, float value, decltype(SearchRecord::order_sets) sets) {
             self.note_search({power_of(self, power), value, std::move(sets)});
           })
      .def("play",
           [](Self& self, int nb_phases) {
             for (; nb_phases > 0 && !self.is_done(); --nb_phases) self.step();
             return self.is_done();
           })
      .def("replay", &replay)
      .def("set_position",
           [](Self& self, const Game& game) {
             if (&game.variant() != &self.game().variant())
               throw InputError("the game is on another map");
             self.set_position(game.position());
           })
      .def("end", &Self::end)
      .def("orders",
           [](Self& self, int phase_ix) {
             return orders_to_dict(variant_of(self.game()), self.record(phase_ix).played.orders);
           })
      .def("history_start", &Self::history_start)
      .def("count_transitions", &Self::count_transitions)
      .def("version_range", &version_range)
      .def("tallies", &tallies)
      .def("values", &values)
      .def("encode_state",
           [](Self& self, int phase_ix, std::string_view game_id) {
             return encoded([&](WireWriter& out) {
               Encoder(self.game().variant(), out, game_id, false)
                   .write_state(self.position(phase_ix), true);
             });
           })
      .def("encode_phases",
           [](const Self& self, int begin, int end, std::string_view game_id, bool is_compact) {
             return encoded([&](WireWriter& out) {
               self.encode_phases(begin, end, game_id, is_compact, out);
             });
           })
      .def("encode_last_phase",
           [](const Self& self, std::string_view game_id, bool is_compact) {
             return encoded(
                 [&](WireWriter& out) { self.encode_last_phase(game_id, is_compact, out); });
           })
      .def("encode_targets", &encode_targets);
}

}  // namespace diplo
