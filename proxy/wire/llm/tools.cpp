#include "proxy/wire/llm/tools.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

enum class ToolKind {
  client,       // the sandbox runs it
  closed,       // the provider runs it, and it opens no URL of the model's choosing
  fetch,        // confined by `allowed_domains`
  live_search,  // by `filters`, or by having no access to the web
  container,    // by its `network_policy`
  mcp,          // by its server's URL
  open,
};

struct KnownTool {
  LlmApi api;
  std::string_view name;  // as a rule has it: the type without its date, or the key in snake case
  ToolKind kind;
};

constexpr auto known_tools = [] {
  using enum LlmApi;
  using enum ToolKind;
  return std::to_array<KnownTool>({{anthropic, "custom", client},
                                   {anthropic, "bash", client},
                                   {anthropic, "browser_toolset", client},
                                   {anthropic, "computer", client},
                                   {anthropic, "computer_toolset", client},
                                   {anthropic, "memory", client},
                                   {anthropic, "text_editor", client},
                                   {anthropic, "wait", client},
                                   {anthropic, "advisor", closed},
                                   {anthropic, "code_execution", closed},
                                   {anthropic, "mcp_toolset", closed},
                                   {anthropic, "tool_search_tool_bm25", closed},
                                   {anthropic, "tool_search_tool_regex", closed},
                                   {anthropic, "web_search", closed},
                                   {anthropic, "web_fetch", fetch},
                                   {anthropic, "mcp", mcp},
                                   {openai, "function", client},
                                   {openai, "custom", client},
                                   {openai, "namespace", client},
                                   {openai, "apply_patch", client},
                                   {openai, "computer", client},
                                   {openai, "computer_use_preview", client},
                                   {openai, "local_shell", client},
                                   {openai, "clock", closed},
                                   {openai, "file_search", closed},
                                   {openai, "image_generation", closed},
                                   {openai, "programmatic_tool_calling", closed},
                                   {openai, "tool_search", closed},
                                   {openai, "video_read", closed},
                                   {openai, "web_search", live_search},
                                   {openai, "web_search_preview", open},
                                   {openai, "code_interpreter", container},
                                   {openai, "shell", container},
                                   {openai, "mcp", mcp},
                                   {gemini, "function_declarations", client},
                                   {gemini, "computer_use", client},
                                   {gemini, "mcp_servers", client},  // each is a tool of its own
                                   {gemini, "code_execution", closed},
                                   {gemini, "enterprise_web_search", closed},
                                   {gemini, "file_search", closed},
                                   {gemini, "google_maps", closed},
                                   {gemini, "google_search", closed},
                                   {gemini, "google_search_retrieval", closed},
                                   {gemini, "url_context", open},
                                   {gemini, "mcp", mcp}});
}();

// The URLs among their arguments are judged as any other.
constexpr auto known_search_commands = std::to_array<std::string_view>(
    {"searchquery", "imagequery", "literaturesearchquery", "open", "click", "find", "screenshot",
     "finance", "weather", "sports", "time", "responselength"});

// `web_fetch_20250910` and `web_search_2025_08_26` are releases of one tool each.
std::string_view without_date(std::string_view type) {
  const auto date = type.rfind("_20");
  const bool dated = date != std::string_view::npos &&
                     type.find_first_not_of("0123456789_", date) == std::string_view::npos;
  return dated ? type.substr(0, date) : type;
}

Verdict<> add_confined(std::string_view name, const std::vector<std::string>& domains,
                       std::string_view method, bool with_key, LlmFindings& findings) {
  if (domains.empty()) return findings.add_unconfined(name);
  for (const auto& domain : domains) {
    auto reach = Reach::of_domain(domain, method);
    if (!reach) return findings.add_unconfined(name);
    reach->tool = name;
    reach->with_key = with_key;
    if (auto added = findings.add(std::move(*reach)); !added) return added;
  }
  return findings.add(Action{Verb::server_tool, std::string(name)});
}

Verdict<> add_mcp_server(const ToolFacts& tool, LlmFindings& findings) {
  for (const auto& url : tool.server_urls) {
    auto reach = Reach::of_url(url, "POST");
    if (!reach) return pass(reach);
    reach->with_key = tool.has_key;
    if (auto added = findings.add(std::move(*reach)); !added) return added;
  }
  if (tool.has_connector || tool.server_urls.empty()) return findings.add_unconfined("mcp");
  return findings.add(Action{Verb::server_tool, "mcp"});
}

// A container that exists already has whatever network it was made with.
Verdict<> add_container(std::string_view name, const ToolFacts& tool, LlmFindings& findings) {
  if (name == "shell" && (!tool.has_container || tool.container_type == "local")) return {};
  if (tool.container_type != "auto" && tool.container_type != "container_auto") {
    return findings.add_unconfined(name);
  }
  if (!tool.has_network_policy || tool.network_type == "disabled") {
    return findings.add(Action{Verb::server_tool, std::string(name)});
  }
  if (tool.network_type != "allowlist") return findings.add_unconfined(name);
  return add_confined(name, tool.network_domains, any_method, tool.has_key, findings);
}

Verdict<> add_known_tool(const KnownTool& known, const ToolFacts& tool, LlmFindings& findings) {
  switch (known.kind) {
    case ToolKind::client:
      return {};
    case ToolKind::live_search:
      if (!tool.is_offline) {
        return add_confined(known.name, tool.filter_domains, "GET", tool.has_key, findings);
      }
      [[fallthrough]];
    case ToolKind::closed:
      return findings.add(Action{Verb::server_tool, std::string(known.name)});
    case ToolKind::fetch:
      return add_confined(known.name, tool.own_domains, "GET", tool.has_key, findings);
    case ToolKind::container:
      return add_container(known.name, tool, findings);
    case ToolKind::mcp:
      return add_mcp_server(tool, findings);
    case ToolKind::open:
      break;
  }
  return findings.add_unconfined(known.name);
}

const KnownTool* gemini_tool_under(std::string_view key) {
  std::string folded;
  const auto* found = std::ranges::find_if(known_tools, [&](const KnownTool& tool) {
    if (tool.api != LlmApi::gemini || tool.name.front() != key.front()) return false;
    fold_key(tool.name, folded);
    return folded == key;
  });
  return found == known_tools.end() ? nullptr : found;
}

}  // namespace

void fold_key(std::string_view key, std::string& folded) {
  folded.clear();
  for (const char c : key) {
    if (c != '_' && c != '-') folded += to_lower(c);
  }
}

Verdict<> add_tool(const ToolFacts& tool, LlmApi api, LlmFindings& findings) {
  // Gateways take Gemini's tools in the other APIs too.
  const bool has_only_kinds = tool.type.empty() && (!tool.has_name || api == LlmApi::gemini);
  for (const auto& key : tool.keys) {
    Verdict<> added;
    if (const auto* known = key.empty() ? nullptr : gemini_tool_under(key)) {
      added = add_known_tool(*known, tool, findings);
    } else if (has_only_kinds) {
      added = findings.add_unconfined(key);
    }
    if (!added) return added;
  }
  if (tool.type.empty()) return {};
  const auto name = without_date(tool.type);
  const auto* known = std::ranges::find_if(
      known_tools, [&](const KnownTool& one) { return one.api == api && one.name == name; });
  if (known == known_tools.end()) return findings.add_unconfined(name);
  return add_known_tool(*known, tool, findings);
}

Verdict<> add_search_command(std::string_view command, LlmFindings& findings) {
  if (!is_among(known_search_commands, command)) return findings.add_unconfined(command);
  return findings.add(Action{Verb::server_tool, "web_search"});
}

}  // namespace postern
