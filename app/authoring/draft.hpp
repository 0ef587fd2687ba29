// A policy that `learn` or `import` proposes.
#pragma once

#include "proxy/policy/settings.hpp"

namespace postern {

struct PolicyDraft {
  PolicySettings policy{.unlisted = Unlisted::deny};  // a rule's `source` is printed as its comment
  std::vector<std::string> presets;
  std::vector<std::string> deny_lists;    // paths, which only a config may have
  std::vector<std::uint16_t> host_ports;  // these two stand under `sandbox:`
  std::vector<std::string> hide;
  std::vector<std::string> comments;  // printed below it
};

// A config, or with `bare` what stands under its `policy:`, as a session takes it.
std::string draft_as_yaml(const PolicyDraft& draft, bool bare);

}  // namespace postern
