#include "proxy/wire/content/graphql.hpp"

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/judged_body.hpp"

namespace postern {
namespace {

using GraphqlActions = Verdict<std::vector<Action>>;

// Any other key, such as `documentId`, could choose a document that the server has stored.
Verdict<> check_graphql_member(std::string_view key, const json::value& value) {
  if (key != "query" && key != "variables" && key != "operationName" && key != "extensions") {
    return refuse(Reason::bad_request,
                  "it has something besides query, variables, operationName and extensions");
  }
  if (key != "extensions" || value.is_null()) return {};
  if (value.is_object()) {
    auto stored = sole_member(value.get_object(), "persistedQuery");
    if (!stored) return pass(stored);
    if (*stored == nullptr) return {};
  }
  return refuse(Reason::bad_request, "its extensions could name a persisted query");
}

GraphqlActions read_graphql_object(const json::value& request) {
  const auto* object = request.if_object();
  const auto* query = object != nullptr ? object->if_contains("query") : nullptr;
  if (query == nullptr || !query->is_string()) {
    return refuse(Reason::bad_request, "it has no `query`; persisted queries can't be judged");
  }
  for (const auto& member : *object) {
    if (auto known = check_graphql_member(member.key(), member.value()); !known) return pass(known);
  }
  return read_graphql_document(query->get_string().subview());
}

GraphqlActions read_graphql_json(std::string_view body) {
  auto parsed = parse_unambiguous_json(body);
  if (!parsed) return pass(parsed);
  const auto* batch = parsed->if_array();
  if (batch == nullptr || batch->empty()) return read_graphql_object(*parsed);
  if (batch->size() > limits::batch_requests) {
    return refuse(Reason::limit_exceeded, "its batch has over {} requests", limits::batch_requests);
  }
  std::vector<Action> all;
  for (const auto& request : *batch) {
    auto actions = read_graphql_object(request);
    if (!actions) return actions;
    all.insert(all.end(), actions->begin(), actions->end());
  }
  return distinct_actions(std::move(all));
}

bool is_graphql_source_text(std::string_view text) {
  while (!text.empty()) {
    if (!take_code_point(text)) return false;
  }
  return true;
}

GraphqlActions read_graphql_parameters(std::string_view query) {
  if (query.find_first_of(";#") != std::string_view::npos) {
    return refuse(Reason::bad_request, "its URL has a `;` or `#` that is not escaped");
  }
  json::object request;
  for (const auto parameter : split(query, '&')) {
    if (parameter.empty()) continue;
    const auto [key, escaped] = split_once(parameter, '=');
    // Servers drop, keep or expand what is not a usual escape.
    for (auto at = escaped.find('%'); at != escaped.npos; at = escaped.find('%', at + 1)) {
      if (!escape_at(escaped, at)) {
        return refuse(Reason::bad_request, "its URL has an escape that is not valid");
      }
    }
    const auto text = form_decode(escaped);
    if (!is_graphql_source_text(text)) return refuse(Reason::bad_request, "its URL is not UTF-8");
    Verdict<json::value> value = to_json(text);
    if (key == "extensions") value = parse_unambiguous_json(text);
    if (!value) return pass(value);
    if (!request.emplace(key, std::move(*value)).second) {
      return refuse(Reason::bad_request, "its URL has a parameter twice");
    }
  }
  return read_graphql_object(json::value(std::move(request)));
}

}  // namespace

GraphqlActions read_graphql_request(const RequestHead& head, std::string_view body) {
  const auto query = head.query();
  if (head.method != "POST") {
    if (body.empty() && query.empty()) return {};
    if (body.empty() && head.method == "GET") return read_graphql_parameters(query);
    return refuse(Reason::bad_request, "it is neither a POST nor a GET without a body");
  }
  // Some servers prefer the URL's parameters to the body's. A bare word only labels the request.
  if (query.contains('=')) return refuse(Reason::bad_request, "it is a POST with URL parameters");
  const bool bare = sole_media_type(head.fields).value_or("") == "application/graphql";
  auto plain = check_plain_body(head.fields, bare ? "application/graphql" : "application/json");
  if (!plain) return pass(plain);
  if (!bare) return read_graphql_json(body);
  if (!is_graphql_source_text(body)) return refuse(Reason::bad_request, "its body is not UTF-8");
  return read_graphql_document(body);
}

std::string graphql_errors(std::string_view body, std::string_view code, std::string_view message) {
  json::object error;
  error["message"] = message;
  error["extensions"].emplace_object()["code"] = code;
  json::object reply;
  reply["errors"].emplace_array().emplace_back(std::move(error));
  if (trim(body).starts_with('[')) {
    const auto batch = parse_unambiguous_json(body);
    if (batch && batch->get_array().size() <= limits::batch_requests) {
      return write_json(json::array(batch->get_array().size(), json::value(reply)));
    }
  }
  return write_json(reply);
}

}  // namespace postern
