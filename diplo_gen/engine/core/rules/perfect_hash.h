// A table of fixed keys that is read without a branch: no two keys share a slot.
#pragma once

#include <utility>
#include <vector>

#include "rules/basics.h"

namespace diplo {

// Keys fall into buckets, and each bucket has a multiplier that sends its keys to free slots.
class PerfectHash {
 public:
  using Entry = std::pair<uint32_t, uint16_t>;
  static constexpr size_t kMostEntries = 24'000;

  PerfectHash() = default;
  // The keys must differ from each other and from 0, and no value may be 0.
  explicit PerfectHash(const std::vector<Entry>& entries);

  // For any other key, 0 or the value of some entry.
  uint16_t at(uint32_t key) const { return values_[slot_of(key, multipliers_[bucket_of(key)])]; }

 private:
  static constexpr int kBucketBits = 13, kSlotBits = 15;

  static uint32_t bucket_of(uint32_t key) { return key * 0x9e3779b1u >> (32 - kBucketBits); }
  static uint32_t slot_of(uint32_t key, uint32_t multiplier) {
    return key * multiplier >> (32 - kSlotBits);
  }
  bool place(const std::vector<Entry>& bucket, uint32_t multiplier);

  std::vector<uint32_t> multipliers_;
  std::vector<uint16_t> values_;
};

}  // namespace diplo
