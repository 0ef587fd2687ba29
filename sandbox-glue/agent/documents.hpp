// An agent's files of settings: the part of each that comes along, and how it joins another.
#pragma once

#include "proxy/core/json.hpp"
#include "sandbox-glue/agent/sources.hpp"

namespace postern::view {

// The file's name tells JSON from TOML. An empty text is an empty document.
Result<json::object> parse_document(std::string_view name, std::string_view text);
std::string write_document(std::string_view name, const json::object& document);

// Makes in `target` the changes that lead from `before` to `after`.
void apply_difference(json::object& target, const json::object& before, const json::object& after);

struct LoadedDocuments {
  Environment adopted;  // taken out of the documents, for the preset to read
  std::vector<std::string> warnings;
  std::map<std::string, Path> doubted;  // variables that are not adopted, and their files
};

// Reads the user's documents into the set-up.
LoadedDocuments load_documents(AgentSetup& setup, const SetupSurroundings& around);

// The MCP servers that the agent will reach by streamable HTTP, as the user has them.
std::vector<std::string> mcp_urls(const AgentSetup& setup);
// Whether a URL's path looks as if it held a key, for which no placeholder can stand.
bool has_key_in_path(std::string_view url);

}  // namespace postern::view
