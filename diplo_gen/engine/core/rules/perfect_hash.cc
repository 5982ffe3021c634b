#include "rules/perfect_hash.h"

#include <algorithm>
#include <random>

namespace diplo {

PerfectHash::PerfectHash(const std::vector<Entry>& entries)
    : multipliers_(1 << kBucketBits), values_(1 << kSlotBits) {
  std::vector<std::vector<Entry>> buckets(multipliers_.size());
  for (const Entry& entry : entries) buckets[bucket_of(entry.first)].push_back(entry);
  // The largest go first, while most slots are free.
  std::sort(buckets.begin(), buckets.end(), [](auto& a, auto& b) { return a.size() > b.size(); });
  std::mt19937 random;
  for (const std::vector<Entry>& bucket : buckets) {
    if (bucket.empty()) break;
    uint32_t& multiplier = multipliers_[bucket_of(bucket[0].first)];
    while (!place(bucket, multiplier)) multiplier = static_cast<uint32_t>(random());
  }
}

// All the entries or none.
bool PerfectHash::place(const std::vector<Entry>& bucket, uint32_t multiplier) {
  for (size_t index = 0; index < bucket.size(); ++index) {
    uint16_t& value = values_[slot_of(bucket[index].first, multiplier)];
    if (value) {
      while (index--) values_[slot_of(bucket[index].first, multiplier)] = 0;
      return false;
    }
    value = bucket[index].second;
  }
  return true;
}

}  // namespace diplo
