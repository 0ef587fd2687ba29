#include "proxy/wire/postgres/messages.hpp"

#include <array>
#include <utility>

#include <openssl/evp.h>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern::postgres {
namespace {

std::string md5_hex(std::string text) {
  std::array<unsigned char, 16> digest{};
  const bool made =
      EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_md5(), nullptr) == 1;
  wipe(text);
  return made ? to_hex({reinterpret_cast<const char*>(digest.data()), digest.size()}) : "";
}

std::string_view sqlstate_of(Reason reason) {
  if (reason == Reason::foreign_credential || reason == Reason::credential_misuse) return "28P01";
  if (reason == Reason::bad_request || reason == Reason::protocol_mismatch) return "08P01";
  return kind_of(reason) == ReasonKind::failure ? "08006" : "28000";
}

}  // namespace

Result<std::optional<Message>> parse_message(std::string_view input) {
  ByteReader reader(input);
  const auto type = static_cast<Type>(reader.u8());
  const auto length = reader.number(4);
  if (!reader.ok()) return std::nullopt;
  if (length < 4 || length > limits::postgres_login_bytes) {
    return fail("a message has a length that no login needs");
  }
  const auto body = reader.bytes(length - 4);
  if (!reader.ok()) return std::nullopt;
  return Message{type, std::string(body)};
}

std::string write_message(Type type, std::string_view body) {
  std::string bytes(1, std::to_underlying(type));
  append_number(4 + body.size(), 4, bytes);
  bytes.append(body);
  return bytes;
}

std::optional<std::string_view> take_string(std::string_view& text) {
  if (!text.contains('\0')) return std::nullopt;
  const auto [string, rest] = split_once(text, '\0');
  text = rest;
  return string;
}

bool is_cancel_key(std::string_view bytes) {
  return bytes.size() >= 4 + 4 && bytes.size() <= 4 + 256;
}

std::string write_authentication(Authentication step, std::string_view data) {
  std::string body;
  append_number(std::to_underlying(step), 4, body);
  return write_message(Type::authentication, body.append(data));
}

std::string write_negotiation(std::uint32_t version, const std::vector<std::string>& unsupported) {
  std::string body;
  append_number(version, 4, body);
  append_number(unsupported.size(), 4, body);
  for (const auto& name : unsupported) body.append(name).append(1, '\0');
  return write_message(Type::negotiation, body);
}

std::optional<SaslChoice> parse_sasl_choice(std::string_view body) {
  const auto mechanism = take_string(body);
  ByteReader reader(body);
  const auto data = reader.counted(4);
  if (!mechanism || !reader.read_exactly()) return std::nullopt;
  return SaslChoice{*mechanism, data};
}

std::string write_sasl_choice(const SaslChoice& choice) {
  std::string body = std::string(choice.mechanism) + '\0';
  append_number(choice.data.size(), 4, body);
  return write_message(Type::password, body.append(choice.data));
}

std::string md5_response(std::string_view user, const Secret& password, std::string_view salt) {
  std::string pair;
  append_all(pair, {password.reveal(), user});
  const auto outer = md5_hex(md5_hex(std::move(pair)).append(salt));
  return outer.empty() ? "" : "md5" + outer;
}

std::string write_error(Reason reason, std::string_view text) {
  std::string body;
  const auto add = [&body](char field, std::string_view value) {
    if (!value.empty()) body.append(1, field).append(value).append(1, '\0');
  };
  add('S', "FATAL");
  add('V', "FATAL");
  add('C', sqlstate_of(reason));
  // Many drivers show the message alone, so that has the cause too.
  const auto [what, rest] = split_once(text, '\n');
  const auto [cause, advice] = split_once(rest, '\n');
  add('M', fmt::format("{} {}", what, cause));
  add('H', trim(advice));
  return write_message(Type::error, body + '\0');
}

std::string_view error_code(std::string_view body) {
  while (const auto field = take_string(body)) {
    if (field->starts_with('C')) return field->substr(1);
  }
  return {};
}

}  // namespace postern::postgres
