#include "app/exits/exit_plan.hpp"

#include <algorithm>
#include <array>

#include "app/exits/exit_types.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ExitType {
  std::string_view name;
  std::string_view keys;  // the members of the plan that it takes
  Result<> (*check)(const ExitPlan&);
  Task<Result<OpenedExit>> (*open)(ExitPlan, ExitOpening);
};

constexpr std::array exit_types{
    ExitType{"listen", "address sources password proxy_url", check_tcp_exit, open_tcp_exit},
    ExitType{"unix", "path mode password proxy_url", check_unix_exit, open_unix_exit},
    ExitType{"pid", "pid namespace_id", check_pid_exit, open_pid_exit},
    ExitType{"netns", "path tap tap_address namespace_id namespace_made", check_netns_exit,
             open_netns_exit},
    ExitType{"vsock", "path port owner proxy_url", check_vsock_exit, open_vsock_exit},
};

Result<const ExitType*> exit_type_of(const ExitPlan& plan) {
  std::vector<std::string> names;
  for (const ExitType& type : exit_types) {
    if (type.name == plan.type) return &type;
    names.emplace_back(type.name);
  }
  return fail("there is no exit of type '{}'; use one of {}", printable(plan.type, 40),
              join(names, ", "));
}

}  // namespace

Result<> check_exit_plan(const ExitPlan& plan) {
  auto type = exit_type_of(plan);
  if (!type) return pass(type);
  const auto keys = split((*type)->keys, ' ');
  const json::value given = to_json(plan);
  for (const auto& member : given.get_object()) {
    const std::string_view key = member.key();
    if (key != "type" && !member.value().is_null() && std::ranges::find(keys, key) == keys.end()) {
      return fail("`{}` does not apply to an exit of type {}", key, plan.type);
    }
  }
  if (plan.password && plan.password->secret.reveal().empty()) return fail("the password is empty");
  if (const auto& text = plan.proxy_url) {
    const Url url = Url::split(*text, "");
    if (url.scheme != "http" || url.login || printable(*text) != *text) {
      return fail("--proxy-url must look like http://HOST:PORT");
    }
  }
  return (*type)->check(plan);
}

Task<Result<OpenedExit>> open_exit(ExitPlan plan, ExitOpening opening) {
  if (auto checked = check_exit_plan(plan); !checked) co_return pass(checked);
  const ExitType* type = *exit_type_of(plan);
  auto pending = type->open(std::move(plan), opening);
  auto opened = co_await pending;
  if (opened && opened->plan.proxy_url) opened->proxy_url = *opened->plan.proxy_url;
  co_return std::move(opened);
}

}  // namespace postern
