// The input is tried as a document, as a JSON body, and as a URL's query.
#include "proxy/wire/content/graphql.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/json.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  RequestHead post{.method = "POST", .target = "/graphql"};
  post.fields.add("Content-Type", "application/json");
  const auto as_json = read_graphql_request(post, input);
  ensure(!as_json || !as_json->empty(), "a POST that is read has something to judge");
  ensure(parse_json(graphql_errors(input, "code", "message")).has_value(), "an error is JSON");
  const auto in_url =
      read_graphql_request({.method = "GET", .target = "/?" + std::string(input)}, "");
  ensure(!in_url || input.empty() || !in_url->empty(), "so has a GET with a query");

  const auto actions = read_graphql_document(input);
  const auto encoded =
      read_graphql_request({.method = "GET", .target = "/?query=" + percent_encode(input)}, "");
  ensure(!encoded || (actions && *actions == *encoded), "a URL does not change a document");
  if (!actions) return;
  for (const Action& action : *actions) ensure(input.contains(action.name), "a field is in it");
  const auto more = read_graphql_document(std::string(input) + "\nmutation{added}");
  ensure(!more || std::ranges::count(*more, Action{Verb::mutation, "added"}) == 1,
         "no document hides what follows it");
}
