// Saved games as training arrays. diplo_gen/data/batches/batch.py describes each of them.
#include <numeric>
#include <utility>

#include "bindings/arrays.h"
#include "record/checks.h"
#include "record/choices.h"
#include "record/order_counts.h"
#include "record/trimmer.h"
#include "record/values.h"

namespace diplo {
namespace {

// What the batch holds for each board and power.
struct PowerArrays {
  explicit PowerArrays(py::ssize_t nb_boards)
      : shape{nb_boards, kNumPowers},
        is_on_map(filled(shape, false)),
        is_learner(filled(shape, false)),
        is_alive(filled(shape, false)),
        mask(filled(shape, false)),
        has_policy(filled(shape, false)),
        has_search(filled(shape, false)),
        is_searched(filled(shape, false)),
        has_value(filled(shape, false)),
        has_next_value(filled(shape, false)),
        is_cut_short(filled(shape, false)),
        search_values(filled(shape, 0.f)),
        temperatures(filled(shape, 0.f)),
        values(filled(shape, 0.f)),
        next_values(filled(shape, 0.f)),
        rewards(filled(shape, 0.f)),
        returns(filled(shape, 0.f)),
        versions(filled(shape, kNoVersion)) {}

  Shape shape;
  py::array_t<bool> is_on_map, is_learner, is_alive, mask, has_policy, has_search;
  py::array_t<bool> is_searched, has_value, has_next_value, is_cut_short;
  py::array_t<float> search_values, temperatures, values, next_values, rewards, returns;
  py::array_t<int64_t> versions;
};

// How many candidates a province has, who may give them, and which choices they were open to.
struct Span {
  int16_t count;
  int8_t power;
  Offer offer;
};

// A row of bytes that is made of short runs. Writing whole blocks, of which the next run overwrites
// the excess, is quicker than a loop of each run's own length.
class Runs {
 public:
  Runs(py::ssize_t width, int8_t padding) : row_(width + kBlock), padding_(padding) {}

  void add(int8_t value, int count) {
    int8_t* const out = row_.data() + std::exchange(size_, size_ + count);
    for (int at = 0; at < count; at += kBlock) std::memset(out + at, value, kBlock);
  }
  void move_to(int8_t* out) {
    std::fill_n(std::copy_n(row_.data(), size_, out), row_.size() - kBlock - size_, padding_);
    size_ = 0;
  }

 private:
  static constexpr int kBlock = 64;

  std::vector<int8_t> row_;
  size_t size_ = 0;
  int8_t padding_;
};

// One set of a search, whose orders are `count` entries of a list of candidates from `first` on.
struct SearchedSet {
  py::ssize_t row;
  Power power;
  int number;  // among the power's sets
  float probability;
  int first_choice, nb_choices;  // where the power's own choices are in the row
  size_t first, count;
};

// Where a board's entries end in the lists that are kept until the widths are known.
struct Ends {
  size_t candidates = 0, spans = 0, choices = 0;
};

// Games may share an id and even a seed, so the `course` of a complete one counts too.
int64_t key_of(const DecodedGame& game, uint64_t course) {
  uint64_t key = Random{game.seed, game.game_number, course}.next();
  for (const char letter : game.id) key = scramble(key + static_cast<uint8_t>(letter));
  return static_cast<int64_t>(key >> 1);
}

class BatchBuilder {
 public:
  // The nth phase that is added becomes the row `rows[n]`.
  BatchBuilder(const std::shared_ptr<PyVariant>& variant, std::vector<py::ssize_t> rows)
      : game_(variant),
        rows_(std::move(rows)),
        nb_rows_(static_cast<py::ssize_t>(rows_.size())),
        boards_(variant->map, nb_rows_),
        powers_(nb_rows_),
        game_ix_(Shape{nb_rows_}),
        phase_ix_(Shape{nb_rows_}),
        done_(Shape{nb_rows_}) {
    // More than is usual. Pages that stay untouched cost nothing, and growing would touch more.
    // Once a block of under 32 MB is freed, glibc keeps twice as much for the next batch.
    candidates_.reserve(std::clamp<size_t>(15 << 20, nb_rows_ * 1024, nb_rows_ * 4096));
    choices_.reserve(nb_rows_ * variant->map.centers.size());
    spans_.reserve(choices_.capacity());
  }

