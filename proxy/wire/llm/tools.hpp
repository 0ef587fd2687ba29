// Which of a request's tools the provider runs, and how far each of those can reach.
#pragma once

#include "proxy/wire/llm/findings.hpp"
#include "proxy/wire/llm/route.hpp"

namespace postern {

// What one tool's definition says.
struct ToolFacts {
  std::string type;
  bool has_name = false;
  std::vector<std::string> keys;  // folded. Gemini's tools have no type.

  bool is_offline = false;
  std::vector<std::string> own_domains;
  std::vector<std::string> filter_domains;

  bool has_container = false;
  std::string container_type;
  bool has_network_policy = false;
  std::string network_type;
  std::vector<std::string> network_domains;

  std::vector<std::string> server_urls;
  bool has_connector = false;
  bool has_key = false;
};

// As the most lenient of parsers compare keys: in lower case, and without `_` or `-`.
void fold_key(std::string_view key, std::string& folded);

Verdict<> add_tool(const ToolFacts& tool, LlmApi api, LlmFindings& findings);
// One of the `commands` of Codex's search, by its folded key.
Verdict<> add_search_command(std::string_view command, LlmFindings& findings);

}  // namespace postern
