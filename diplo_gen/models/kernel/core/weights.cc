#include "weights.h"

#include <stdexcept>

namespace diplo::kernel {
namespace {

constexpr int kMostWidth = 1024, kMostBlocks = 64;

// What a plane holds in a row with these bits. See network/views.py.
int plane_share(int entry, int plane) {
  if (entry < kLowSums) {
    const auto bit = [entry](StandingBit which) { return entry >> which & 1; };
    const int mine = bit(kMyUnit), army = bit(kIsArmy), fleet = bit(kIsFleet);
    const int center = bit(kMyCenter), wanted = bit(kIsCenter) - center;
    switch (plane) {
      case 0: return mine * army;
      case 1: return mine * fleet;
      case 2: return army - mine * army;
      case 3: return fleet - mine * fleet;
      case 4: return center;
      case 5: return wanted - bit(kIsNeutral);
      case 6: return bit(kIsNeutral);
      case 17: return mine * center;
      case 18: return mine * wanted;
      case 19: return (army + fleet - mine) * center;
      default: return 0;
    }
  }
  const auto bit = [entry](SettingBit which) { return (entry - kLowSums) >> which & 1; };
  switch (plane) {
    case 7: return bit(kMyHome);
    case 8: return bit(kMyDislodged);
    case 9: return bit(kIsSea);
    case 20: return bit(kAimedAtMine) * (1 - bit(kMyOrder));
    case 21: return bit(kMyOrder) * bit(kHasMoved);
    case 22: return bit(kHasMoved);
    case 23: return bit(kHasSupported);
    default: return 0;
  }
}

// Every order has the first guess, so each low entry includes that.
int gain_share(int entry, int row) {
  const int bits = entry < kLowSums ? entry | 1 << kFirstGuess : (entry - kLowSums) << kLowBits;
  return bits >> row & 1;
}

void add_row(const Matrix& from, int from_row, int share, Matrix& to, int to_row) {
  if (!share) return;
  for (int column = 0; column < kPack * from.nb_packs(); ++column) {
    to.floats(to_row)[column] += static_cast<float>(share) * from.floats(from_row)[column];
  }
}

}  // namespace

Weights::Weights(Sizes sizes) : sizes(sizes) {
  if (sizes.width < 1 || sizes.width > kMostWidth || sizes.blocks < 1 ||
      sizes.blocks > kMostBlocks || sizes.outlook_blocks < 0 ||
      sizes.outlook_blocks > kMostBlocks) {
    throw std::invalid_argument(
        "a network is 1 to 1024 wide, and has 1 to 64 blocks and 0 to 64 outlook blocks");
  }
  const int packs = sizes.packs(), order_packs = sizes.order_packs(), channels = kPack * packs;
  planes = {kPlanes, packs};
  scalars = {kPack, packs};
  locs = {kLocs, packs};
  blocks.assign(sizes.all_blocks(), {{2 * channels, packs},
                                     {channels, packs},
                                     {1, packs},
                                     {kOutlookPlanes, packs},
                                     {channels, packs}});
  forecaster = {{2 * channels, order_packs}, {kLinkKinds, order_packs}, {kUses, order_packs}};
  prospects = {kProspectGains, order_packs + 1};
  roles = {channels, kRoles * order_packs};
  kinds = {kOrderKinds, order_packs};
  gains = {kFirstHint + kHints, order_packs + 1};
  summary = {2 * channels + kPack, 4 * packs};
  summary_bias = value = {1, 4 * packs};
  plane_sums = {kSums, packs};
  gain_sums = {kSums, order_packs + 1};
}

std::vector<NamedArray> Weights::arrays() {
  const int width = sizes.width, channels = kPack * sizes.packs();
  const auto from_row = [](Matrix& matrix, int first = 0) {
    return [&matrix, first](int row, int column) -> float& {
      return matrix.floats(first + row)[column];
    };
  };
  const auto turned = [](Matrix& matrix, int first = 0) {
    return [&matrix, first](int row, int column) -> float& {
      return matrix.floats(first + column)[row];
    };
  };
  const auto of_locs = [this, width](int, int place) -> float& {
    return locs.floats(place / width)[place % width];
  };
  const auto of_roles = [this, width, channels](int row, int column) -> float& {
    return roles.floats(row % width)[row / width * 2 * channels + column];
  };
  const auto of_summary = [this, width, channels](int row, int column) -> float& {
    return summary.floats(row + std::min(row / width, 2) * (channels - width))[column];
  };
  const auto of_links = [this, width, channels](int row, int column) -> float& {
    return forecaster.roles.floats(row / width * channels + row % width)[column];
  };
  const auto biases = [channels](Matrix& matrix, int first = 0) {
    return [&matrix, channels, first](int, int column) -> float& {
      return matrix.floats(first + column)[2 * channels];
    };
  };

  std::vector<NamedArray> all = {
      {"planes", {kPlanes, width}, from_row(planes)},
      {"scalars", {kScalars, width}, from_row(scalars)},
      {"locs", {kLocs * width}, of_locs},
      {"roles", {kRoles * width, 2 * width}, of_roles},
      {"kinds", {kOrderKinds, 2 * width}, from_row(kinds)},
      {"scores", {1 + kHints, 2 * width}, from_row(gains, kFirstGuess)},
      {"summary", {2 * width + kScalars, 4 * width}, of_summary},
      {"summary_bias", {4 * width}, from_row(summary_bias)},
      {"value", {4 * width, 1}, turned(value)},
  };
  for (int index = 0; index < sizes.all_blocks(); ++index) {
    Block& block = blocks[index];
    const bool reads_outlook = index >= sizes.blocks;
    const std::string suffix = reads_outlook ? "_outlook_" + std::to_string(index - sizes.blocks)
                                             : "_" + std::to_string(index);
    all.push_back({"own" + suffix, {width, width}, from_row(block.mix)});
    all.push_back({"neighbours" + suffix, {width, width}, from_row(block.mix, channels)});
    all.push_back({"board" + suffix, {width, width}, from_row(block.board)});
    all.push_back({"bias" + suffix, {width}, from_row(block.bias)});
    if (reads_outlook) {
      all.push_back({"planes" + suffix, {kOutlookPlanes, width}, from_row(block.planes)});
      all.push_back({"out" + suffix, {width, width}, from_row(block.out)});
    }
  }
  if (sizes.has_outlook()) {
    all.push_back({"link_roles", {2 * width, 2 * width}, of_links});
    all.push_back({"link_kinds", {kLinkKinds, 2 * width}, from_row(forecaster.kinds)});
    all.push_back({"link_scores", {2 * width, kUses}, turned(forecaster.scores)});
    all.push_back({"prospects", {2 * width, kProspectGains}, turned(prospects)});
    all.push_back({"prospects_bias", {kProspectGains}, biases(prospects)});
  }
  if (sizes.is_joint) {
    all.push_back({"relations", {2 * width, kRelations}, turned(gains)});
    all.push_back({"relations_bias", {kRelations}, biases(gains)});
    all.push_back({"crossings", {2 * width, kCrossings}, turned(gains, kRelations)});
    all.push_back({"crossings_bias", {kCrossings}, biases(gains, kRelations)});
  }
  return all;
}

void Weights::tabulate() {
  for (int entry = 0; entry < kSums; ++entry) {
    for (int plane = 0; plane < kPlanes; ++plane) {
      add_row(planes, plane, plane_share(entry, plane), plane_sums, entry);
    }
    for (int row = 0; row <= kFirstGuess; ++row) {
      add_row(gains, row, gain_share(entry, row), gain_sums, entry);
    }
  }
}

void Weights::fold_tables() {
  for (int entry = 0; entry < kSums; ++entry) {
    for (int plane = 0; plane < kPlanes; ++plane) {
      add_row(plane_sums, entry, plane_share(entry, plane), planes, plane);
    }
    for (int row = 0; row <= kFirstGuess; ++row) {
      add_row(gain_sums, entry, gain_share(entry, row), gains, row);
    }
  }
}

}  // namespace diplo::kernel
