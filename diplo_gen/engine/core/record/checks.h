// Checks on a saved game from outside. They throw InputError, naming the phase at fault.
#pragma once

#include "record/decoder.h"

namespace diplo {

// Every position is possible and every order is one. If `follows_rules`, each phase's orders must
// also lead to the next one: its name, its units and its centres.
void check_game(const std::shared_ptr<const Variant>& variant, std::string_view saved_game,
                bool follows_rules);

// At most about this many bytes would be taken by the parsed message. It needs no schema, allocates
// nothing, and stops counting at `limit`.
size_t parsed_size_bound(std::string_view message, size_t limit);

}  // namespace diplo
