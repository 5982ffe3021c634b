// Settles convoys whose fates depend on each other, by the Szykman rule where they are a paradox.
#pragma once

#include <functional>

#include "rules/loc_set.h"

namespace diplo {

struct ConvoyFates {
  LocSet arrive;
  LocSet in_paradox;
};

// `survivors(assumed)` tells which of `armies` keep a route if just those assumed cut support.
// Convoys that hang on one another are taken together, once all else they hang on is settled.
// With exactly one consistent outcome they get it; with none, or several, they all fail.
ConvoyFates settle_convoys(LocSet armies, const std::function<LocSet(LocSet)>& survivors);

}  // namespace diplo
