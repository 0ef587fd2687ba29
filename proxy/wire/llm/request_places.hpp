// What each key of a request's JSON means.
#pragma once

#include <cstdint>
#include <string_view>

namespace postern::request_place {

enum Place : std::uint8_t {
  own,   // the client's: a tool's input, a schema, labels
  part,  // any other object
  request,
  batch,
  block,  // in a `content`
  source,
  variables,
  function_response,
  tool_change,
  prompt,
  input_config,
  commands,
  web_search_options,
  media,
  output_limit,
  stream,
  background,
  stored_prompt,
  cached_content,
  unread_batch_file,
  // A tool's
  transport,
  filters,
  container,
  network_policy,
  name,
  web_access,
  connector,
  key,
  // The text of these is read
  type,
  container_type,
  network_type,
  own_domain,
  filter_domain,
  network_domain,
  server_url,
  // and these are no tool's.
  tool,
  mcp_server,
  message_type,
  own_model,
  model,
  url,
  posted_url,
  file,  // an id, the data or a URL
  page,  // a reference or a URL
  batch_file,
};

struct Meaning {
  Place place;
  // If it is given, the key must be spelled so and come once, and this is its bit.
  std::string_view exact = {};
  std::uint64_t bit = 0;
};

// By the key as `fold_key` gives it.
Meaning meaning_of(Place object, std::string_view folded);

}  // namespace postern::request_place
