#include "record/trimmer.h"

#include "record/fields.h"

namespace diplo {

// A phase without feature arrays has too little to drop to be worth the reading.
constexpr size_t kLongestLeftWhole = 2800;

void Trimmer::feed(std::string_view piece) {
  unread_ += piece;
  size_t nb_read = 0;
  for (WireReader reader(unread_);;) {
    try {
      if (!reader.next()) break;
    } catch (const InputError&) {
      break;  // If more bytes do not mend it, finish() says so.
    }
    nb_read += reader.whole_field().size();
    if (reader.field() == field::game::kPhases && reader.bytes().size() > kLongestLeftWhole) {
      out_.nested(field::game::kPhases, [&] { keep_phase(reader.bytes()); });
    } else {
      keep(reader.whole_field());
    }
  }
  unread_.erase(0, nb_read);
}

std::string_view Trimmer::finish() const {
  if (!unread_.empty()) throw InputError("the protobuf message is cut off or damaged");
  return out_.written();
}

void Trimmer::keep(std::string_view field) {
  std::memcpy(out_.raw(field.size()), field.data(), field.size());
}

void Trimmer::keep_phase(std::string_view phase) {
  using namespace field::phase;
  // In DipNet's retreat phases, only the legal orders say where a unit may go.
  bool may_be_retreat = true;
  for (WireReader reader(phase); reader.next();) {
    const int number = reader.field();
    if (number == kName) may_be_retreat = reader.bytes().find_first_of("MA") != 5;
    if (number == kState) {
      out_.nested(kState, [&] { keep_state(reader.bytes()); });
    } else if (number == kPossibleOrders ? may_be_retreat
                                         : number != kPrevOrdersState && number != kResults) {
      keep(reader.whole_field());
    }
  }
}

void Trimmer::keep_state(std::string_view state) {
  using namespace field::state;
  for (WireReader reader(state); reader.next();) {
    const int number = reader.field();
    if (number == kName || number == kUnits || number == kCenters || number == kRetreats) {
      keep(reader.whole_field());
    }
  }
}

}  // namespace diplo
