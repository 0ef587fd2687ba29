// Input: an Authorization value, a target, then `name:value` fields, one to a line.
#include "proxy/wire/secrets/sigv4.hpp"

#include <span>

#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  const auto lines = split(input, '\n');
  const auto theirs = sigv4::Authorization::parse(lines[0]);
  if (!theirs || lines.size() < 2) return;
  RequestHead request{.method = "GET", .authority = "api.test", .target = std::string(lines[1])};
  request.fields.add("Authorization", lines[0]);
  for (const auto line : std::span(lines).subspan(2)) {
    const auto name = line.substr(0, line.find_first_of(":,; \t\r"));
    if (!name.empty()) request.fields.add(name, line.substr(name.size()));
  }

  const sigv4::Keys keys{Secret("ID"), Secret("SECRET"), Secret("TOKEN")};
  sigv4::sign(request, keys, theirs->intent, "UNSIGNED-PAYLOAD", {});
  const auto ours = sigv4::Authorization::parse(*request.fields.find("Authorization"));
  ensure(ours && ours->key_id == "ID" && request.fields.count("Authorization") == 1,
         "only our signature is left");
  ensure(ours->intent.service == theirs->intent.service &&
             ours->intent.region == theirs->intent.region,
         "it is for the service and region that were judged");
  ensure(request.fields.items("X-Amz-Security-Token") == std::vector<std::string_view>{"TOKEN"},
         "only our session token is left");
}

}  // namespace postern
