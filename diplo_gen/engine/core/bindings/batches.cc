// Saved games as training arrays. diplo_gen/data/batches.py describes each of them.

#include "bindings/arrays.h"
#include "record/checks.h"
#include "record/choices.h"
#include "record/trimmer.h"

namespace diplo {
namespace {

template <typename T>
py::array_t<T> filled(Shape shape, T value) {
  py::array_t<T> array(std::move(shape));
  std::fill_n(array.mutable_data(), array.size(), value);
  return array;
}

// What the batch holds for each board and power.
struct PowerArrays {
  explicit PowerArrays(py::ssize_t nb_boards)
      : shape{nb_boards, kNumPowers},
        is_learner(filled(shape, false)),
        mask(filled(shape, false)),
        has_policy(filled(shape, false)),
        has_search(filled(shape, false)),
        search_values(filled(shape, 0.f)),
        temperatures(filled(shape, 0.f)),
        values(filled(shape, 0.f)),
        next_values(filled(shape, 0.f)),
        rewards(filled(shape, 0.f)),
        returns(filled(shape, 0.f)),
        versions(filled(shape, kNoVersion)) {}

  Shape shape;
  py::array_t<bool> is_learner, mask, has_policy, has_search;
  py::array_t<float> search_values, temperatures, values, next_values, rewards, returns;
  py::array_t<int64_t> versions;
};

class BatchBuilder {
 public:
  BatchBuilder(const std::shared_ptr<PyVariant>& variant, py::ssize_t nb_boards)
      : game_(variant),
        inputs_(*variant, nb_boards),
        powers_(nb_boards),
        game_ix_(Shape{nb_boards}),
        done_(filled({nb_boards}, false)) {
    choices_.reserve(nb_boards * variant->map.centers.size());
    offers_.reserve(choices_.capacity());
  }

  void add(const DecodedGame& saved, int game_ix, PowerMask learners) {
    const int nb_played = static_cast<int>(saved.phases.size()) - 1;
    const bool is_over = saved.has_ending || !saved.is_partial;
    std::optional<PlayedPhase> last_movement;
    if (!saved.previous_movement.empty()) {
      last_movement = DecodedPhase(game_.variant(), saved.previous_movement).as_written();
    }
    for (int index = 0; index <= nb_played; ++index) {
      const DecodedPhase phase(game_.variant(), saved.phases[index], Detail::kForLearning);
      if (index > saved.start_phase_ix && !(index == nb_played && is_over)) {
        for (const Power power : game_.map().powers) {
          if (!(learners & mask_of(power))) continue;
          powers_.next_values.mutable_data()[cell(row_ - 1, power)] = phase.decisions.values[power];
        }
      }
      if (index == nb_played) break;
      PlayedPhase written = phase.as_written();
      if (index >= saved.start_phase_ix) {
        const bool is_retreat = written.position.phase.is_retreat();
        game_.set_position(is_retreat ? phase.playable_position() : written.position);
        inputs_.add(game_, written.position, last_movement ? &*last_movement : nullptr);
        add_powers(saved, phase, index, learners);
        add_searches(phase, learners);
        game_ix_.mutable_data()[row_] = game_ix;
        done_.mutable_data()[row_++] = is_over && index + 1 == nb_played;
      }
      if (written.position.phase.is_movement()) last_movement = std::move(written);
    }
  }

  py::dict finish() const {
    py::dict arrays = inputs_.finish();
    add_choice_arrays(arrays);
    add_search_arrays(arrays);
    using py::arg;
    const PowerArrays& own = powers_;
    return py::dict(**arrays, arg("is_learner") = own.is_learner, arg("mask") = own.mask,
                    arg("has_policy") = own.has_policy, arg("temperatures") = own.temperatures,
                    arg("values") = own.values, arg("next_values") = own.next_values,
                    arg("rewards") = own.rewards, arg("returns") = own.returns,
                    arg("versions") = own.versions, arg("game_ix") = game_ix_, arg("done") = done_);
  }

 private:
  static py::ssize_t cell(py::ssize_t row, Power power) { return row * kNumPowers + power; }

  void add_powers(const DecodedGame& saved, const DecodedPhase& phase, int index,
                  PowerMask learners) {
    const size_t first_choice = choices_.size();
    PowerMask ordered = 0;
    for (const auto& [power, order] : phase.orders) ordered |= mask_of(power);
    for (const Power power : game_.map().powers) {
      if (!(learners & mask_of(power))) continue;
      const py::ssize_t at = cell(row_, power);
      for (const auto* list : {&saved.rewards[power], &saved.returns[power]}) {
        if (list->size() + 1 == saved.phases.size()) continue;
        throw InputError(game_.map().power_names[power] +
                         " needs one reward and one return a phase");
      }
      powers_.is_learner.mutable_data()[at] = true;
      powers_.mask.mutable_data()[at] = ordered & mask_of(power);
      powers_.has_policy.mutable_data()[at] =
          list_choices(game_, phase, power, first_choice, choices_, offers_);
      powers_.temperatures.mutable_data()[at] = saved.temperatures[power];
      powers_.values.mutable_data()[at] = phase.decisions.values[power];
      powers_.rewards.mutable_data()[at] = saved.rewards[power][index];
      powers_.returns.mutable_data()[at] = saved.returns[power][index];
      powers_.versions.mutable_data()[at] = phase.decisions.versions[power];
    }
    choice_counts_.push_back(static_cast<int>(choices_.size() - first_choice));
    offer_ends_.push_back(offers_.size());
  }

