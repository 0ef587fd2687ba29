// Reads a multipart form as it streams by, and refuses one that parsers could divide differently.
#pragma once

#include <functional>

#include "proxy/core/reason.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

class FormReader {
 public:
  // Is given each field's value in pieces. The last may be empty.
  using Take = std::function<Verdict<>(std::string_view name, std::string_view piece, bool last)>;

  static bool is_form(const Fields& fields);
  static Verdict<FormReader> open(const Fields& fields, Take take);

  Verdict<> feed(std::string_view piece);
  bool has_ended() const { return stage_ == Stage::end; }

 private:
  enum class Stage { start, value, after_mark, head, end };

  FormReader(std::string_view boundary, Take take);
  // These take from the front of `text`, and give whether there may be more to take.
  Verdict<bool> read_value(std::string_view& text);
  Verdict<bool> read_after_mark(std::string_view& text);
  Verdict<bool> read_head(std::string_view& text);

  std::string mark_;  // `--BOUNDARY`
  Take take_;
  std::string unread_ = "\r\n";
  std::string name_;
  Stage stage_ = Stage::start;
};

}  // namespace postern
