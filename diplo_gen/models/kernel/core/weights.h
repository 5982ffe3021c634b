// A network's weights as the passes read them, or their gradient as the passes add it up.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "relations.h"

namespace diplo::kernel {

constexpr int kPlanes = 24, kScalars = 11, kHints = 4, kRoles = 3;
// These planes are sums over the board. The others depend on a few bits of their own row.
constexpr int kFirstSpreadPlane = 10, kSpreadPlanes = 7;
// The rows of `Weights::gains` that follow those of the relations and the crossings.
constexpr int kFirstGuess = kRelations + kCrossings, kFirstHint = kFirstGuess + 1;

// A link is used for a move or for a support. An order has prospects of its verb's own.
constexpr int kUses = 2, kLinkKinds = 4, kOutlookPlanes = 12;
constexpr int kProspects = 8, kProspectsAtAim = 6, kProspectGains = (kConvoy + 1) * kProspects;

// Thirteen bits choose a sum of rows. It is looked up in two halves, so the tables stay small.
constexpr int kLowBits = 6, kLowSums = 1 << kLowBits, kSums = kLowSums + (1 << 7);

// The low and the high bits of a row of the board, in one view.
enum StandingBit { kMyUnit, kMyCenter, kIsArmy, kIsFleet, kIsCenter, kIsNeutral };
enum SettingBit { kMyDislodged, kMyHome, kMyOrder, kAimedAtMine, kHasMoved, kHasSupported, kIsSea };

struct Sizes {
  bool is_joint;
  int width, blocks, outlook_blocks;

  bool has_outlook() const { return outlook_blocks > 0; }
  int all_blocks() const { return blocks + outlook_blocks; }
  int packs() const { return packs_for(width); }  // of a location's channels
  int order_packs() const { return 2 * packs(); }
};

// One of the network's arrays, as its SavedModel has it. A vector counts as one row.
struct NamedArray {
  std::string name;
  std::vector<ptrdiff_t> shape;
  std::function<float&(int row, int column)> cell;
};

struct Weights {
  struct Block {
    Matrix mix;  // the rows for a location's own channels, and then for its neighbours'
    Matrix board, bias;
    Matrix planes, out;  // Only a block that reads the outlook uses these.
  };
  struct Forecaster {
    Matrix roles;  // the rows for a link's origin, and then for its aim
    Matrix kinds, scores;
  };

  // All zeros. Throws std::invalid_argument for sizes beyond the limits.
  explicit Weights(Sizes sizes);

  // They refer to this object.
  std::vector<NamedArray> arrays();
  // Fills the tables of sums from the weights.
  void tabulate();
  // For a gradient: passes what the tables of sums have collected on to the weights.
  void fold_tables();

  Sizes sizes;
  Matrix planes, scalars, locs;
  std::vector<Block> blocks;
  Matrix roles;  // for an order's unit, target and destination, side by side
  Matrix kinds;
  Matrix gains;  // Each row ends with a pack that holds only its bias.
  Forecaster forecaster;
  Matrix prospects;  // Its rows end as those of `gains` do.
  Matrix summary, summary_bias, value;
  Matrix plane_sums, gain_sums;  // [kSums, ...]
};

}  // namespace diplo::kernel
