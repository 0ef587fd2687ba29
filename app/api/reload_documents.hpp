// The JSON of `POST /v1/reload`.
#pragma once

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"

namespace postern::api {

struct Reloaded {
  std::string config_digest;
  std::vector<std::string> needs_restart;  // keys
  std::vector<std::string> warnings;
};
BOOST_DESCRIBE_STRUCT(Reloaded, (), (config_digest, needs_restart, warnings))

// A `Problem` that may say where it is.
struct ReloadProblem {
  std::string error;
  std::string message;
  std::optional<std::string> file;
  std::optional<std::uint64_t> line;
};
BOOST_DESCRIBE_STRUCT(ReloadProblem, (), (error, message, file, line))

}  // namespace postern::api

namespace postern {

using ReloadOutcome = std::expected<api::Reloaded, api::ReloadProblem>;

inline std::string describe(const api::Reloaded& reloaded) {
  if (reloaded.needs_restart.empty()) return "reloaded the config";
  return "reloaded the config; these take effect after a restart or `serve --takeover`: " +
         join(reloaded.needs_restart, ", ");
}

}  // namespace postern
