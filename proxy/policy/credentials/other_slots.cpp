#include "proxy/policy/credentials/other_slots.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/encoding.hpp"
#include "proxy/policy/credentials/places.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

// What is before the `{}`, and what is after it but for a last slash.
std::pair<std::string_view, std::string_view> around_path_slot(const OtherSlot& slot) {
  std::string_view text = slot.name;
  if (text.ends_with('/')) text.remove_suffix(1);
  const auto at = text.find("{}");
  return {text.substr(0, at), text.substr(at == text.npos ? text.size() : at + 2)};
}

BodyFormat format_of_slot(const OtherSlot& slot) {
  return slot.kind == OtherSlot::Kind::form ? BodyFormat::form : BodyFormat::json;
}

bool fill_path(const SessionCredential& credential, const OtherSlot& slot, std::string_view value,
               RequestHead& request) {
  const auto text = text_in_path(slot, request.path());
  if (!text || *text != credential.placeholder || value == "." || value == "..") return false;
  // Escaped wholly or not at all, since those are the spellings that are masked.
  std::string encoded = is_alnum_or("-._~:@", value) ? std::string(value) : percent_encode(value);
  request.target.replace(static_cast<std::size_t>(text->data() - request.target.data()),
                         text->size(), encoded);
  wipe(encoded);
  return true;
}

}  // namespace

bool is_in_body_of(const OtherSlot& slot, const RequestHead& request) {
  return slot.kind != OtherSlot::Kind::path && request.framing.has_body() &&
         body_format_of(request.fields) == format_of_slot(slot);
}

bool has_slot_in_body(std::span<const SessionCredential> credentials,
                      const Destination& destination, const RequestHead& request) {
  return std::ranges::any_of(credentials, [&](const SessionCredential& credential) {
    const CredentialScope& scope = credential.scope;
    return scope.slot && any_rule_names(scope.hosts, destination) &&
           is_in_body_of(*scope.slot, request);
  });
}

std::optional<std::string_view> text_in_path(const OtherSlot& slot, std::string_view path) {
  const auto [before, after] = around_path_slot(slot);
  if (!path.starts_with(before)) return std::nullopt;
  path.remove_prefix(before.size());
  const auto text = path.substr(0, path.find('/'));
  path.remove_prefix(text.size());
  if (!path.starts_with(after) || (path.size() > after.size() && path[after.size()] != '/')) {
    return std::nullopt;
  }
  return text;
}

bool could_fill_path(const OtherSlot& slot, std::string_view path) {
  const auto [before, after] = around_path_slot(slot);
  if (path == before) return false;
  const std::array patterns{fmt::format("{}*{}", before, after),
                            fmt::format("{}*{}/**", before, after)};
  const PathReadings readings(path);
  return readings.is_unreadable() || readings.could_match(patterns);
}

Verdict<const BodyField*> field_for(const OtherSlot& slot, std::span<const BodyField> fields) {
  const BodyField* found = nullptr;
  for (const BodyField& field : fields) {
    // Go takes the Kelvin sign for a k, and the long s for an s.
    const auto name = replace_all(replace_all(field.name, "\u212a", "k"), "\u017f", "s");
    if (!could_mean(name, slot.name)) continue;
    if (found != nullptr) {
      return refuse(Reason::bad_request,
                    "its body has more than one field that could be taken for `{}`", slot.name);
    }
    found = &field;
  }
  return found;
}

bool fill_other_slot(const SessionCredential& credential, const Secret& value, RequestHead& request,
                     std::string& body) {
  const OtherSlot& slot = credential.scope.slot.value();
  if (slot.kind == OtherSlot::Kind::path) {
    return fill_path(credential, slot, value.reveal(), request);
  }
  const auto fields = read_body_fields(request.fields, body);
  const BodyField* field = fields ? field_for(slot, *fields).value_or(nullptr) : nullptr;
  if (field == nullptr || field->value != credential.placeholder) return false;
  auto encoded = encode_field_value(format_of_slot(slot), value.reveal());
  if (!encoded) return false;
  body.replace(field->offset, field->length, *encoded);
  wipe(*encoded);
  request.framing = {Framing::Kind::length, body.size()};
  request.fields.erase("Transfer-Encoding");
  request.fields.set("Content-Length", std::to_string(body.size()));
  return true;
}

}  // namespace postern
