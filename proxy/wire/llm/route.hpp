// The routes of the model APIs. They are known by how a path ends, so a gateway may have any base.
#pragma once

#include <span>

#include "proxy/core/reason.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

enum class LlmApi { anthropic, openai, gemini };

enum class LlmWork {
  none,   // a list or a description, or the opening of a WebSocket
  check,  // a model reads the request, and nothing is charged
  reply,
  stream,  // a reply that is streamed whatever the request says
  media,   // a reply to a request that may be a form
  search,  // Codex's `alpha/search`
  batch,
  upload,  // of a file, which may hold a batch's requests
};

struct LlmRoute {
  LlmApi api;
  LlmWork work;
  std::string model;  // if the path names it

  bool spends_tokens() const { return work >= LlmWork::reply && work <= LlmWork::batch; }
};

std::span<const std::string> llm_path_patterns();

// For a request whose path could match one of those. Nothing if it is none of a model's business,
// as deleting one is.
Verdict<std::optional<LlmRoute>> read_llm_route(const RequestHead& head, bool websocket);

// Whose form of error its client expects.
LlmApi llm_api_of(const RequestHead& head);

}  // namespace postern
