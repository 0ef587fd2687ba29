// Input: a byte that chooses the format, then a body.
#include "proxy/wire/secrets/body_fields.hpp"

#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto format = input.front() == 'j' ? BodyFormat::json : BodyFormat::form;
  Fields head;
  head.add("Content-Type",
           format == BodyFormat::json ? "application/json" : "application/x-www-form-urlencoded");
  const auto body = input.substr(1);
  const auto fields = read_body_fields(head, body);
  if (!fields || fields->empty()) return;
  const std::size_t chosen = body.size() % fields->size();
  const BodyField& field = (*fields)[chosen];
  ensure(field.offset + field.length <= body.size(), "a value lies within the body");
  // Such a field is never filled.
  if (format == BodyFormat::form &&
      (body.contains(';') || field.offset == 0 || body[field.offset - 1] != '=')) {
    return;
  }

  constexpr std::string_view value = R"(a&b=c;"d",\ +%41})";
  std::string filled(body);
  filled.replace(field.offset, field.length, encode_field_value(format, value).value());
  const auto after = read_body_fields(head, filled);
  ensure(after && after->size() == fields->size(), "filling a field adds and removes none");
  for (std::size_t at = 0; at < after->size(); ++at) {
    ensure((*after)[at].name == (*fields)[at].name, "the names stay");
    ensure((*after)[at].value == (at == chosen ? value : std::string_view((*fields)[at].value)),
           "that value changes, and no other");
  }
}

}  // namespace postern
