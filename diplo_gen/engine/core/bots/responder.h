// A baseline that searches: it improves DumbBot's orders, one unit at a time, against a few draws
// of what DumbBot would do in every other seat.
#pragma once

#include "bots/dumbbot.h"

namespace diplo {

void give_responder_orders(Game& game, Power power, const DumbbotScores& scores, Random& random);

}  // namespace diplo
