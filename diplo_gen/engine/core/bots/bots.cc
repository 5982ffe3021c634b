#include "bots/bots.h"

#include <algorithm>
#include <cstdlib>

#include "bots/dumbbot.h"
#include "bots/easy.h"
#include "bots/responder.h"

namespace diplo {
namespace {

void give_random_orders(Game& game, Power power, Random& random) {
  const LegalOrders& legal = game.legal_orders();
  if (!game.position().phase.is_winter()) {
    for (const Loc province : legal.orderable(power)) {
      const OrderSpan choices = legal.at(province);
      game.give_legal(power, choices.first[random.below(choices.size())]);
    }
    return;
  }
  // Only the first orders count, so the provinces take their turns in random order.
  const bool may_waive = legal.due(power) > 0;
  int left = std::abs(legal.due(power));
  random.for_each_shuffled(legal.orderable(power), [&](Loc province) {
    if (left == 0) return;
    const OrderSpan choices = legal.at(province);
    const int pick = random.below(choices.size() + may_waive);
    if (pick == choices.size()) return;
    game.give_legal(power, choices.first[pick]);
    --left;
  });
}

}  // namespace

Bot bot_named(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {"",     "hold",    "random",
                                                      "easy", "dumbbot", "responder"};
  const auto found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) throw InputError("unknown bot " + quoted(name));
  return static_cast<Bot>(found - kNames.begin());
}

void give_bot_orders(Game& game, const ByPower<Bot>& bots, PhaseKey key) {
  std::optional<DumbbotScores> scores;
  for (const Power power : game.map().powers) {
    const Bot bot = bots[power];
    if (bot == Bot::kNone || bot == Bot::kHold || !game.legal_orders().orderable(power)) continue;
    Random random = key.for_orders(power);
    if (bot == Bot::kRandom) {
      give_random_orders(game, power, random);
    } else if (bot == Bot::kEasy) {
      give_easy_orders(game, power);
    } else {
      if (!scores) scores.emplace(game.map(), game.position());
      (bot == Bot::kDumbbot ? give_dumbbot_orders : give_responder_orders)(game, power, *scores,
                                                                           random);
    }
  }
}

}  // namespace diplo