  // Returns a hash of a complete game's positions.
  uint64_t add(const DecodedGame& saved, int game_ix, PowerMask learners) {
    const int nb_played = static_cast<int>(saved.phases.size()) - 1;
    uint64_t course = 0;
    for (const Power power : game_.map().powers) {
      if (!(learners & mask_of(power)) || saved.start_phase_ix == nb_played) continue;
      if (saved.rewards[power].size() + 1 != saved.phases.size() ||
          saved.returns[power].size() + 1 != saved.phases.size()) {
        throw InputError(game_.map().power_names[power] +
                         " needs one reward and one return a phase");
      }
    }
    std::optional<PlayedPhase> last_movement;
    if (!saved.previous_movement.empty()) {
      last_movement = DecodedPhase(game_.variant(), saved.previous_movement).as_written();
    }
    for (int index = 0; index <= nb_played; ++index) {
      const DecodedPhase phase(game_.variant(), saved.phases[index], Detail::kForLearning);
      const Values values = values_of(saved, phase, index);
      if (index > saved.start_phase_ix) {
        set_values(rows_[ends_.size() - 1], values, learners, powers_.next_values,
                   powers_.has_next_value);
      }
      if (!saved.is_partial) course = scramble(course + phase.state.unchecked().hash(game_.map()));
      if (index == nb_played) break;

      PlayedPhase written = phase.as_written();
      if (index >= saved.start_phase_ix) {
        const py::ssize_t row = rows_[ends_.size()];
        const bool is_retreat = written.position.phase.is_retreat();
        game_.set_position(is_retreat ? phase.playable_position() : written.position);
        boards_.set(row, game_, written.position, last_movement ? &*last_movement : nullptr);
        ByLoc<Offer> offers;
        add_powers(row, saved, phase, index, learners, offers);
        set_values(row, values, learners, powers_.values, powers_.has_value);
        add_candidates(offers);
        game_ix_.mutable_data()[row] = game_ix;
        phase_ix_.mutable_data()[row] = saved.first_phase_ix + index;
        done_.mutable_data()[row] = saved.is_over() && index + 1 == nb_played;
        ends_.push_back({candidates_.size(), spans_.size(), choices_.size()});
      }
      if (written.position.phase.is_movement()) last_movement = std::move(written);
    }
    return course;
  }

  py::dict finish() const {
    py::dict arrays = boards_.finish();
    add_padded_arrays(arrays);
    add_search_arrays(arrays);
    using py::arg;
    const PowerArrays& own = powers_;
    return py::dict(**arrays, arg("is_on_map") = own.is_on_map, arg("is_learner") = own.is_learner,
                    arg("is_alive") = own.is_alive, arg("has_value") = own.has_value,
                    arg("has_next_value") = own.has_next_value,
                    arg("is_cut_short") = own.is_cut_short, arg("mask") = own.mask,
                    arg("has_policy") = own.has_policy, arg("has_search") = own.has_search,
                    arg("is_searched") = own.is_searched, arg("search_values") = own.search_values,
                    arg("temperatures") = own.temperatures, arg("values") = own.values,
                    arg("next_values") = own.next_values, arg("rewards") = own.rewards,
                    arg("returns") = own.returns, arg("versions") = own.versions,
                    arg("game_ix") = game_ix_, arg("phase_ix") = phase_ix_, arg("done") = done_);
  }

 private:
  static void set_values(py::ssize_t row, const Values& values, PowerMask learners,
                         py::array_t<float>& given, py::array_t<bool>& is_usable) {
    for (Power power = 0; power < kNumPowers; ++power) {
      if (!(learners & mask_of(power))) continue;
      given.mutable_data()[row * kNumPowers + power] = values.given[power];
      is_usable.mutable_data()[row * kNumPowers + power] = values.usable & mask_of(power);
    }
  }

