// What a valid policy risks, and what it lets out.
#pragma once

#include "app/config/config.hpp"
#include "proxy/core/json.hpp"

namespace postern {

struct ReviewFinding {
  std::string code;
  std::string source;  // where the rule was written
  std::string message;
};
BOOST_DESCRIBE_STRUCT(ReviewFinding, (), (code, source, message))

std::vector<ReviewFinding> review_policy(const Config& config);

struct ReachableCredential {
  std::string name;
  std::vector<std::string> hosts;  // those of its hosts that a request can get to
  std::string lifetime;            // in words
};
BOOST_DESCRIBE_STRUCT(ReachableCredential, (), (name, hosts, lifetime))

// Host patterns. Each stands in one of the first three lists at most.
struct PolicySummary {
  std::vector<std::string> tunnels;
  std::vector<std::string> writable;
  std::vector<std::string> readable;
  std::vector<std::string> asked;
  std::vector<ReachableCredential> credentials;
};
BOOST_DESCRIBE_STRUCT(PolicySummary, (), (tunnels, writable, readable, asked, credentials))

PolicySummary summarize_policy(const Config& config);

}  // namespace postern
