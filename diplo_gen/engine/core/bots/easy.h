// A greedy player that grabs what is empty and never supports. It has no memory and no chance.
#pragma once

#include "rules/game.h"

namespace diplo {

void give_easy_orders(Game& game, Power power);

}  // namespace diplo