  void add_candidates(const ByLoc<Offer>& offers) {
    const LegalOrders& legal = game_.legal_orders();
    const Vocabulary& vocabulary = game_.variant().vocabulary;
    const OrderSpan all = legal.all();
    candidates_.resize(candidates_.size() + all.size());
    std::transform(all.begin(), all.end(), candidates_.end() - all.size(),
                   [&](Order order) { return vocabulary.id_of_legal(order); });
    for (const Loc province : legal.listed()) {
      Span& span = spans_.emplace_back();
      span.count = static_cast<int16_t>(legal.at(province).size());
      span.power = static_cast<int8_t>(legal.giver(province));
      span.offer = offers[province];
    }
  }

  void add_powers(py::ssize_t row, const DecodedGame& saved, const DecodedPhase& phase, int index,
                  PowerMask learners, ByLoc<Offer>& offers) {
    const size_t board_start = choices_.size();
    PowerMask ordered = 0;
    for (const auto& [power, order] : phase.orders) ordered |= mask_of(power);
    const PowerMask alive = game_.position().alive(game_.map());
    for (const Power power : game_.map().powers) {
      const py::ssize_t at = row * kNumPowers + power;
      powers_.is_on_map.mutable_data()[at] = true;
      powers_.is_alive.mutable_data()[at] = alive & mask_of(power);
      if (!(learners & mask_of(power))) continue;
      const int first_choice = static_cast<int>(choices_.size() - board_start);
      powers_.is_learner.mutable_data()[at] = true;
      powers_.mask.mutable_data()[at] = ordered & mask_of(power);
      const bool has_policy = list_choices(game_, phase, power, board_start, choices_, offers);
      powers_.has_policy.mutable_data()[at] = has_policy;
      // Orders that no policy drew have no temperature, and a learner divides by this one.
      const float stated = saved.temperatures[power];
      const bool applies = has_policy || (stated > 0 && !(ordered & mask_of(power)));
      powers_.temperatures.mutable_data()[at] = applies ? stated : 1;
      powers_.is_cut_short.mutable_data()[at] = saved.cut_short & mask_of(power);
      powers_.rewards.mutable_data()[at] = saved.rewards[power][index];
      powers_.returns.mutable_data()[at] = saved.returns[power][index];
      powers_.versions.mutable_data()[at] = phase.decisions.versions[power];
      for (const SearchRecord& search : phase.decisions.searches) {
        if (search.power != power || powers_.has_search.data()[at]) continue;
        add_search(row, search, first_choice,
                   static_cast<int>(choices_.size() - board_start) - first_choice);
      }
      powers_.is_searched.mutable_data()[at] = saved.searchers
                                                   ? has_policy && *saved.searchers & mask_of(power)
                                                   : powers_.has_search.data()[at];
    }
  }

  void add_search(py::ssize_t row, const SearchRecord& search, int first_choice, int nb_choices) {
    powers_.has_search.mutable_data(row)[search.power] = true;
    powers_.search_values.mutable_data(row)[search.power] = search.value;
    if (search.order_sets.size() > kMostSets)
      throw InputError("a search has too many sets of orders");
    int number = 0;
    for (const auto& [ids, probability] : search.order_sets) {
      const size_t first = searched_.size();
      for (const OrderId id : ids) {
        if (id < kWaiveId) continue;
        const Order order = game_.variant().vocabulary.order(id);
        const int candidate = game_.legal_orders().find(game_.map(), search.power, order);
        if (candidate >= 0) searched_.push_back(candidate);
      }
      sets_.push_back({row, search.power, number++, probability, first_choice, nb_choices, first,
                       searched_.size() - first});
    }
  }

