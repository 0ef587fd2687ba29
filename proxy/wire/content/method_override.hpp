// The ways in which a request asks a web framework to treat it as another method.
#pragma once

#include "proxy/core/limits.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/wire/http/inflater.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// The other methods that its fields and its query name, in upper case. What no method could be
// called is given as `OTHER`. The list stops one past `limits::method_overrides`.
std::vector<std::string> method_overrides(const RequestHead& head);

// Looks for `_method`, as a form's field or a JSON object's own key, in a body as it streams by, in
// fixed memory.
class BodyOverrideSearch {
 public:
  // Nothing unless an origin could take a method from this request's body.
  static std::optional<BodyOverrideSearch> for_request(const RequestHead& head);

  // Refuses if the field begins by the end of this piece, or if the body can't be searched. With an
  // empty piece, that is what the head tells.
  Verdict<> search(std::string_view piece);

 private:
  // Follows strings and nesting, and no more of JSON.
  struct JsonKeys {
    bool finds(std::string_view piece);
    bool ends_override(char c);

    std::size_t depth = 0;
    bool in_object = false;  // the outermost value is one
    bool at_key = false;     // the next string, or the one that is open, is a key of that object
    bool quoted = false;
    bool escaped = false;
    std::string key;  // as it is written
  };

  BodyOverrideSearch() = default;
  void expect_coding(const Fields& fields);
  Verdict<> search_decoded(std::string_view piece);
  bool finds_encoded(std::string_view piece);
  bool finds_part(std::string_view piece);

  bool encoded_ = false;
  bool multipart_ = false;
  std::optional<JsonKeys> json_;
  std::string_view obstacle_;  // why it can't be searched
  std::unique_ptr<Inflater> inflater_;
  std::uint64_t inflatable_ = limits::inflated_start_bytes;  // what it may yet decode to
  std::optional<std::string> name_ = "";  // of the field so far; nothing within its value
  std::string recent_;                    // as much of `name=_method` as has just gone by
};

}  // namespace postern
