// What the files of routes share.
#pragma once

#include "app/control/api.hpp"
#include "app/control/documents.hpp"

namespace postern {

template <class Document>
ApiReply ok(const Document& document) {
  return {200, to_json(document)};
}

inline ApiReply bad_request(const Error& error) {
  return problem(400, "bad_request", error.message);
}

api::Question document_of(const Question& question);

struct GivenAnswer {
  Answer answer;
  bool read_only;
};
Result<GivenAnswer> understand(const api::Answer& document);

// Letters, digits and `marks`, which makes it safe in a path, a file's name and a terminal.
Result<> check_plain_name(std::string_view what, std::string_view name, std::string_view marks);
Result<> refuse_unknown_keys(const json::value& given, const json::value& known);

// A misspelt `read_only` must not grant more than was meant, so unknown keys are refused.
template <class Document>
Result<Document> read_document(std::string_view body) {
  auto parsed = parse_json(body);
  if (!parsed) return pass(parsed);
  auto document = from_json<Document>(*parsed);
  if (!document) return document;
  if (auto known = refuse_unknown_keys(*parsed, to_json(*document)); !known) return pass(known);
  return document;
}

}  // namespace postern
