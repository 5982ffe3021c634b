// The ways out of a position that a search looks at: a few whole sets of orders for each power,
// and the positions that their combinations lead to.
#pragma once

#include <unordered_map>

#include "record/phase_record.h"
#include "rules/random.h"

namespace diplo {

// For each power, the index of one of its order sets.
using JointAction = ByPower<int>;

class Branches {
 public:
  // Gives each power up to `most` different sets. The first is the policy's favourite, and the rest
  // are drawn as by sample_orders. A power with nothing to order has one, which is empty.
  Branches(const Game& game, const float* logits, int most, float temperature, Random random);

  // From whole sets that a model has drawn, its favourite first, each with every power's choices.
  Branches(const Game& game, const std::vector<std::vector<Choice>>& drawn, int most);

  const Game& game() const { return game_; }
  const std::vector<std::vector<OrderId>>& order_sets(Power power) const { return sets_[power]; }
  // How often each set came up in the first `most` draws: an estimate of the policy.
  const ByPower<std::vector<int>>& draw_counts() const { return draw_counts_; }
  // Throws InputError for an order that the power may not give. The draw counts stay as they are.
  void replace_sets(Power power, std::vector<std::vector<OrderId>> sets);

  // Adjudicates, and returns the number of the position reached. Positions are numbered as they are
  // first reached, and a new one is appended to `fresh`. Throws std::out_of_range for a bad index.
  int play(const JointAction& action, std::vector<Game>& fresh);

 private:
  // Returns whether the set is new.
  bool add(Power power, const std::vector<Choice>& choices, bool is_counted);

  Game game_;
  ByPower<std::vector<std::vector<OrderId>>> sets_;
  ByPower<std::vector<int>> draw_counts_;
  std::unordered_map<uint64_t, int> numbers_;
};

}  // namespace diplo
