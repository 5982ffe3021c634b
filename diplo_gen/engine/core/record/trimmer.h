// Takes a SavedGame piece by piece, as it is inflated, and keeps only what a batch is made from.
// A full record is ten times that, and holding it whole costs more than decoding it.
#pragma once

#include "record/wire.h"

namespace diplo {

class Trimmer {
 public:
  // A piece may end anywhere. Both throw InputError if the bytes are not a message.
  void feed(std::string_view piece);
  std::string_view finish() const;

 private:
  void keep(std::string_view field);
  void keep_phase(std::string_view phase);
  void keep_state(std::string_view state);

  std::string unread_;  // the start of a field whose end has not come yet
  WireWriter out_;
};

}  // namespace diplo
