// Errors as values.
#pragma once

#include <cerrno>
#include <expected>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <fmt/core.h>

namespace postern {

// What went wrong, in words for a person: the cause and, where one is known, the fix.
struct Error {
  std::string message;
};

template <class T = void>
using Result = std::expected<T, Error>;

template <class... Args>
std::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

// Like `fail`, with the text of `errno` after a colon.
template <class... Args>
std::unexpected<Error> fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  return fail("{}: {}", fmt::format(format, std::forward<Args>(args)...),
              std::generic_category().message(code));
}

// Hands a failed result's error up to the caller.
template <class T, class E>
std::unexpected<E> pass(std::expected<T, E>& failed) {
  return std::unexpected(std::move(failed.error()));
}

}  // namespace postern
