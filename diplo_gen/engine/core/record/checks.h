// Checks on a saved game from outside. They throw InputError, naming the phase at fault.
#pragma once

#include "record/decoder.h"

namespace diplo {

// Every position is possible and every order is one. If `follows_rules`, each phase's orders must
// also leave the units where the next phase has them.
void check_game(const std::shared_ptr<const Variant>& variant, std::string_view saved_game,
                bool follows_rules);

}  // namespace diplo
