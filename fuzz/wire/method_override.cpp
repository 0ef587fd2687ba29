// The input is tried as a query, as a field's value, as both kinds of form, and as JSON.
#include "proxy/wire/content/method_override.hpp"

#include <algorithm>

#include "proxy/core/json.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  RequestHead head{
      .method = "POST", .target = "/?" + std::string(input), .framing = {Framing::Kind::streamed}};
  head.fields.add("X-HTTP-Method", input);
  const auto methods = method_overrides(head);
  ensure(methods.size() <= limits::method_overrides + 1, "the list is bounded");
  for (const auto& method : methods) ensure(printable(method, 18) == method, "each can be logged");

  const auto search_as = [&head](std::string_view type) {
    head.fields.set("Content-Type", type);
    return BodyOverrideSearch::for_request(head).value();
  };
  for (const auto* type : {"application/x-www-form-urlencoded", "multipart/form-data; boundary=b",
                           "application/json"}) {
    auto stepwise = search_as(type);
    bool clean = true;
    for (std::size_t at = 0; at < input.size() && clean; ++at) {
      clean = stepwise.search(input.substr(at, 1)).has_value();
    }
    ensure(clean == search_as(type).search(input).has_value(),
           "where the input is split changes nothing");
  }

  const bool clean = search_as("application/json").search(input).has_value();
  if (const auto parsed = parse_json(input)) {
    const auto is_override = [](const auto& member) {
      return equals_ignoring_case(member.key(), "_method");
    };
    ensure(clean != (parsed->is_object() && std::ranges::any_of(parsed->get_object(), is_override)),
           "it finds the keys that a parser finds");
  }

  head.fields.add("Content-Encoding", "deflate");
  const auto inflated = search_as("application/json").search(input);
  ensure(inflated || !inflated.error().detail.empty(), "a refusal names its cause");
}
