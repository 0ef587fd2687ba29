// The names for the machine itself, in a sandbox that has proxy variables and no resolver.
#pragma once

#include "app/config/config.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {

class UncapturedNames {
 public:
  // From the host's files.
  explicit UncapturedNames(const Config& config);

  const std::string& hosts_lines() const { return hosts_lines_; }
  void add_to_no_proxy(Environment& proxy_variables) const;

 private:
  std::string hosts_lines_;
  std::string direct_;  // each after a comma
};

}  // namespace postern
