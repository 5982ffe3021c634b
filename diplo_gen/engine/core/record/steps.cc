#include "record/steps.h"

#include <algorithm>

namespace diplo {

void StepLists::add(const Game& game) {
  const LegalOrders& legal = game.legal_orders();
  const Vocabulary& vocabulary = variant_.vocabulary;
  for (Power power = 0; power < kNumPowers; ++power) {
    step_counts.push_back(count_steps(game, power));
    if (legal.due(power)) {
      const size_t first = options.size();
      for_each_winter_option(game, power,
                             [&](Order order) { add_option(vocabulary.id_of_legal(order)); });
      add_steps(first, step_counts.back());
      continue;
    }
    for (const Loc province : legal.orderable(power)) {
      const size_t first = options.size();
      const OrderSpan own = legal.at(province);
      options.resize(first + own.size());
      provinces.resize(options.size(), static_cast<int8_t>(province));
      OrderId* out = options.data() + first;
      for (const Order order : own) *out++ = vocabulary.id_of_legal(order);
      add_steps(first, 1);
    }
  }
  end_board();
}

void StepLists::add(const int32_t* candidates, const int8_t* powers, int count,
                    const int32_t* builds_due) {
  for (Power power = 0; power < kNumPowers; ++power) {
    const size_t steps_before = steps.size();
    const int due = builds_due[power];
    size_t first = options.size();
    for (int index = 0; index < count; ++index) {
      if (powers[index] != power) continue;
      if (candidates[index] <= kWaiveId || candidates[index] >= variant_.vocabulary.size()) {
        throw InputError("no unit's order has the id " + std::to_string(candidates[index]));
      }
      const auto id = static_cast<OrderId>(candidates[index]);
      const Loc province = variant_.map.province_at(variant_.vocabulary.order(id).unit);
      if (!due && options.size() > first && provinces.back() != province) {
        add_steps(first, 1);
        first = options.size();
      }
      add_option(id);
    }
    if (due > 0) add_option(kWaiveId);
    if (options.size() > first)
      add_steps(first, due ? std::min(std::abs(std::max(due, -kMaxLocs)), kMaxLocs) : 1);
    step_counts.push_back(static_cast<int>(steps.size() - steps_before));
  }
  end_board();
}

void StepLists::add_empty() {
  step_counts.insert(step_counts.end(), kNumPowers, 0);
  end_board();
}

void StepLists::clear() {
  options.clear();
  provinces.clear();
  steps.clear();
  option_counts.clear();
  step_counts.clear();
  board_start_ = 0;
}

int StepLists::most_steps() const {
  return step_counts.empty() ? 0 : *std::max_element(step_counts.begin(), step_counts.end());
}

void StepLists::add_option(OrderId id) {
  const Loc province = variant_.map.province_at(variant_.vocabulary.order(id).unit);
  options.push_back(id);
  provinces.push_back(id == kWaiveId ? -1 : static_cast<int8_t>(province));
}

void StepLists::add_steps(size_t first, int times) {
  const Step step{static_cast<int16_t>(first - board_start_),
                  static_cast<int16_t>(options.size() - first)};
  steps.insert(steps.end(), times, step);
}

void StepLists::end_board() {
  option_counts.push_back(static_cast<int>(options.size() - board_start_));
  board_start_ = options.size();
}

}  // namespace diplo
