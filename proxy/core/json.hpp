// Structs to JSON and back, without exceptions and the same under every Boost release.
//
// Works for booleans, integers, strings, durations and times (as counts), optionals, vectors, maps
// with string keys, enums and aggregates declared with BOOST_DESCRIBE, and any type that has
// `static Result<T> parse(text)` and `to_string()`. Specialise `JsonCodec` for others.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <boost/describe/enum_from_string.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <boost/describe/members.hpp>
#include <boost/json/value.hpp>

#include "proxy/core/result.hpp"

namespace postern {

namespace json = boost::json;

Result<json::value> parse_json(std::string_view text);
// What is not UTF-8 is written as U+FFFD.
std::string write_json(const json::value& value);
// One string, with every control character as `\u00XX`, so that none reaches a reader's terminal.
std::string write_json_for_log(std::string_view text);
// Null unless `object` is one, and has that member.
const json::value& json_member(const json::value& object, std::string_view name);

template <class T>
struct JsonCodec;

template <class T>
json::value to_json(const T& value) {
  return JsonCodec<T>::encode(value);
}

template <class T>
Result<T> from_json(const json::value& value) {
  return JsonCodec<T>::decode(value);
}

template <>
struct JsonCodec<json::value> {
  static json::value encode(const json::value& value) { return value; }
  static Result<json::value> decode(const json::value& value) { return value; }
};

template <>
struct JsonCodec<bool> {
  static json::value encode(bool value) { return value; }
  static Result<bool> decode(const json::value& value) {
    if (!value.is_bool()) return fail("expected true or false");
    return value.get_bool();
  }
};

template <std::integral T>
struct JsonCodec<T> {
  static json::value encode(T value) { return value; }
  static Result<T> decode(const json::value& value) {
    json::error_code error;
    const auto number = value.to_number<T>(error);
    if (error) return fail("expected a whole number in range");
    return number;
  }
};

template <>
struct JsonCodec<std::string> {
  static json::value encode(const std::string& value) { return json::string_view(value); }
  static Result<std::string> decode(const json::value& value) {
    if (!value.is_string()) return fail("expected a string");
    return std::string(value.get_string().subview());
  }
};

template <class T>
  requires requires(const T& value) {
    { T::parse(value.to_string()) } -> std::same_as<Result<T>>;
  }
struct JsonCodec<T> {
  static json::value encode(const T& value) { return to_json<std::string>(value.to_string()); }
  static Result<T> decode(const json::value& value) {
    if (!value.is_string()) return fail("expected a string");
    return T::parse(value.get_string().subview());
  }
};

template <class T>
  requires boost::describe::has_describe_enumerators<T>::value
struct JsonCodec<T> {
  static json::value encode(T value) { return boost::describe::enum_to_string(value, ""); }
  static Result<T> decode(const json::value& value) {
    T decoded{};
    if (!value.is_string() || value.get_string().find('\0') != json::string::npos ||
        !boost::describe::enum_from_string(value.get_string().c_str(), decoded)) {
      return fail("expected one of the known words");
    }
    return decoded;
  }
};

template <class Rep, class Period>
struct JsonCodec<std::chrono::duration<Rep, Period>> {
  using Duration = std::chrono::duration<Rep, Period>;
  static json::value encode(Duration value) { return value.count(); }
  static Result<Duration> decode(const json::value& value) {
    auto count = from_json<Rep>(value);
    if (!count) return pass(count);
    return Duration(*count);
  }
};

template <class Duration>
struct JsonCodec<std::chrono::sys_time<Duration>> {
  using Time = std::chrono::sys_time<Duration>;
  static json::value encode(Time value) { return to_json(value.time_since_epoch()); }
  static Result<Time> decode(const json::value& value) {
    auto since_epoch = from_json<Duration>(value);
    if (!since_epoch) return pass(since_epoch);
    return Time(*since_epoch);
  }
};

template <class T>
struct JsonCodec<std::optional<T>> {
  static json::value encode(const std::optional<T>& value) {
    return value ? to_json(*value) : json::value();
  }
  static Result<std::optional<T>> decode(const json::value& value) {
    if (value.is_null()) return std::optional<T>();
    auto decoded = from_json<T>(value);
    if (!decoded) return pass(decoded);
    return std::optional<T>(std::move(*decoded));
  }
};

template <class T>
struct JsonCodec<std::vector<T>> {
  static json::value encode(const std::vector<T>& items) {
    json::array array;
    for (const auto& item : items) array.push_back(to_json(item));
    return array;
  }
  static Result<std::vector<T>> decode(const json::value& value) {
    if (!value.is_array()) return fail("expected an array");
    std::vector<T> items;
    for (const auto& element : value.get_array()) {
      auto item = from_json<T>(element);
      if (!item) return pass(item);
      items.push_back(std::move(*item));
    }
    return items;
  }
};

template <class T>
struct JsonCodec<std::map<std::string, T>> {
  static json::value encode(const std::map<std::string, T>& items) {
    json::object object;
    for (const auto& [key, item] : items) object[key] = to_json(item);
    return object;
  }
  static Result<std::map<std::string, T>> decode(const json::value& value) {
    if (!value.is_object()) return fail("expected an object");
    std::map<std::string, T> items;
    for (const auto& entry : value.get_object()) {
      auto item = from_json<T>(entry.value());
      if (!item) return pass(item);
      items.emplace(entry.key(), std::move(*item));
    }
    return items;
  }
};

// An aggregate's description lists every member, in order. Only optional members may be missing
// from the JSON, and unknown keys are ignored.
template <class T>
  requires boost::describe::has_describe_members<T>::value
struct JsonCodec<T> {
  static json::value encode(const T& value) { return encode_members(value, Members{}); }
  static Result<T> decode(const json::value& value) {
    if (!value.is_object()) return fail("expected an object");
    return decode_members(value.get_object(), Members{});
  }

 private:
  using Members = boost::describe::describe_members<T, boost::describe::mod_public>;
  template <class Member>
  using TypeOf = std::remove_cvref_t<decltype(std::declval<T>().*Member::pointer)>;

  template <template <class...> class List, class... Member>
  static json::value encode_members([[maybe_unused]] const T& value, List<Member...> /*members*/) {
    json::object object;
    (object.emplace(Member::name, to_json(value.*Member::pointer)), ...);
    return object;
  }

  template <class Member>
  static Result<TypeOf<Member>> decode_member(const json::object& object) {
    const json::value missing;
    const auto* found = object.if_contains(Member::name);
    auto decoded = from_json<TypeOf<Member>>(found ? *found : missing);
    if (decoded) return decoded;
    return fail("{}: {}", Member::name, decoded.error().message);
  }

  template <template <class...> class List, class... Member>
  static Result<T> decode_members([[maybe_unused]] const json::object& object,
                                  List<Member...> /*members*/) {
    static_assert(
        !requires { T{std::declval<TypeOf<Member>>()..., {}}; },
        "the description leaves out a member");
    const auto assemble = [](Result<TypeOf<Member>>&&... member) -> Result<T> {
      for (Error* error : std::initializer_list<Error*>{(member ? nullptr : &member.error())...}) {
        if (error != nullptr) return std::unexpected(std::move(*error));
      }
      return T{std::move(*member)...};
    };
    return assemble(decode_member<Member>(object)...);
  }
};

}  // namespace postern
