#include "rules/paradox.h"

#include <vector>

namespace diplo {
namespace {

// A subset of the armies, by their index. Each needs a sea of its own, so there are few.
using Subset = uint32_t;

template <typename Visit>
void for_each_subset(Subset of, Visit visit) {
  for (Subset subset = of;; subset = (subset - 1) & of) {
    visit(subset);
    if (subset == 0) return;
  }
}

// The smallest group of open convoys that depends on no open convoy outside itself.
Subset innermost_group(const std::vector<Subset>& outcomes, int count, Subset open, Subset arrive) {
  std::vector<Subset> needs(count);
  for (int cause = 0; cause < count; ++cause) {
    const Subset bit = 1u << cause;
    if (!(open & bit)) continue;
    Subset affected = bit;
    for_each_subset(open & ~bit, [&](Subset others) {
      affected |= outcomes[arrive | others] ^ outcomes[arrive | others | bit];
    });
    for (int effect = 0; effect < count; ++effect) {
      if (affected >> effect & 1) needs[effect] |= bit;
    }
  }
  for (int middle = 0; middle < count; ++middle) {
    for (Subset& needed : needs) {
      if (needed >> middle & 1) needed |= needs[middle];
    }
  }
  Subset smallest = open;
  for (int army = 0; army < count; ++army) {
    if ((open >> army & 1) && __builtin_popcount(needs[army]) < __builtin_popcount(smallest)) {
      smallest = needs[army];
    }
  }
  return smallest;
}

}  // namespace

ConvoyFates settle_convoys(LocSet armies, const std::function<LocSet(LocSet)>& survivors) {
  std::vector<Loc> locs;
  for (const Loc army : armies) locs.push_back(army);
  const int count = static_cast<int>(locs.size());
  const auto to_locs = [&](Subset subset) {
    LocSet set{};
    for (int index = 0; index < count; ++index) {
      if (subset >> index & 1) set.add(locs[index]);
    }
    return set;
  };

  std::vector<Subset> outcomes(size_t{1} << count);
  for (Subset assumed = 0; assumed < outcomes.size(); ++assumed) {
    const LocSet surviving = survivors(to_locs(assumed));
    for (int index = 0; index < count; ++index) {
      outcomes[assumed] |= Subset{surviving.has(locs[index])} << index;
    }
  }

  Subset arrive = 0, in_paradox = 0;
  for (Subset open = static_cast<Subset>(outcomes.size() - 1); open;) {
    const Subset group = innermost_group(outcomes, count, open, arrive);
    int nb_consistent = 0;
    Subset consistent = 0;
    for_each_subset(group, [&](Subset assumed) {
      if ((outcomes[arrive | assumed] & group) != assumed) return;
      ++nb_consistent;
      consistent = assumed;
    });
    if (nb_consistent == 1) {
      arrive |= consistent;
    } else {
      in_paradox |= group;
    }
    open &= ~group;
  }
  return {to_locs(arrive), to_locs(in_paradox)};
}

}  // namespace diplo
