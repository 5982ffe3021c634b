#include "play/lockstep.h"

#include <algorithm>
#include <atomic>
#include <future>

namespace diplo {
namespace {

constexpr int kRowsAtATime = 16;

// Only in winter do steps share their options. Elsewhere the provinces need not be fetched.
bool may_close(const StepLists::Step* steps, int nb_steps) {
  return nb_steps > 1 && steps[0].start == steps[1].start;
}

// Returns what is wrong with the picks, or nothing.
std::string take_picks(Lockstep::Row& row, Power power, const StepLists::Step* steps,
                       const int32_t* picks) {
  const int nb_steps = row.lists.step_counts[power];
  const bool is_shared = may_close(steps, nb_steps);
  LocSet ordered{};
  for (int step = 0; step < nb_steps; ++step) {
    const int32_t pick = picks[step];
    const auto fault = [&](const std::string& problem) {
      const Game& game = row.trajectory->game();
      return "the choice at step " + std::to_string(step) + " of " + game.map().power_names[power] +
             " in " + game.position().phase.name() + " is " + std::to_string(pick) + ", but " +
             problem;
    };
    if (pick < 0 || pick >= steps[step].size) {
      return fault("there are " + std::to_string(steps[step].size) + " options");
    }
    const int place = steps[step].start + pick;
    if (is_shared) {
      if (!row.lists.is_open(place, ordered)) {
        const std::string& name = row.trajectory->map().loc_names[row.lists.provinces[place]];
        return fault(name + " has an order already");
      }
      row.lists.close(place, ordered);
    }
    row.chosen.emplace_back(power, place);
  }
  return {};
}

// A step's option is drawn again until it is an open one, and there always is one.
void draw_power(const StepLists& lists, const StepLists::Step* steps, int nb_steps, Random& random,
                int32_t* picks) {
  const bool is_shared = may_close(steps, nb_steps);
  LocSet ordered{};
  for (int step = 0; step < nb_steps; ++step) {
    do {
      picks[step] = random.below(steps[step].size);
    } while (is_shared && !lists.is_open(steps[step].start + picks[step], ordered));
    if (is_shared) lists.close(steps[step].start + picks[step], ordered);
  }
}

}  // namespace

void Lockstep::Row::prefetch_steps() const {
  prefetch(lists.steps.data(), lists.steps.size());
  prefetch(lists.step_counts.data());
  prefetch(chosen.data(), lists.steps.size());
}

void Lockstep::Row::prefetch_position() const {
  prefetch_steps();
  prefetch(trajectory);
  prefetch(&tally);
  prefetch(lists.option_counts.data());
  prefetch(lists.options.data(), lists.options.size());
  prefetch(lists.provinces.data(), lists.provinces.size());
}

Lockstep::Lockstep(const Variant& variant, int nb_rows, int nb_threads)
    : rows_(nb_rows, Row(variant)), summaries_(nb_rows), nb_threads_(nb_threads) {}

const std::vector<Lockstep::Summary>& Lockstep::summaries() const {
  require_games();
  return summaries_;
}

void Lockstep::seat(int index, Trajectory& trajectory, PowerMask choosers) {
  Row& row = rows_.at(index);
  if (!row.trajectory) ++nb_seated_;
  row.trajectory = &trajectory;
  row.choosers = choosers;
  list_position(index);
}

void Lockstep::list_position(int index) {
  Row& row = rows_[index];
  const Game& game = row.trajectory->game();
  row.lists.clear();
  row.lists.add(game);
  row.chosen.clear();
  row.tally = game.position().tally(game.map());
  row.nb_draws = 0;
  row.legal = game.legal_orders().all();
  summaries_[index] = {static_cast<int>(row.lists.options.size()), row.lists.most_steps(),
                       row.trajectory->is_done()};
}

void Lockstep::require_games() const {
  if (nb_seated_ < size()) throw InputError("a row has no game");
}

void Lockstep::require_steps(int width) const {
  for (const Summary& summary : summaries()) {
    if (summary.most_steps > width) throw InputError("there are too few steps");
  }
}

void Lockstep::choose(Picks<const int32_t> picks) {
  require_steps(picks.width);
  std::vector<std::string> faults(rows_.size());
  const auto prepare = [&](int index) { rows_[index].prefetch_steps(); };
  in_parallel(size(), prepare, [&](int index) {
    Row& row = rows_[index];
    row.chosen.clear();
    const StepLists::Step* steps = row.lists.steps.data();
    for (Power power = 0; power < kNumPowers; steps += row.lists.step_counts[power++]) {
      if (!(row.choosers & mask_of(power)) || !faults[index].empty()) continue;
      faults[index] = take_picks(row, power, steps, picks.of(index, power));
    }
  });
  for (int index = 0; index < size(); ++index) {
    if (faults[index].empty()) continue;
    for (Row& row : rows_) row.chosen.clear();
    throw InputError("game " + std::to_string(index) + ": " + faults[index]);
  }
}

void Lockstep::play(const NoteTallies& note) {
  require_games();
  const auto prepare = [&](int index) {
    rows_[index].prefetch_position();
    prefetch(rows_[index].legal.first, rows_[index].legal.size());
  };
  in_parallel(size(), prepare, [&](int index) {
    Row& row = rows_[index];
    Game& game = row.trajectory->game();
    // Given to the game and not to the trajectory, they are recorded without a policy.
    for (const auto& [power, place] : row.chosen) {
      game.give_legal(power, game.variant().vocabulary.order(row.lists.options[place]));
    }
    const Tally before = row.tally;
    row.trajectory->step();
    list_position(index);
    note(index, before, row.tally);
  });
}

void Lockstep::draw_picks(Picks<int32_t> picks) {
  require_steps(picks.width);
  const auto prepare = [&](int index) { rows_[index].prefetch_steps(); };
  in_parallel(size(), prepare, [&](int index) {
    Row& row = rows_[index];
    const PhaseKey key = row.trajectory->key();
    Random random{key.seed, key.game_number, key.phase_ix, kNobody, row.nb_draws++};
    std::fill_n(picks.of(index, 0), kNumPowers * picks.width, 0);
    const StepLists::Step* steps = row.lists.steps.data();
    for (Power power = 0; power < kNumPowers; steps += row.lists.step_counts[power++]) {
      draw_power(row.lists, steps, row.lists.step_counts[power], random, picks.of(index, power));
    }
  });
}

// No thread outlives the call, so a process may fork between two of them.
void Lockstep::in_parallel(int count, const Visit& prepare, const Visit& visit,
                           const std::function<void()>& meanwhile) const {
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int first; (first = next.fetch_add(kRowsAtATime)) < count;) {
      const int end = std::min(count, first + kRowsAtATime);
      prepare(first);
      for (int index = first; index < end; ++index) {
        if (index + 1 < end) prepare(index + 1);
        visit(index);
      }
    }
  };
  const int nb_threads = std::min(nb_threads_, count / kRowsAtATime);
  std::vector<std::future<void>> helpers;  // An exception waits for them too.
  for (int thread = 1; thread < nb_threads; ++thread) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  if (meanwhile) meanwhile();
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace diplo
