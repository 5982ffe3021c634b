#include "play/branches.h"

#include <algorithm>

#include "play/sampling.h"

namespace diplo {
namespace {

// A trained policy repeats itself. Past the first draws, each repeat makes the next draw hotter.
constexpr float kHeatPerRepeat = 1.3f, kMostHeat = 100;
constexpr int kDrawsPerSet = 4;

uint64_t hash_with_retreats(const Map& map, const Position& position) {
  uint64_t hash = position.hash(map);
  for (const auto& [unit, options] : position.dislodged) {
    for (const Loc to : options) hash ^= scramble(uint64_t{1} << 32 | unit.spot << 8 | to);
  }
  return hash;
}

}  // namespace

Branches::Branches(const Game& game, const float* logits, int most, float temperature,
                   Random random)
    : game_(game) {
  const Game scratch = game;  // It lists the legal orders, too large to keep in every node.
  std::vector<Choice> choices;
  for (Power power = 0; power < kNumPowers; ++power) {
    float heat = 1;
    for (int draw = 0; draw < kDrawsPerSet * most && static_cast<int>(sets_[power].size()) < most;
         ++draw) {
      choices.clear();
      sample_orders(scratch, power, logits, draw ? heat * temperature : 0, random, choices);
      if (!add(power, choices, draw < most) && draw >= most) {
        heat = std::min(heat * kHeatPerRepeat, kMostHeat);
      }
      if (choices.empty()) break;
    }
  }
}

Branches::Branches(const Game& game, const std::vector<std::vector<Choice>>& drawn, int most)
    : game_(game) {
  if (drawn.empty() || most < 1) throw InputError("a search needs a set of orders");
  for (Power power = 0; power < kNumPowers; ++power) {
    for (size_t draw = 0; draw < drawn.size() && static_cast<int>(sets_[power].size()) < most;
         ++draw) {
      add(power, drawn[draw], static_cast<int>(draw) < most);
    }
  }
}

bool Branches::add(Power power, const std::vector<Choice>& choices, bool is_counted) {
  std::vector<OrderId> set;
  for (const Choice& choice : choices) {
    if (choice.power == power) set.push_back(choice.id);
  }
  // Builds are the same in any order. WAIVE has the lowest id, and so comes last.
  if (game_.position().phase.is_winter()) std::sort(set.rbegin(), set.rend());
  auto& sets = sets_[power];
  const size_t index = std::find(sets.begin(), sets.end(), set) - sets.begin();
  const bool is_new = index == sets.size();
  if (is_new) {
    sets.push_back(std::move(set));
    draw_counts_[power].push_back(0);
  }
  draw_counts_[power][index] += is_counted;
  return is_new;
}

void Branches::replace_sets(Power power, std::vector<std::vector<OrderId>> sets) {
  const Vocabulary& vocabulary = game_.variant().vocabulary;
  for (const std::vector<OrderId>& set : sets) {
    for (const OrderId id : set) {
      if (id < vocabulary.size() &&
          game_.legal_orders().allows(game_.map(), power, vocabulary.order(id))) {
        continue;
      }
      throw InputError("a set has an order that is not legal");
    }
  }
  sets_[power] = std::move(sets);
}

int Branches::play(const JointAction& action, std::vector<Game>& fresh) {
  Game next = game_;
  for (Power power = 0; power < kNumPowers; ++power) {
    for (const OrderId id : sets_[power].at(action[power])) {
      next.give_legal(power, next.variant().vocabulary.order(id));
    }
  }
  thread_local PlayedPhase played;
  next.process(played);
  const auto [entry, is_new] = numbers_.emplace(hash_with_retreats(next.map(), next.position()),
                                                static_cast<int>(numbers_.size()));
  if (is_new) fresh.push_back(std::move(next));
  return entry->second;
}

}  // namespace diplo