  // Each row is written once from end to end, while it is in the processor's cache.
  void add_padded_arrays(py::dict& arrays) const {
    // TensorFlow Serving cannot pad an empty tensor, so there is always a column.
    py::ssize_t width = 1, most = 1;
    Ends from;
    for (const Ends& to : ends_) {
      width = std::max<py::ssize_t>(width, to.candidates - from.candidates);
      most = std::max<py::ssize_t>(most, to.choices - from.choices);
      from = to;
    }
    const Shape by_candidate{nb_rows_, width}, by_choice{nb_rows_, most};
    auto candidates = recycled<int32_t>(by_candidate), counts = recycled<int32_t>({nb_rows_});
    auto owners = recycled<int8_t>(by_candidate), first = recycled<int8_t>(by_candidate),
         last = recycled<int8_t>(by_candidate);
    auto index = filled<int32_t>(by_choice, 0), ids = filled<int32_t>(by_choice, kPaddingId);
    auto power = filled<int8_t>(by_choice, -1);
    auto may_waive = filled(by_choice, false);
    auto log_probs = filled(by_choice, 0.f);

    Runs owner_runs(width, -1), first_runs(width, Offer{}.first), last_runs(width, Offer{}.last);
    from = {};
    for (size_t added = 0; added < ends_.size(); from = ends_[added++]) {
      const Ends& to = ends_[added];
      const py::ssize_t row = rows_[added], count = to.candidates - from.candidates;
      const OrderId* own = candidates_.data() + from.candidates;
      counts.mutable_data()[row] = static_cast<int32_t>(count);
      std::fill_n(std::copy_n(own, count, candidates.mutable_data(row)), width - count, kPaddingId);
      for (size_t at = from.spans; at < to.spans; ++at) {
        const Span span = spans_[at];
        owner_runs.add(span.power, span.count);
        first_runs.add(span.offer.first, span.count);
        last_runs.add(span.offer.last, span.count);
      }
      owner_runs.move_to(owners.mutable_data(row));
      first_runs.move_to(first.mutable_data(row));
      last_runs.move_to(last.mutable_data(row));
      for (size_t at = from.choices, cell = row * most; at < to.choices; ++at, ++cell) {
        const ScoredChoice& choice = choices_[at];
        index.mutable_data()[cell] = choice.candidate;
        ids.mutable_data()[cell] = own[choice.candidate];
        power.mutable_data()[cell] = static_cast<int8_t>(choice.power);
        may_waive.mutable_data()[cell] = choice.may_waive;
        log_probs.mutable_data()[cell] = choice.log_prob;
      }
    }
    using py::arg;
    arrays.attr("update")(arg("candidates") = candidates, arg("candidate_counts") = counts,
                          arg("candidate_powers") = owners, arg("choices") = index,
                          arg("orders") = ids, arg("choice_powers") = power,
                          arg("may_waive") = may_waive, arg("log_probs") = log_probs,
                          arg("first_choice") = first, arg("last_choice") = last);
  }

  void add_search_arrays(py::dict& arrays) const {
    int most_sets = 0;
    for (const SearchedSet& set : sets_) most_sets = std::max(most_sets, set.number + 1);
    const py::ssize_t width = arrays["candidates"].cast<py::array>().shape(1);
    auto policy = zeros<float>({nb_rows_, width});
    auto choices =
        zeros<int32_t>({nb_rows_, most_sets, arrays["choices"].cast<py::array>().shape(1)});
    auto probabilities = zeros<float>({nb_rows_, most_sets, kNumPowers});
    std::vector<float> marginals(width);
    for (auto set = sets_.begin(); set != sets_.end();) {
      const auto first_of_power = set;
      do {
        const auto own = searched_.begin() + set->first, end = own + set->count;
        for (auto candidate = own; candidate != end; ++candidate) {
          if (std::find(own, candidate, *candidate) == candidate)
            marginals[*candidate] += set->probability;
        }
        if (static_cast<int>(set->count) != set->nb_choices) continue;
        std::copy(own, end, choices.mutable_data(set->row, set->number) + set->first_choice);
        probabilities.mutable_at(set->row, set->number, set->power) = set->probability;
      } while (++set != sets_.end() && set->number > 0);
      // Only WAIVE can come twice in a row, from powers that draw independently.
      float* played = policy.mutable_data(first_of_power->row);
      for (py::ssize_t at = 0; at < width; ++at)
        played[at] += (1 - played[at]) * std::exchange(marginals[at], 0);
    }
    arrays["search_policy"] = policy;
    arrays["search_choices"] = choices;
    arrays["search_probs"] = probabilities;
  }

  static constexpr size_t kMostSets = 256;

