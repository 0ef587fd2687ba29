// Tells the author of allow rules which of them a ceiling will cut. Nothing is decided here.
#pragma once

#include "proxy/policy/settings.hpp"

namespace postern {

struct CeilingWarning {
  std::string source;  // of the rule
  std::string text;    // it never quotes a ceiling

  std::string to_string() const { return source + ": " + text; }
};

std::vector<CeilingWarning> ceiling_warnings(const PolicySettings& policy);

}  // namespace postern
