#include "play/branches.h"

#include <algorithm>

#include "play/sampling.h"

namespace diplo {
namespace {

// A trained policy repeats itself. Past the first draws, each repeat makes the next draw hotter.
constexpr float kHeatPerRepeat = 1.3f, kMostHeat = 100;
constexpr int kDrawsPerSet = 4;

std::vector<OrderId> draw_order_set(Game& game, Power power, const float* logits, float temperature,
                                    Random& random) {
  thread_local std::vector<Choice> choices;
  choices.clear();
  sample_orders(game, power, logits, temperature, random, choices);
  game.clear_orders(power);
  std::vector<OrderId> ids;
  ids.reserve(choices.size());
  for (const Choice& choice : choices) ids.push_back(choice.id);
  // Builds are the same in any order. WAIVE has the lowest id, and so comes last.
  if (game.position().phase.is_winter()) std::sort(ids.rbegin(), ids.rend());
  return ids;
}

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
  Game scratch = game;  // It lists the legal orders, which are too large to keep in every node.
  for (Power power = 0; power < kNumPowers; ++power) {
    auto& sets = sets_[power];
    sets.push_back(draw_order_set(scratch, power, logits, 0, random));
    draw_counts_[power].push_back(1);
    if (sets[0].empty()) continue;
    float heat = 1;
    for (int draw = 1; draw < kDrawsPerSet * most && static_cast<int>(sets.size()) < most; ++draw) {
      std::vector<OrderId> set = draw_order_set(scratch, power, logits, heat * temperature, random);
      const size_t index = std::find(sets.begin(), sets.end(), set) - sets.begin();
      if (index == sets.size()) {
        sets.push_back(std::move(set));
        draw_counts_[power].push_back(0);
      } else if (draw >= most) {
        heat = std::min(heat * kHeatPerRepeat, kMostHeat);
      }
      if (draw < most) ++draw_counts_[power][index];
    }
  }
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
