// The environment variables of a sandbox.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/result.hpp"

namespace postern {

using Environment = std::map<std::string, std::string>;

// Holds the name of the session that a program runs in.
inline constexpr const char* session_variable = "POSTERN_SESSION";

bool is_variable_name(std::string_view name);
Environment process_environment();
// Empty if it is not set.
std::string value_of(const Environment& environment, const std::string& name);
// NAME=VALUE for each.
std::vector<std::string> to_assignments(const Environment& environment);

// What sends programs to the proxy at `url`, which is `http://[USER:PASSWORD@]HOST:PORT`. The
// sandbox's own loopback is left out.
Result<Environment> proxy_variables(std::string_view url);

// `bundle` holds the system's roots and our CA; `ca_certificate` holds our CA alone. Both are paths
// as the sandbox sees them.
Environment trust_variables(const std::filesystem::path& bundle,
                            const std::filesystem::path& ca_certificate);
// Adds to those. It is not among them, since libpq then verifies even under `sslmode=require`, and
// so refuses a server with a private certificate behind a tunnel. By default it then tries again
// without TLS.
void add_libpq_trust(Environment& variables);

struct EnvironmentRequest {
  Environment host;
  std::vector<std::string> of_presets;        // NAME=VALUE
  std::vector<std::string> passed;            // `--env`: NAME or NAME=VALUE
  std::vector<std::string> secret_variables;  // what credential sources read
  Environment provided;                       // `View::environment` and the proxy variables
  Environment placeholders;                   // by variable
};

// A short list of harmless host variables, then `provided`, `of_presets`, `passed` and
// `placeholders`, each overriding those before it. Git's numbered settings add up instead, with
// those of `provided` last. Fails if a secret variable or a placeholder's is passed.
Result<Environment> sandbox_environment(const EnvironmentRequest& request);

}  // namespace postern