  Game game_;
  std::vector<py::ssize_t> rows_;
  py::ssize_t nb_rows_;
  BoardInputs boards_;
  PowerArrays powers_;
  py::array_t<int32_t> game_ix_, phase_ix_;
  py::array_t<bool> done_;
  // Of all the boards, end to end.
  std::vector<Ends> ends_;
  std::vector<OrderId> candidates_;
  std::vector<Span> spans_;
  std::vector<ScoredChoice> choices_;
  std::vector<SearchedSet> sets_;
  std::vector<int> searched_;
};

// `powers` of 0 takes each game's own learner_powers. With a seed, the rows are shuffled.
// Returns the arrays; each game's id, key and encoded ReturnMeaning; and by its index, the encoded
// MemorySpans of each game that has any.
py::tuple decode_batch(const std::shared_ptr<PyVariant>& variant,
                       const std::vector<py::bytes>& games, PowerMask powers,
                       std::optional<uint64_t> seed) {
  std::vector<DecodedGame> decoded;
  py::list ids, keys, meanings;
  py::dict memories;
  size_t nb_boards = 0;
  for (const py::bytes& bytes : games) {
    const DecodedGame& game = decoded.emplace_back(variant->map, std::string_view(bytes));
    nb_boards += game.phases.size() - 1 - game.start_phase_ix;
    ids.append(py::bytes(game.id));
    meanings.append(py::bytes(game.meaning));
    if (game.memories.empty()) continue;
    memories[py::int_(decoded.size() - 1)] =
        std::vector<py::bytes>(game.memories.begin(), game.memories.end());
  }
  std::vector<py::ssize_t> rows(nb_boards);
  std::iota(rows.begin(), rows.end(), 0);
  Random random{seed.value_or(0)};
  for (int last = static_cast<int>(nb_boards) - 1; seed && last > 0; --last) {
    std::swap(rows[last], rows[random.below(last + 1)]);
  }
  BatchBuilder builder(variant, std::move(rows));
  for (size_t index = 0; index < decoded.size(); ++index) {
    const DecodedGame& game = decoded[index];
    const PowerMask learners = powers ? powers : game.learners;
    keys.append(key_of(game, builder.add(game, static_cast<int>(index), learners)));
  }
  return py::make_tuple(builder.finish(), ids, keys, meanings, memories);
}

// The options and the steps of sample_orders, from a batch's own arrays.
py::dict list_steps(const PyVariant& variant, const InputArray<int32_t>& candidates,
                    const InputArray<int8_t>& powers, const InputArray<int32_t>& builds_due) {
  const bool fit = candidates.ndim() == 2 && powers.ndim() == 2 && builds_due.ndim() == 2 &&
                   std::equal(candidates.shape(), candidates.shape() + 2, powers.shape()) &&
                   builds_due.shape(0) == candidates.shape(0) && builds_due.shape(1) == kNumPowers;
  if (!fit) throw InputError("the batch's arrays do not fit each other");
  StepLists lists(variant);
  const py::ssize_t width = candidates.shape(1);
  for (py::ssize_t row = 0; row < candidates.shape(0); ++row) {
    lists.add(candidates.data() + row * width, powers.data() + row * width, static_cast<int>(width),
              builds_due.data(row));
  }
  py::dict arrays;
  add_step_arrays(lists, arrays);
  return arrays;
}

}  // namespace

void bind_batches(py::module_& module) {
  const py::arg variant = py::arg("variant").none(false);
  module.def("decode_batch", &decode_batch, variant, py::arg("games"), py::arg("powers"),
             py::arg("seed"));
  module.def("list_steps", &list_steps);
  module.def("trim_game", [](const py::iterable& pieces) {
    Trimmer trimmer;
    for (const py::handle piece : pieces) trimmer.feed(piece.cast<std::string_view>());
    return py::bytes(trimmer.finish());
  });
  module.def(
      "count_orders",
      [](const std::shared_ptr<PyVariant>& own, std::string_view game, py::handle power) {
        const OrderCounts counts = count_orders(own, game, own->power_of(power));
        return py::make_tuple(counts.orders, counts.dropped, counts.own_supports,
                              counts.void_own_supports, counts.convoyed_moves, counts.arrived);
      },
      variant, py::arg("game"), py::arg("power_name"));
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
