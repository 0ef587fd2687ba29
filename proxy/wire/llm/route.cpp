#include "proxy/wire/llm/route.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct KnownRoute {
  std::string_view ending;  // a `*` stands for the start or the rest of the last segment
  LlmApi api;
  LlmWork work;
};

// The first that matches counts.
constexpr auto known_routes = [] {
  using enum LlmApi;
  using enum LlmWork;
  return std::to_array<KnownRoute>({{"/v1/messages", anthropic, reply},
                                    {"/v1/messages/count_tokens", anthropic, check},
                                    {"/v1/messages/batches", anthropic, batch},
                                    {"/responses", openai, reply},
                                    {"/responses/compact", openai, reply},
                                    {"/responses/input_tokens", openai, check},
                                    {"/completions", openai, reply},
                                    {"/embeddings", openai, reply},
                                    {"/moderations", openai, check},
                                    {"/images/generations", openai, reply},
                                    {"/images/edits", openai, media},
                                    {"/images/variations", openai, media},
                                    {"/audio/speech", openai, reply},
                                    {"/audio/transcriptions", openai, media},
                                    {"/audio/translations", openai, media},
                                    {"/alpha/search", openai, search},
                                    {"/batches", openai, batch},
                                    {"/files", openai, upload},
                                    {"/models/*:rawPredict", anthropic, reply},
                                    {"/models/*:streamRawPredict", anthropic, stream},
                                    {"/models/*:countTokens", gemini, check},
                                    {"/models/*:streamGenerateContent", gemini, stream},
                                    {"/models/*:batchGenerateContent", gemini, batch},
                                    {"/models/*:asyncBatchEmbedContent", gemini, batch},
                                    {"/models/*:*", gemini, reply},
                                    {"/models/*", openai, none},
                                    {"/models", openai, none}});
}();

bool has_ending(std::string_view path, std::string_view ending) {
  const auto [folder, last_pattern] = split_once(ending, '*');
  if (folder == ending) return path.ends_with(ending);
  const auto last = path.substr(path.rfind('/') + 1);
  if (!path.substr(0, path.size() - last.size()).ends_with(folder)) return false;
  return last_pattern == ":*" ? last.contains(':') : last.ends_with(last_pattern);
}

const KnownRoute* known_route_of(std::string_view path) {
  const auto* found = std::ranges::find_if(
      known_routes, [path](const KnownRoute& route) { return has_ending(path, route.ending); });
  return found == known_routes.end() ? nullptr : found;
}

// The name of a model that is only looked up may have escapes.
bool has_one_llm_reading(std::string_view path, bool only_reads) {
  return is_alnum_or(only_reads ? "/-_.:@~%" : "/-_.:@~", path) && !path.contains("//") &&
         !path.contains("/.") && !path.contains("..") && !to_lower(path).contains("%2e");
}

}  // namespace

std::span<const std::string> llm_path_patterns() {
  static const auto patterns = [] {
    std::vector<std::string> all;
    all.reserve(known_routes.size());
    for (const auto& route : known_routes) {
      if (!route.ending.contains(':')) all.push_back(fmt::format("**{}", route.ending));
    }
    return all;
  }();
  return patterns;
}

Verdict<std::optional<LlmRoute>> read_llm_route(const RequestHead& head, bool websocket) {
  const auto path = head.path();
  const bool only_reads =
      (head.method == "GET" || head.method == "HEAD") && !head.framing.has_body() && !websocket;
  const auto* known = known_route_of(path);
  if (known == nullptr || !has_one_llm_reading(path, only_reads)) {
    return refuse(Reason::ambiguous_path,
                  "its path is an unusual spelling of a model API's; send it as the API has it");
  }
  if (websocket && known->ending != "/responses") {
    return refuse(Reason::not_allowed, "it opens a WebSocket other than that of /responses");
  }
  if (only_reads || websocket) return LlmRoute{known->api, LlmWork::none};
  if (known->work == LlmWork::none) return std::nullopt;
  if (head.method != "POST") {
    if (!head.framing.has_body() || known->work == LlmWork::upload) return std::nullopt;
    return refuse(Reason::bad_request, "it has a body, and is not a POST");
  }
  LlmRoute route{known->api, known->work};
  if (known->ending.contains(':')) {
    const auto last = path.substr(path.rfind('/') + 1);
    route.model = last.substr(0, last.rfind(':'));
  }
  return route;
}

LlmApi llm_api_of(const RequestHead& head) {
  const auto* known = known_route_of(head.path());
  if (known != nullptr && head.method == "POST" && known->work != LlmWork::upload) {
    return known->api;
  }
  if (head.fields.find("anthropic-version")) return LlmApi::anthropic;
  return head.fields.find("x-goog-api-key") ? LlmApi::gemini : LlmApi::openai;
}

}  // namespace postern