  void add_searches(const DecodedPhase& phase, PowerMask learners) {
    for (const SearchRecord& search : phase.decisions.searches) {
      if (!(learners & mask_of(search.power))) continue;
      powers_.has_search.mutable_data()[cell(row_, search.power)] = true;
      powers_.search_values.mutable_data()[cell(row_, search.power)] = search.value;
      list_marginals(game_, search, marginals_);
      marginal_rows_.resize(marginals_.size(), row_);
    }
  }

  void add_search_arrays(py::dict& arrays) const {
    // The system provides NumPy's zeros as they are touched, so without a search they are free.
    py::array_t<float> policy =
        py::module_::import("numpy").attr("zeros")(arrays["candidates"].attr("shape"), "float32");
    for (size_t index = 0; index < marginals_.size(); ++index) {
      // Only WAIVE can come twice in a row, from powers that draw independently.
      float& played = policy.mutable_at(marginal_rows_[index], marginals_[index].candidate);
      played += (1 - played) * marginals_[index].probability;
    }
    arrays["search_policy"] = policy;
    arrays["has_search"] = powers_.has_search;
    arrays["search_values"] = powers_.search_values;
  }

  void add_choice_arrays(py::dict& arrays) const {
    const auto candidates = arrays["candidates"].cast<py::array_t<int32_t>>();
    const py::ssize_t width = candidates.shape(1);
    int most = 1;
    for (const int count : choice_counts_) most = std::max(most, count);
    const Shape shape{row_, most};
    auto index = filled<int32_t>(shape, 0), ids = filled<int32_t>(shape, kPaddingId);
    auto power = filled<int8_t>(shape, -1);
    auto may_waive = filled(shape, false);
    auto log_probs = filled(shape, 0.f);
    auto first = filled<int8_t>({row_, width}, 0), last = filled<int8_t>({row_, width}, -1);

    const ScoredChoice* choice = choices_.data();
    const Offer* offer = offers_.data();
    for (py::ssize_t row = 0; row < row_; ++row) {
      for (py::ssize_t at = row * most; at < row * most + choice_counts_[row]; ++at, ++choice) {
        index.mutable_data()[at] = choice->candidate;
        ids.mutable_data()[at] = candidates.data()[row * width + choice->candidate];
        power.mutable_data()[at] = static_cast<int8_t>(choice->power);
        may_waive.mutable_data()[at] = choice->may_waive;
        log_probs.mutable_data()[at] = choice->log_prob;
      }
      int8_t *firsts = first.mutable_data() + row * width,
             *lasts = last.mutable_data() + row * width;
      for (; offer != offers_.data() + offer_ends_[row]; ++offer) {
        const auto [start, count, own] = *offer;
        if (lasts[start] < 0) std::fill_n(firsts + start, count, own);
        std::fill_n(lasts + start, count, own);
      }
    }
    using py::arg;
    arrays.attr("update")(arg("choices") = index, arg("orders") = ids, arg("choice_powers") = power,
                          arg("may_waive") = may_waive, arg("log_probs") = log_probs,
                          arg("first_choice") = first, arg("last_choice") = last);
  }

  Game game_;
  ModelInputs inputs_;
  PowerArrays powers_;
  py::array_t<int32_t> game_ix_;
  py::array_t<bool> done_;
  py::ssize_t row_ = 0;
  // Of all the boards, end to end.
  std::vector<ScoredChoice> choices_;
  std::vector<Offer> offers_;
  std::vector<size_t> offer_ends_;
  std::vector<int> choice_counts_;
  std::vector<Marginal> marginals_;
  std::vector<py::ssize_t> marginal_rows_;
};

// `powers` of 0 takes each game's own learner_powers.
py::dict decode_batch(const std::shared_ptr<PyVariant>& variant,
                      const std::vector<py::bytes>& games, PowerMask powers) {
  std::vector<DecodedGame> decoded;
  py::ssize_t nb_boards = 0;
  for (const py::bytes& bytes : games) {
    const DecodedGame& game = decoded.emplace_back(variant->map, std::string_view(bytes));
    nb_boards += static_cast<py::ssize_t>(game.phases.size()) - 1 - game.start_phase_ix;
  }
  BatchBuilder builder(variant, nb_boards);
  for (size_t index = 0; index < decoded.size(); ++index) {
    builder.add(decoded[index], static_cast<int>(index), powers ? powers : decoded[index].learners);
  }
  return builder.finish();
}

}  // namespace

void bind_batches(py::module_& module) {
  const py::arg variant = py::arg("variant").none(false);
  module.def("decode_batch", &decode_batch, variant, py::arg("games"), py::arg("powers"));
  module.def("trim_game", [](const py::iterable& pieces) {
    Trimmer trimmer;
    for (const py::handle piece : pieces) trimmer.feed(piece.cast<std::string_view>());
    return py::bytes(trimmer.finish());
  });
  module.def("parsed_size_bound", &parsed_size_bound);
  module.def("map_name_of", [](std::string_view game) { return py::bytes(decode_map_name(game)); });
  module.def(
      "check_game",
      [](const std::shared_ptr<PyVariant>& own, std::string_view game, bool follows_rules) {
        check_game(own, game, follows_rules);
      },
      variant, py::arg("game"), py::arg("follows_rules"));
}

}  // namespace diplo
