// What each order is told of the other units' likely orders. See network/coordination.py.
#pragma once

#include "simd/floats.h"

namespace diplo::kernel {
namespace {

class Hints {
 public:
  Hints(const Geography& geography, int most_orders)
      : chances_(1, packs_for(most_orders)),
        hints_(kHints, packs_for(most_orders)),
        actions_(geography.nb_actions) {}

  void find(const std::vector<Order>& orders, const float* first_guesses) {
    find_runs(orders);
    find_chances(orders, first_guesses);
    add_up_chances(orders);
    const float* chances = chances_.floats(0);
    float *helped = hints_.floats(0), *mine = hints_.floats(1);
    float *theirs = hints_.floats(2), *other_help = hints_.floats(3);
    const int count = static_cast<int>(orders.size());
    for (int index = 0; index < count; ++index) {
      const Order& order = orders[index];
      const Action action = actions_[order.action];
      const float is_help = order.is_help, my_traffic = traffic_[order.viewer][order.aim];
      helped[index] = is_help * (action.chance + 0.02f);
      mine[index] = my_traffic - action.chance;
      theirs[index] = all_traffic_[order.aim] - my_traffic;
      other_help[index] = action.help - is_help * chances[index];
    }
    Lanes* lanes = lanes_of(hints_[0]);
    for (int part = 0; part * kLanes < count; ++part) {
      lanes[part] = lanes[part] > 0 ? log_of(lanes[part]) + 1 : Lanes{};
    }
  }

  const float* operator[](int hint) const { return hints_.floats(hint); }

 private:
  // Orders of one unit that follow each other. Their sums can stay in registers.
  struct Run {
    int first, end;
  };
  struct Action {
    float chance, help;
  };

  void find_runs(const std::vector<Order>& orders) {
    runs_.clear();
    const int count = static_cast<int>(orders.size());
    for (int first = 0, end = 0; first < count; first = end) {
      while (end < count && orders[end].unit == orders[first].unit) ++end;
      runs_.push_back({first, end});
    }
  }

  // A softmax over the orders of each province, but for the division.
  void find_chances(const std::vector<Order>& orders, const float* first_guesses) {
    ByLoc<float> best;
    best.fill(std::numeric_limits<float>::lowest());
    for (const Run run : runs_) {
      float most = best[orders[run.first].origin];
      for (int index = run.first; index < run.end; ++index) {
        most = std::max(most, first_guesses[index]);
      }
      best[orders[run.first].origin] = most;
    }
    float* chances = chances_.floats(0);
    const int count = static_cast<int>(orders.size());
    for (int index = 0; index < count; ++index) {
      chances[index] = first_guesses[index] - best[orders[index].origin];
    }
    // The rest of the last register holds an earlier board's numbers, which are never read.
    Lanes* lanes = lanes_of(chances_[0]);
    for (int part = 0; part * kLanes < count; ++part) lanes[part] = exp_of(lanes[part]);
    totals_ = {};
    for (const Run run : runs_) {
      float total = 0;
      for (int index = run.first; index < run.end; ++index) total += chances[index];
      totals_[orders[run.first].origin] += total;
    }
  }

  void add_up_chances(const std::vector<Order>& orders) {
    std::fill(actions_.begin(), actions_.end(), Action{});
    traffic_ = {};
    float* chances = chances_.floats(0);
    for (const Run run : runs_) {
      const Order& unit = orders[run.first];
      ByLoc<float>& traffic = traffic_[unit.viewer];
      const float scale = 1 / totals_[unit.origin];
      // A unit that helps stays where it is, whichever other it helps.
      float helping = 0;
      int staying = 0;
      for (int index = run.first; index < run.end; ++index) {
        const Order& order = orders[index];
        const float chance = chances[index] *= scale;
        if (order.is_help) {
          actions_[order.action].help += chance;
          helping += chance;
          staying = order.own_action;
        } else {
          actions_[order.own_action].chance += chance;
          traffic[order.end] += chance;
        }
      }
      actions_[staying].chance += helping;
      traffic[unit.origin] += helping;
    }
    all_traffic_ = {};
    for (const ByLoc<float>& traffic : traffic_) {
      for (size_t row = 0; row < traffic.size(); ++row) all_traffic_[row] += traffic[row];
    }
  }

  Matrix chances_, hints_;
  std::vector<Run> runs_;
  std::vector<Action> actions_;
  ByLoc<float> totals_{}, all_traffic_{};
  ByPower<ByLoc<float>> traffic_{};  // how many of a power's units mean to end in each province
};

}  // namespace
}  // namespace diplo::kernel
