#include "proxy/wire/llm/request_places.hpp"

#include <array>
#include <unordered_map>
#include <vector>

namespace postern::request_place {
namespace {

struct Member {
  Place object;
  std::string_view folded;
  Place place;
  std::string_view exact = {};
};

// What a key means in one kind of object.
constexpr auto members = std::to_array<Member>({
    {request, "model", own_model, "model"},
    {request, "type", message_type, "type"},
    {request, "stream", stream, "stream"},
    {request, "background", background},
    {request, "commands", commands, "commands"},
    {request, "prompt", prompt},
    {batch, "requests", batch},
    {batch, "params", request},
    {batch, "body", request},
    {batch, "request", request},
    {batch, "inputfileid", batch_file},
    {prompt, "id", stored_prompt},
    {prompt, "variables", variables},
    {input_config, "filename", unread_batch_file},
    {input_config, "requests", batch},
    {block, "input", own},
    {block, "from", own},  // a model that answered earlier
    {block, "to", own},
    {source, "url", url},
    {url, "url", url},
    {file, "url", url},
    {posted_url, "url", posted_url},
    {function_response, "response", own},
    {tool_change, "definition", tool},
    {tool, "type", type, "type"},
    {tool, "name", name},
    {tool, "configs", own},  // by the names of an MCP server's tools
    {tool, "externalwebaccess", web_access, "external_web_access"},
    {tool, "alloweddomains", own_domain, "allowed_domains"},
    {tool, "filters", filters, "filters"},
    {tool, "container", container, "container"},
    {tool, "environment", container, "environment"},
    {tool, "serverurl", server_url},
    {tool, "connectorid", connector},
    {tool, "tunnelid", connector},
    {tool, "authorization", key},
    {tool, "headers", key},
    {filters, "alloweddomains", filter_domain, "allowed_domains"},
    {container, "type", container_type, "type"},
    {container, "networkpolicy", network_policy, "network_policy"},
    {network_policy, "type", network_type, "type"},
    {network_policy, "alloweddomains", network_domain, "allowed_domains"},
    {network_policy, "domainsecrets", key},
    {mcp_server, "url", server_url},
    {mcp_server, "authorizationtoken", key},
    {mcp_server, "streamablehttptransport", transport},
    {transport, "url", server_url},
    {transport, "headers", key},
});
static_assert(members.size() <= 64);

struct Anywhere {
  std::string_view folded;
  Place place;
};

// What a key means in any other.
constexpr auto anywhere = std::to_array<Anywhere>({
    {"content", block},
    {"source", source},
    {"tools", tool},
    {"tool", tool_change},
    {"mcpservers", mcp_server},
    {"websearchoptions", web_search_options},
    {"cachedcontent", cached_content},
    {"inputconfig", input_config},
    {"model", model},
    {"models", model},
    {"fallbacks", model},
    {"refid", page},
    {"fileid", file},
    {"filedata", file},
    {"fileuri", file},
    {"uris", posted_url},
    {"webhookurl", posted_url},
    {"callbackurl", posted_url},
    {"serverurl", posted_url},
    {"baseurl", posted_url},
    {"apibase", posted_url},
    {"maxtokens", output_limit},
    {"maxoutputtokens", output_limit},
    {"maxcompletiontokens", output_limit},
    {"data", media},
    {"encryptedcontent", media},
    {"signature", media},
    {"thoughtsignature", media},
    {"functionresponse", function_response},
    {"toolresponse", function_response},
    {"action", own},
    {"actions", own},
    {"annotations", own},
    {"args", own},
    {"arguments", own},
    {"attributes", own},
    {"error", own},
    {"functiondeclarations", own},
    {"inputexamples", own},
    {"labels", own},
    {"parameters", own},
    {"sourcewebsiteurl", own},
    {"toolchoice", own},
    {"urlsources", own},
});

struct KeyMeanings {
  std::vector<std::pair<Place, Meaning>> by_object;
  Place elsewhere = part;
};

bool names_a_url(std::string_view folded) {
  // A bare `url` is a citation's or a result's.
  return folded.size() > 3 && (folded.ends_with("url") || folded.ends_with("uri"));
}

std::unordered_map<std::string_view, KeyMeanings> index_meanings() {
  std::unordered_map<std::string_view, KeyMeanings> index;
  std::uint64_t bit = 1;
  for (const Member& member : members) {
    index[member.folded].by_object.emplace_back(
        member.object, Meaning{member.place, member.exact, member.exact.empty() ? 0 : bit});
    bit <<= 1U;
  }
  for (const Anywhere& known : anywhere) index[known.folded].elsewhere = known.place;
  return index;
}

}  // namespace

Meaning meaning_of(Place object, std::string_view folded) {
  // Their keys are names that the client chose.
  if (object == variables) return {part};
  if (object == key) return {own};
  static const auto index = index_meanings();
  if (const auto known = index.find(folded); known != index.end()) {
    for (const auto& [kind, meaning] : known->second.by_object) {
      if (kind == object) return meaning;
    }
    return {known->second.elsewhere};
  }
  if (folded.ends_with("schema") || folded.contains("metadata")) return {own};
  if (names_a_url(folded)) return {url};
  return {part};
}

}  // namespace postern::request_place
