// Input: the kind of request, the size of the pieces, then its body.
#include <algorithm>
#include <array>

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/judged_body.hpp"
#include "proxy/wire/llm/request_reader.hpp"
#include "target.hpp"

namespace postern {
namespace {

struct Kind {
  const char* path;
  const char* type = "application/json";
  const char* coding = nullptr;
};

constexpr const char* form_type = "multipart/form-data; boundary=mark";
constexpr std::size_t plain_json_kinds = 5;
constexpr auto kinds = std::to_array<Kind>({{"/v1/messages"},
                                            {"/v1/responses"},
                                            {"/v1/models/m:generateContent"},
                                            {"/v1/messages/batches"},
                                            {"/v1/alpha/search"},
                                            {"/v1/responses", "application/json", "zstd"},
                                            {"/v1/responses", "application/json", "gzip"},
                                            {"/v1/images/edits", form_type},
                                            {"/v1/files", form_type}});

// What would be judged, in no order. Nothing if the body is refused.
std::optional<std::set<std::string>> found_in(const Kind& kind, std::string_view body,
                                              std::size_t piece_bytes) {
  RequestHead head{.method = "POST", .target = kind.path, .framing = {Framing::Kind::streamed}};
  head.fields.add("Content-Type", kind.type);
  if (kind.coding != nullptr) head.fields.add("Content-Encoding", kind.coding);
  LlmFindings findings;
  const auto reader =
      LlmRequestReader::open(read_llm_route(head, false).value().value(), head, findings, nullptr);
  for (std::size_t at = 0; at < body.size(); at += piece_bytes) {
    auto piece = body.substr(at, piece_bytes);
    for (Verdict<bool> fed = false; !*fed;) {
      fed = reader.value()->feed(piece);
      if (!fed) return std::nullopt;
    }
  }
  const auto before_end = findings.actions().size() + findings.reaches().size();
  if (!reader.value()->finish()) return std::nullopt;
  ensure(before_end == findings.actions().size() + findings.reaches().size(),
         "nothing is found only once the provider has the last byte");
  // An upload that proves unreadable after its end is judged, and then forgotten.
  if (kind.path == kinds.back().path && !reader.value()->has_read_batch_file()) return std::nullopt;

  std::set<std::string> found;
  for (const Action& action : findings.actions()) {
    ensure(is_action_name(action.name), "a rule can name each model and tool");
    found.insert(action.to_string());
  }
  for (const Reach& reach : findings.reaches()) {
    ensure(reach.target.starts_with('/') && printable(reach.target, SIZE_MAX) == reach.target,
           "a URL's target is one that could be sent");
    found.insert(fmt::format("{} {}{} {}", reach.method, reach.destination.to_string(),
                             reach.target, reach.with_key));
  }
  return found;
}

// With every key and every short string in escapes, and the keys in reverse.
// NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth
std::string respelled(const json::value& value) {
  std::vector<std::string> items;
  if (const auto* object = value.if_object()) {
    for (const auto& member : *object) {
      items.insert(items.begin(), respelled(member.key()) + " : " + respelled(member.value()));
    }
    return "{" + join(items, ",\n") + "}";
  }
  if (const auto* array = value.if_array()) {
    for (const auto& item : *array) items.insert(items.end(), respelled(item));
    return "[" + join(items, ",") + "]";
  }
  if (!value.is_string() || value.get_string().size() > 40) return write_json(value);
  std::string text = "\"";
  for (const char c : value.get_string()) {
    text += (c & 0x80) != 0 ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return text + '"';
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.size() < 2) return;
  const std::size_t which = static_cast<unsigned char>(input[0]) % kinds.size();
  const std::size_t piece_bytes = static_cast<unsigned char>(input[1]) + 1U;
  const auto body = input.substr(2);
  const auto found = found_in(kinds.at(which), body, body.size());
  ensure(found == found_in(kinds.at(which), body, piece_bytes), "pieces change nothing");
  if (!found || which >= plain_json_kinds) return;

  ensure(body.size() > 256 || parse_json(body).has_value(), "what is short and passes is JSON");
  const auto document = parse_unambiguous_json(body);
  if (!document) return;
  const auto again = found_in(kinds.at(which), respelled(*document), piece_bytes);
  ensure(!again || again == found, "escapes and the order of keys change nothing");
}

}  // namespace postern
