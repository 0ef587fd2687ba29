#include "sandbox-glue/agent/written_places.hpp"

#include <fcntl.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

// The name of a project's folder in `changes` ends in the same, which tells of older runs.
std::string written_mark(const Path& place) {
  return to_hex(sha256(place.native())).substr(0, 24);
}

}  // namespace

Result<> note_written_place(const Path& state_directory, const Path& place) {
  const Path mark = state_directory / "written" / "v1" / written_mark(place);
  if (present(mark)) return {};
  if (auto made = make_private_directory(mark.parent_path()); !made) return made;
  const UniqueFd file(::open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return fail_errno("cannot make {}", mark.native());
  return {};
}

WrittenPlaces::WrittenPlaces(const Path& state_directory, const std::vector<Path>& writable) {
  for (const auto& place : writable) marks_.insert(written_mark(place));
  for (const char* folder : {"written", "changes"}) {
    for (const auto& entry : list(state_directory / folder / "v1")) {
      marks_.insert(entry.name.substr(entry.name.rfind('-') + 1));
    }
  }
}

std::optional<Path> WrittenPlaces::around(const Path& place) const {
  Path above;
  for (const auto& part : place) {
    above /= part;
    if (marks_.contains(written_mark(above))) return above;
  }
  return std::nullopt;
}

}  // namespace postern::view
