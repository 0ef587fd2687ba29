// Puts placeholders for the keys into an agent's settings.
#pragma once

#include <functional>

#include "proxy/core/json.hpp"
#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/secrets/find.hpp"

namespace postern::view {

// Gives a secret's placeholder, or nothing if it is to stay.
using StandIn = std::function<std::optional<std::string>(const FoundSecret&)>;

struct CoveredDocument {
  Environment variables;              // those of `host` that its servers read, with placeholders
  std::vector<std::string> left_out;  // servers with a key in their URL's path
};

// A key within an object that has a `url` or a `base_url` is for that server's host.
CoveredDocument cover_document(json::object& document, const Environment& host,
                               const StandIn& stand_in, bool keeps_paths);

}  // namespace postern::view
