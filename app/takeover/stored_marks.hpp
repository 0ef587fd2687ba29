// Tells whether a running daemon has changed its stored state since a successor read it.
#pragma once

#include <map>
#include <string>

#include "app/state/state_directory.hpp"

namespace postern {

// Each is a digest of files, taken before they are read.
struct StoredMarks {
  std::map<std::string, std::string> sessions;  // by id
  std::map<std::string, std::string> tenants;   // by name
};

std::string mark_of_session(const StateDirectory& state, const std::string& id);
std::map<std::string, std::string> marks_of_tenants(const StateDirectory& state);

}  // namespace postern
