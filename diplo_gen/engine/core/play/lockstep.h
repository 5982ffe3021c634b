// Games that each play one phase at a time, together. A game has a row, and depends on no other
// row, so the number of threads changes nothing. One thread calls it.
#pragma once

#include <functional>

#include "play/trajectory.h"
#include "record/steps.h"

namespace diplo {

class Lockstep {
 public:
  struct Row {
    explicit Row(const Variant& variant) : lists(variant) {}

    void prefetch_steps() const;
    void prefetch_position() const;

    Trajectory* trajectory = nullptr;
    PowerMask choosers = 0;  // the powers whose orders come from `choose`
    StepLists lists;         // of the position reached
    // For the next phase: each power's options, by their places in `lists`.
    std::vector<std::pair<Power, int16_t>> chosen;
    Tally tally;            // of the position reached
    uint64_t nb_draws = 0;  // by `draw_picks`, in this position
    OrderSpan legal{};      // copied from the game, whose memory is cold whenever this is needed
  };

  // What the calling thread reads of every row, while the other threads have nothing to do. It is
  // kept apart from the rows, so that it fills few cache lines.
  struct Summary {
    int nb_options = 0;
    int most_steps = 0;  // of any power
    bool has_ended = false;
  };

  // Picks are by row, power and step, with `width` steps for each power.
  template <typename Number>
  struct Picks {
    Number* cells;
    int width;

    Number* of(int row, Power power) const {
      return cells + (static_cast<size_t>(row) * kNumPowers + power) * width;
    }
  };

  using Visit = std::function<void(int)>;
  using NoteTallies = std::function<void(int row, const Tally& before, const Tally& after)>;

  Lockstep(const Variant& variant, int nb_rows, int nb_threads);

  int size() const { return static_cast<int>(rows_.size()); }
  const Row& row(int index) const { return rows_[index]; }
  // By row. Throws InputError if a row has no game.
  const std::vector<Summary>& summaries() const;

  // The trajectory must live for as long as it has the row. Call it again if the position is set.
  void seat(int index, Trajectory& trajectory, PowerMask choosers);
  // Takes each step's option, counted from its start. Throws InputError for the first row that has
  // one outside its step or closed, and then takes none.
  void choose(Picks<const int32_t> picks);
  // Plays a phase of every game, with the choices taken and the bots' orders. It calls `note` for
  // each row, on any of the threads.
  void play(const NoteTallies& note);
  // Uniform among each step's open options, and 0 where there is no step. Each call draws anew.
  void draw_picks(Picks<int32_t> picks);

  // Calls visit(0) to visit(count - 1), in any order and on any of the threads. A thread may call
  // `prepare` with a number that it is about to visit. The calling thread first runs `meanwhile`.
  void in_parallel(int count, const Visit& prepare, const Visit& visit,
                   const std::function<void()>& meanwhile = {}) const;

 private:
  void require_games() const;
  void require_steps(int width) const;
  void list_position(int index);

  std::vector<Row> rows_;
  std::vector<Summary> summaries_;
  int nb_seated_ = 0;
  int nb_threads_;
};

}  // namespace diplo
