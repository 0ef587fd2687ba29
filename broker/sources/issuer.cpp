#include "broker/sources/issuer.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <ctime>

#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

using Milliseconds = std::chrono::milliseconds;
using Seconds = std::chrono::seconds;

// GitHub describes every repository that a token is for.
constexpr std::size_t issuer_reply_bytes = std::size_t{8} << 20U;
constexpr Milliseconds longest_retry_after = std::chrono::hours(1);
constexpr std::chrono::minutes assumed_token_life{5};
// Far past any real expiry, and far short of overflow.
constexpr double most_seconds = 1e11;

std::optional<Milliseconds> read_seconds(std::string_view text) {
  const auto seconds = parse_integer<std::int64_t>(text);
  json::error_code error;
  const double number = seconds ? static_cast<double>(*seconds)
                                : parse_json(text).value_or(nullptr).to_number<double>(error);
  if (error || number < 0 || number > most_seconds) return std::nullopt;
  return Milliseconds(static_cast<std::int64_t>(number * 1000));
}

// Takes a time in UTC off the front of `text`.
std::optional<WallTime> take_calendar_time(std::string& text, const char* format) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), format, &parts);
  if (rest == nullptr) return std::nullopt;
  text.erase(0, static_cast<std::size_t>(rest - text.c_str()));
  return WallTime(Seconds(::timegm(&parts)));
}

std::optional<Milliseconds> wait_asked_by(const ResponseHead& head) {
  std::string asked(head.fields.find("Retry-After").value_or(""));
  const bool exhausted = head.fields.find("X-RateLimit-Remaining") == "0";
  const bool passing = head.status == 429 || head.status >= 500 ||
                       (head.status == 403 && (exhausted || !asked.empty()));
  if (!passing) return std::nullopt;
  auto until = expiry_after(asked);
  if (!until) until = take_calendar_time(asked, "%a, %d %b %Y %H:%M:%S GMT");
  if (!until && exhausted) until = expiry_at(head.fields.find("X-RateLimit-Reset").value_or(""));
  return until ? std::clamp(*until - wall_now(), Milliseconds(0), longest_retry_after)
               : Milliseconds(0);
}

json::value read_issuer_document(const HttpReply& reply) {
  if (auto parsed = parse_json(reply.body)) return std::move(*parsed);
  const auto type = reply.head.fields.find("Content-Type").value_or("");
  if (!type.starts_with("application/x-www-form-urlencoded")) return nullptr;
  const UrlQuery form(trim(reply.body));
  json::object pairs;
  for (const auto& [name, value] : form.parameters()) {
    if (value) pairs[name] = *value;
  }
  return pairs;
}

std::string explanation_in(const json::value& document) {
  std::vector<std::string> parts;
  for (const auto* name : {"error", "error_description", "message"}) {
    if (auto part = json_text(document, name); !part.empty()) parts.push_back(std::move(part));
  }
  const auto* errors = json_member(document, "errors").if_array();
  if (errors != nullptr && !errors->empty() && errors->front().is_string()) {
    parts.emplace_back(errors->front().get_string().subview());
  }
  return join(parts, ": ");
}

}  // namespace

std::unexpected<Error> IssuerReply::refusal(const Mint& mint, std::string explanation) const {
  if (explanation.empty()) explanation = explanation_in(json);
  if (status / 100 == 3) explanation = "redirects are not followed, so name the final URL";
  if (explanation.empty()) return fail("{} answered {}", issuer, status);
  return fail("{} answered {}: {}", issuer, status, mint.quote(std::move(explanation)));
}

std::unexpected<Error> IssuerReply::lacks(std::string_view what) const {
  return fail("the reply of {} has no usable `{}`", issuer, what);
}

Task<Result<IssuerReply>> call_issuer(const SourceContext& context, Mint& mint, HttpCall call) {
  const auto client = context.http;
  std::string issuer = call.url.authority();
  call.reply_limit = issuer_reply_bytes;
  auto reply = co_await client->send(std::move(call));
  mint.retry_after = reply ? wait_asked_by(reply->head) : Milliseconds(0);
  if (!reply) co_return pass(reply);
  auto document = read_issuer_document(*reply);
  co_return IssuerReply{std::move(issuer), reply->head.status, std::move(reply->body),
                        std::move(document)};
}

Result<> confirmation_in(const Result<IssuerReply>& reply, const Mint& mint, int also_fine) {
  if (!reply) return std::unexpected(reply.error());
  if (!reply->succeeded() && reply->status != also_fine) return reply->refusal(mint);
  return {};
}

Result<Fetched> read_token_reply(Mint& mint, const IssuerReply& reply,
                                 const std::string& asked_scope) {
  const Secret token = mint.secrets.emplace_back(json_text(reply.json, "access_token"));
  // Some servers put their error into a 200.
  if (!reply.succeeded() || !json_text(reply.json, "error").empty()) return reply.refusal(mint);
  if (token.empty()) return reply.lacks("access_token");
  const auto granted = json_text(reply.json, "scope");
  const auto expires = expiry_after(json_text(reply.json, "expires_in"));
  return Fetched{.value = token,
                 .expires = expires.value_or(wall_now() + assumed_token_life),
                 .scope = granted.empty() ? asked_scope : granted};
}

HttpCall form_call(HttpUrl url, const Form& form) {
  HttpCall call{"POST", std::move(url)};
  call.fields.add("Content-Type", "application/x-www-form-urlencoded");
  for (const auto& [name, value] : form) {
    if (value.empty()) continue;
    call.body += fmt::format("{}{}={}", call.body.empty() ? "" : "&", percent_encode(name),
                             percent_encode(value));
  }
  return call;
}

HttpUrl url_at(const SourceSettings& settings, const std::string& key, std::string_view otherwise) {
  return HttpUrl::parse(text_at(settings, key, otherwise)).value();
}

std::string json_text(const json::value& object, std::string_view name) {
  const json::value& member = json_member(object, name);
  if (member.is_string()) return std::string(member.get_string().subview());
  return member.is_number() ? write_json(member) : "";
}

std::optional<WallTime> expiry_after(std::string_view seconds) {
  const auto left = read_seconds(seconds);
  if (!left) return std::nullopt;
  return wall_now() + *left;
}

std::optional<WallTime> expiry_at(std::string_view time) {
  if (const auto since_epoch = read_seconds(time)) return WallTime(*since_epoch);
  return parse_time(time);
}

Task<Result<UniqueFd>> lock_state_file(const SourceContext& context, std::filesystem::path path) {
  if (auto made = make_private_directory(path.parent_path()); !made) co_return pass(made);
  path += ".lock";
  UniqueFd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) co_return fail_errno("cannot open {}", path.native());
  const auto deadline = Clock::now() + context.time_limit;
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || Clock::now() > deadline) {
      co_return fail_errno("cannot lock {}", path.native());
    }
    co_await sleep_for(Milliseconds(20));
  }
  co_return lock;
}

}  // namespace postern
