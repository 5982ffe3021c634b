#include "bindings/large_arrays.h"

#include <deque>
#include <numeric>

namespace diplo {
namespace {

constexpr py::ssize_t kSmallestBlock = 1 << 20;  // The allocator keeps smaller ones itself.
constexpr py::ssize_t kMostSpareBytes = 128 << 20;

// NumPy owns the blocks, since it asks for huge pages. The GIL guards the list, oldest first.
using Block = py::array_t<uint8_t>;
auto& spare_blocks = *new std::deque<Block>;  // It must outlive the interpreter's last array.

Block take_block(py::ssize_t nb_bytes) {
  auto best = spare_blocks.end();
  for (auto own = spare_blocks.begin(); own != spare_blocks.end(); ++own) {
    const bool fits = own->size() >= nb_bytes && own->size() <= nb_bytes + nb_bytes / 2;
    if (fits && (best == spare_blocks.end() || own->size() < best->size())) best = own;
  }
  // The next batch may be a little larger, and pages that stay untouched cost nothing.
  if (best == spare_blocks.end()) return Block(nb_bytes + nb_bytes / 8);
  Block block = std::move(*best);
  spare_blocks.erase(best);
  return block;
}

void give_back(void* pointer) {
  Block block = py::reinterpret_steal<Block>(static_cast<PyObject*>(pointer));
  if (block.size() > kMostSpareBytes) return;
  spare_blocks.push_back(std::move(block));
  py::ssize_t nb_bytes = 0;
  for (const Block& own : spare_blocks) nb_bytes += own.size();
  for (; nb_bytes > kMostSpareBytes; spare_blocks.pop_front()) nb_bytes -= spare_blocks[0].size();
}

py::ssize_t count_bytes(const py::dtype& type, const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), type.itemsize(), std::multiplies());
}

}  // namespace

py::array zeros(const py::dtype& type, const Shape& shape) {
  const py::ssize_t nb_bytes = count_bytes(type, shape);
  const py::module_ numpy = py::module_::import("numpy"), mmap = py::module_::import("mmap");
  if (nb_bytes < kSmallestBlock) return numpy.attr("zeros")(shape, type);
  // NumPy's own zeros may be old memory of the allocator's, which it would have to clear.
  return numpy.attr("ndarray")(shape, type,
                               mmap.attr("mmap")(-1, nb_bytes, mmap.attr("MAP_PRIVATE")));
}

py::array recycled(const py::dtype& type, const Shape& shape) {
  const py::ssize_t nb_bytes = count_bytes(type, shape);
  if (nb_bytes < kSmallestBlock) return py::array(type, shape);
  Block block = take_block(nb_bytes);
  const void* const data = block.mutable_data();
  const void* const owner = block.release().ptr();
  return py::array(type, shape, data, py::capsule(owner, give_back));
}

}  // namespace diplo
