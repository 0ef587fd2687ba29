// What a request asks of a model's provider, as far as it has been read.
#pragma once

#include <set>

#include "proxy/core/names/destination.hpp"
#include "proxy/wire/content/actions.hpp"

namespace postern {

// The path and the method of a `Reach` that leaves them to the model.
inline constexpr std::string_view any_path = "/**";
inline constexpr std::string_view any_method = "ANY";
// The model of a request that names none.
inline constexpr std::string_view default_model = "default";

// A request that the provider would make.
struct Reach {
  Destination destination;
  std::string method;
  std::string target;
  bool plaintext = false;
  bool with_key = false;  // the provider is given something to log in with
  std::string tool;       // the one that is confined to this domain, if it is one

  // These refuse whatever two parsers could take for different places.
  static Verdict<Reach> of_url(std::string_view url, std::string_view method);
  static Verdict<Reach> of_domain(std::string_view domain, std::string_view method);
  bool operator==(const Reach&) const = default;
};

// What is known of a request's cost without its reply.
struct RequestSize {
  std::uint64_t bytes = 0;
  std::uint64_t media_bytes = 0;  // of those, in images, sound, files and sealed reasoning
  std::uint64_t most_output_tokens = 0;
  bool is_streamed = false;
  bool is_deferred = false;  // the work goes on after the reply
};

// Each thing is listed once, in the order of its first mention.
class LlmFindings {
 public:
  // These refuse a name that no rule could have, and what is past a limit.
  Verdict<> add(Action action);
  Verdict<> add(Reach reach);
  Verdict<> add_unconfined(std::string_view tool);
  // Without the size.
  Verdict<> add_all(const LlmFindings& more);

  const std::vector<Action>& actions() const { return actions_; }
  const std::vector<Reach>& reaches() const { return reaches_; }
  std::size_t memory_bytes() const;

  std::string model;  // that the request, or a batch's first, is for
  RequestSize size;

 private:
  std::vector<Action> actions_;
  std::vector<Reach> reaches_;
  std::set<std::string> known_;
  std::size_t reach_bytes_ = 0;
};

}  // namespace postern
