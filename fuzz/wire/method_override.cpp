// The input is tried as a query, as a field's value, and as both kinds of form.
#include "proxy/wire/method_override.hpp"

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

  for (const auto* type :
       {"application/x-www-form-urlencoded", "multipart/form-data; boundary=b"}) {
    head.fields.set("Content-Type", type);
    auto whole = FormOverrideSearch::for_request(head).value();
    auto stepwise = whole;
    bool found = false;
    for (std::size_t at = 0; at < input.size() && !found; ++at) {
      found = stepwise.finds(input.substr(at, 1));
    }
    ensure(found == whole.finds(input), "where the input is split changes nothing");
  }
}
