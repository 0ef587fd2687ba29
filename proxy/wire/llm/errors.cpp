#include "proxy/wire/llm/errors.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ErrorNames {
  int status;
  std::string_view type;
  std::string_view rpc_status;
};

ErrorNames error_names_of(Reason reason) {
  constexpr auto names =
      std::to_array<ErrorNames>({{400, "invalid_request_error", "INVALID_ARGUMENT"},
                                 {403, "permission_error", "PERMISSION_DENIED"},
                                 {429, "rate_limit_error", "RESOURCE_EXHAUSTED"}});
  const int status = http_status_of(reason);
  const auto* found = std::ranges::find(names, status, &ErrorNames::status);
  return found != names.end() ? *found : ErrorNames{status, "api_error", "UNAVAILABLE"};
}

json::object error_document(LlmApi api, Reason reason, std::string_view message) {
  const auto names = error_names_of(reason);
  json::object document;
  json::object error;
  error["message"] = message;
  if (api == LlmApi::gemini) {
    error["code"] = names.status;
    error["status"] = names.rpc_status;
  } else {
    error["type"] = names.type;
  }
  if (api == LlmApi::openai) {
    error["param"] = nullptr;
    error["code"] = code_of(reason);
  }
  if (api == LlmApi::anthropic) document["type"] = "error";
  document["error"] = std::move(error);
  return document;
}

}  // namespace

// Codex repeats a request that got 403 a dozen times, and shows nothing of a 429.
int llm_error_status(const RequestHead& request, Reason reason) {
  const bool is_codex = to_lower(request.fields.find("originator").value_or("")).contains("codex");
  return is_codex && http_status_of(reason) < 500 ? 400 : http_status_of(reason);
}

std::string llm_error_body(const RequestHead& request, Reason reason, std::string_view message) {
  return write_json(error_document(llm_api_of(request), reason, message));
}

std::string llm_error_event(const RequestHead& request, Reason reason, std::string_view message) {
  auto event = error_document(LlmApi::openai, reason, message);
  event["type"] = "error";
  event["status"] = llm_error_status(request, reason);
  return write_json(event);
}

}  // namespace postern
