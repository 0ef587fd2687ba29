// What a git, GraphQL, MCP or model request does, in the words of rules, questions and the log.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/reason.hpp"

namespace postern {

enum class Language { git, graphql, mcp, llm, postgres };

enum class Verb {
  fetch,
  prepare_push,  // what git sends before it names a ref
  push,          // a ref
  delete_ref,
  push_option,  // its name, without its value
  lfs,          // `download` or `upload`
  query,        // a root field
  mutation,
  subscription,
  tool,
  request,  // a JSON-RPC method other than `tools/call`
  session,  // MCP's `stream`, `end` and `response`, which have no method
  call,     // of a model API, that has named nothing else
  model,
  server_tool,      // the provider runs it, and it opens no URL, or only on the domains given
  unconfined_tool,  // it can reach a host of the model's choosing
  database,
};

// The database of a replication connection, which can read them all.
inline constexpr std::string_view every_database = "*";

struct Action {
  Verb verb;
  std::string name;

  // `push refs/heads/main`.
  static Result<Action> parse(std::string_view text);
  std::string to_string() const;
  bool operator==(const Action&) const = default;
};

// A request as one language reads it.
struct Content {
  Language language;
  std::string repository;        // for git: its path, without the first slash or `.git`
  std::vector<Action> actions;   // none if the request is not in this language at all
  std::optional<Refusal> fault;  // why it could not be read, in which case there are no actions
};

// `git`, `graphql`, `mcp`, `llm` or `postgres`.
std::string_view name_of(Language language);
Language language_of(Verb verb);

// Whether a rule can name it exactly and a log can hold it: short, with no blank, control character
// or `*`, and no placeholder.
bool is_action_name(std::string_view name);

// In order and without repeats. Refuses a list that is too long to judge.
Verdict<std::vector<Action>> distinct_actions(std::vector<Action> actions);

}  // namespace postern
