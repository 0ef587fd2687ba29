// One value for all that a config was read from, by which an orchestrator can tell whether a daemon
// runs the config that it was meant to.
#pragma once

#include <string>
#include <string_view>

#include "app/config/yaml.hpp"

namespace postern {

class ConfigDigest {
 public:
  void add(std::string_view part);
  // Its keys and values, whatever their layout. Those that may be a password are left out, since
  // whoever knows the rest could test guesses against the digest.
  void add(const YamlNode& tree);
  // `sha256:` and 64 digits.
  std::string to_string() const;

 private:
  std::string state_;
};

}  // namespace postern
