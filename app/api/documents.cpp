#include "app/api/documents.hpp"

#include "proxy/core/text.hpp"

namespace postern {

std::string describe(const api::Question& question) {
  const bool is_v6 = question.host.contains(':') && !question.host.starts_with('[');
  const auto host = is_v6 ? "[" + question.host + "]" : question.host;
  const auto claim = question.stated_reason.empty()
                         ? ""
                         : fmt::format(" (it claims: \"{}\")", question.stated_reason);
  return fmt::format("{} {}:{}{}{}{}", question.method.empty() ? "CONNECT" : question.method, host,
                     question.port, question.path,
                     question.actions.empty() ? "" : " (" + question.actions + ")", claim);
}

api::Usage usage_document(const SessionUsage& used) {
  return {.upload_bytes = used.uploaded,
          .requests_in_last_minute = used.requests_in_last_minute,
          .connections = used.connections,
          .flows = used.flows,
          .decisions = used.lifetime.decisions,
          .tokens = used.tokens.total(),
          .tokens_in = used.tokens.in,
          .tokens_out = used.tokens.out,
          .tokens_cached = used.tokens.cached,
          .tokens_cache_write = used.tokens.cache_write,
          .download_bytes = used.lifetime.downloaded,
          .allowed = used.lifetime.allowed,
          .refused = used.lifetime.refused};
}

Result<> refuse_unknown_keys(const json::value& given, const json::value& known) {
  if (!given.is_object() || !known.is_object()) return {};
  for (const auto& entry : given.get_object()) {
    const json::value* understood = known.get_object().if_contains(entry.key());
    if (understood == nullptr) return fail("the key '{}' is not known", printable(entry.key()));
    if (auto inner = refuse_unknown_keys(entry.value(), *understood); !inner) return inner;
  }
  return {};
}

}  // namespace postern
