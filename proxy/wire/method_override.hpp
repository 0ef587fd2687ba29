// The ways in which a request asks a web framework to treat it as another method.
#pragma once

#include "proxy/wire/message.hpp"

namespace postern {

// The other methods that its fields and its query name, in upper case. What no method could be
// called is given as `OTHER`. The list stops one past `limits::method_overrides`.
std::vector<std::string> method_overrides(const RequestHead& head);

// Looks for the field `_method` in a form as it streams by, in fixed memory.
class FormOverrideSearch {
 public:
  // Nothing unless an origin could read the body as a form.
  static std::optional<FormOverrideSearch> for_request(const RequestHead& head);

  // Whether the field begins by the end of this piece.
  bool finds(std::string_view piece);

 private:
  FormOverrideSearch(bool encoded, bool multipart) : encoded_(encoded), multipart_(multipart) {}
  bool finds_encoded(std::string_view piece);
  bool finds_part(std::string_view piece);

  bool encoded_;
  bool multipart_;
  std::optional<std::string> name_ = "";  // of the field so far; nothing within its value
  std::string recent_;                    // as much of `name=_method` as has just gone by
};

}  // namespace postern
