// One phase of a game in play: about a fifteenth of the size of its protobuf.
#pragma once

#include "rules/game.h"

namespace diplo {

// One draw from a policy.
struct Choice {
  Power power;
  OrderId id;
  float log_prob;
  std::optional<bool> is_first_choice = {};  // whether nothing had a higher logit, if that is known
};

// What a search made of a position, for one power.
struct SearchRecord {
  Power power;
  float value;
  std::vector<std::pair<std::vector<OrderId>, float>> order_sets;  // each with its probability
};

constexpr int64_t kNoVersion = -1;

// What the players said about a position, besides their orders.
struct Decisions {
  std::vector<Choice> choices;
  std::vector<SearchRecord> searches;
  // A player's own text, kept only where the engine did not take it as it stood.
  std::vector<std::pair<Power, std::string>> written;
  ByPower<float> values{};
  PowerMask valued = 0;  // the powers that have one
  ByPower<float> draw_probs{};
  ByPower<int64_t> versions{kNoVersion, kNoVersion, kNoVersion, kNoVersion,
                            kNoVersion, kNoVersion, kNoVersion};
  PowerMask draw_votes = 0;
};

struct PhaseRecord {
  PlayedPhase played;
  Decisions decisions;

  void prefetch_lists() const {
    prefetch(played.orders.data(), played.orders.size());
    prefetch(played.results.data(), played.results.size());
    prefetch(decisions.choices.data(), decisions.choices.size());
  }
};

}  // namespace diplo
