// Moves all that a state directory has sealed to another key.
//
// The new files are written into a directory of their own. Renaming that decides the change, and
// what is left needs neither key nor room, so whoever comes next can finish it.
#pragma once

#include <optional>

#include "app/state/state_directory.hpp"

namespace postern {

struct KeyChange {
  std::filesystem::path from;
  std::optional<std::filesystem::path> to;  // none: a new default key
};

struct Resealed {
  std::size_t sessions = 0;
  std::size_t tenant_credentials = 0;
  std::size_t refresh_tokens = 0;
};

// Fails while any Postern runs on the directory. An error says whether anything has changed.
Result<Resealed> reseal(const StateDirectory& state, const KeyChange& change);
// Whether there was a change that had been cut short.
Result<bool> finish_resealing(const StateDirectory& state);

}  // namespace postern
